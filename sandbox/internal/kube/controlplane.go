// Package kube starts Kubernetes control planes from upstream's own components.
package kube

import (
	"context"
	_ "embed"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeshed/nodeshed/sandbox/internal/process"
)

//go:embed audit-policy.yaml
var auditPolicy []byte

// Host is what the control planes of one sandbox share.
type Host struct {
	Credentials *Credentials
	Processes   *process.Group
	EtcdURL     string
	LogDir      string
}

// ControlPlane is a running API server with its controllers.
type ControlPlane struct {
	Address string
	Config  *rest.Config
}

const (
	managementControllers = "garbagecollector,namespace,serviceaccount,clusterrole-aggregation"
	workloadControllers   = managementControllers + ",deployment,replicaset,statefulset,daemonset,job,disruption,horizontalpodautoscaling," +
		"nodelifecycle,taint-eviction-controller,podgc,attachdetach,persistentvolume-binder,pvc-protection,pv-protection"
)

// Start runs a control plane. Only one that hosts pods gets a scheduler and the controllers for them.
func (h *Host) Start(ctx context.Context, name string, hostsPods bool) (*ControlPlane, error) {
	cp, kubeconfig, err := h.startAPIServer(ctx, name)
	if err != nil {
		return nil, err
	}
	// The default request rates would be what a benchmark measures.
	common := []string{"--kubeconfig=" + kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=2000", "--kube-api-burst=4000"}
	controllers := managementControllers
	if hostsPods {
		controllers = workloadControllers
		if err := h.Processes.Start(name, "kube-scheduler", common...); err != nil {
			return nil, err
		}
	}
	return cp, h.Processes.Start(name, "kube-controller-manager", append(common,
		"--controllers="+controllers,
		// Nodes send no heartbeats: the cloud reports a stopped VM itself.
		"--node-monitor-grace-period=8760h", "--node-startup-grace-period=8760h",
		// A changed HPA waits for the next sync. A cluster with no HPA pays nothing for a short period.
		"--horizontal-pod-autoscaler-sync-period=2s",
	)...)
}

func (h *Host) startAPIServer(ctx context.Context, name string) (cp *ControlPlane, kubeconfig string, err error) {
	port, err := FreePort()
	if err != nil {
		return nil, "", err
	}
	creds := h.Credentials
	policy := creds.path(name + "-audit-policy.yaml")
	if err := os.WriteFile(policy, auditPolicy, 0o600); err != nil {
		return nil, "", err
	}
	if err := h.Processes.Start(name, "kube-apiserver",
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+strconv.Itoa(port),
		"--endpoint-reconciler-type=none", // it refuses a loopback address
		"--etcd-servers="+h.EtcdURL, "--etcd-prefix=/"+name,
		"--tls-cert-file="+creds.path("tls.crt"), "--tls-private-key-file="+creds.path("tls.key"),
		"--token-auth-file="+creds.path("tokens.csv"), "--authorization-mode=RBAC",
		"--service-account-key-file="+creds.path("sa.key"), "--service-account-signing-key-file="+creds.path("sa.key"),
		"--service-account-issuer=https://kubernetes.default.svc", "--service-cluster-ip-range=10.96.0.0/16",
		"--disable-admission-plugins=ServiceAccount",
		"--feature-gates=APIResponseCompression=false", // on loopback it only costs time
		"--audit-policy-file="+policy, "--audit-log-path="+filepath.Join(h.LogDir, name+"-audit.jsonl"),
		"--audit-log-maxsize=0", // tests read it from the start
	); err != nil {
		return nil, "", err
	}

	cp = &ControlPlane{Address: net.JoinHostPort("127.0.0.1", strconv.Itoa(port))}
	file := creds.Kubeconfig(Component, name, map[string]string{name: cp.Address})
	kubeconfig = creds.path(name + ".kubeconfig")
	if err := clientcmd.WriteToFile(file, kubeconfig); err != nil {
		return nil, "", err
	}
	if cp.Config, err = clientcmd.NewDefaultClientConfig(file, nil).ClientConfig(); err != nil {
		return nil, "", err
	}
	cp.Config.QPS = -1
	cp.Config.WarningHandler = rest.NoWarnings{}
	clients, err := kubernetes.NewForConfig(cp.Config)
	if err != nil {
		return nil, "", err
	}
	return cp, kubeconfig, Await(ctx, "the API server of "+name, func(ctx context.Context) error {
		var status int
		result := clients.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).StatusCode(&status)
		if status == http.StatusOK {
			return nil
		}
		return result.Error()
	})
}

// FreePort finds a loopback port for a component that cannot be handed a listener.
func FreePort() (int, error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port, nil
}

// Await repeats try until it succeeds, and gives its last error if it never does.
func Await(ctx context.Context, what string, try func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		last = try(ctx)
		return last == nil, nil
	})
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return fmt.Errorf("waiting for %s: %w", what, last)
	}
}
