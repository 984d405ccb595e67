// Package workload connects to workload clusters and takes snapshots of them.
package workload

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

const (
	// probeTimeout is how long a cluster may stay silent before it counts as unreachable.
	probeTimeout = 5 * time.Second
	probeRepeats = 4
)

// ConfigFromSecret reads the connection to a cluster from its kubeconfig Secret.
func ConfigFromSecret(ctx context.Context, management client.Reader, namespace string, ref fleet.SecretKey) (*rest.Config, error) {
	secret, err := findSecret(ctx, management, namespace, ref)
	if err != nil {
		return nil, fmt.Errorf("reading its kubeconfig: %w", err)
	}
	cfg, err := parseKubeconfig(secret.Data[ref.Key])
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig in Secret %s/%s %w", namespace, secret.Name, err)
	}
	return cfg, nil
}

func findSecret(ctx context.Context, management client.Reader, namespace string, ref fleet.SecretKey) (*corev1.Secret, error) {
	if ref.Name != "" {
		secret := &corev1.Secret{}
		return secret, management.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, secret)
	}
	label, value, _ := strings.Cut(ref.Label, "=")
	var list corev1.SecretList
	if err := management.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{label: value}); err != nil {
		return nil, err
	}
	if len(list.Items) != 1 {
		return nil, fmt.Errorf("namespace %s needs one Secret with the label %s and the key %s, and has %d", namespace, ref.Label, ref.Key, len(list.Items))
	}
	return &list.Items[0], nil
}

// parseKubeconfig trusts nothing but inline data: whoever can write the Secret
// must not get to run a program here, or to have a local file sent somewhere.
// Its errors quote nothing, since the text holds credentials.
func parseKubeconfig(data []byte) (*rest.Config, error) {
	file, err := clientcmd.Load(data)
	if err != nil {
		return nil, errors.New("is not valid")
	}
	if what := reachesOutside(file); what != "" {
		return nil, fmt.Errorf("is refused because it names %s; only inline credentials are accepted", what)
	}
	cfg, err := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, errors.New("has no usable current context")
	}
	if u, err := url.Parse(cfg.Host); err != nil || u.User != nil {
		return nil, errors.New("has a server address that is not valid, or that holds credentials")
	}
	return cfg, nil
}

func reachesOutside(file *clientcmdapi.Config) string {
	for _, user := range file.AuthInfos {
		switch {
		case user.Exec != nil:
			return "an exec plugin"
		case user.AuthProvider != nil:
			return "an auth provider"
		case user.TokenFile != "", user.ClientCertificate != "", user.ClientKey != "":
			return "a local file"
		}
	}
	for _, cluster := range file.Clusters {
		if cluster.CertificateAuthority != "" {
			return "a local file"
		}
	}
	return ""
}

// Dial returns a client for a cluster that answers.
func Dial(ctx context.Context, cfg *rest.Config) (kubernetes.Interface, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS = -1 // the server's own fairness decides, not a limit that a full node would hit
	cfg.UserAgent = "nodeshed"
	cfg.ContentType = runtime.ContentTypeProtobuf
	cfg.WarningHandler = rest.NoWarnings{}
	// A dialer of its own gives it its own connections, so it inherits no dead one.
	cfg.Dial = (&net.Dialer{Timeout: probeTimeout, KeepAlive: 30 * time.Second}).DialContext
	clients, err := kubernetes.NewForConfig(cfg)
	if err != nil {
		return nil, err
	}
	return clients, probe(ctx, clients)
}

func probe(ctx context.Context, clients kubernetes.Interface) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	req := clients.Discovery().RESTClient().Get().AbsPath("/version")
	err := req.Do(ctx).Error()
	// One request that goes wrong must not cost the caches, or have a removal refused.
	for again := 0; again < probeRepeats && err != nil && ctx.Err() == nil; again++ {
		time.Sleep(100 * time.Millisecond)
		err = req.Do(ctx).Error()
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%s gave no answer within %s", req.URL().Host, probeTimeout)
	}
	return err
}
