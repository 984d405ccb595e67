package site

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/fault"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/gardener"
	"github.com/nodeshed/nodeshed/sandbox/internal/karpenter"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
	"github.com/nodeshed/nodeshed/sandbox/internal/kubeadm"
)

// startClusterAPI runs upstream's two managers. Each has a process and a cache of its own, as in production.
func (s *Site) startClusterAPI() (err error) {
	creds := s.host.Credentials
	if s.lag, err = fault.StartLag(s.management.Config, creds.Dir); err != nil {
		return err
	}
	kubeconfig, err := s.writeManagementKubeconfig("cluster-api.lagged-kubeconfig", s.lag.Address)
	if err != nil {
		return err
	}
	if err := s.startManager("cluster-api", kubeconfig, capi.Core); err != nil {
		return err
	}
	return s.startManager("kubeadm", kubeconfig, capi.KubeadmControlPlane, capi.KubeadmBootstrap)
}

// writeManagementKubeconfig lets a component reach the management cluster through a proxy, and returns the file's path.
func (s *Site) writeManagementKubeconfig(name, proxy string) (string, error) {
	creds := s.host.Credentials
	file := filepath.Join(creds.Dir, name)
	return file, clientcmd.WriteToFile(creds.Kubeconfig(kube.Component, fleetfile.Management, map[string]string{fleetfile.Management: proxy}), file)
}

func (s *Site) startManager(component, kubeconfig string, providers ...capi.Provider) error {
	creds := s.host.Credentials
	port, err := kube.FreePort()
	if err != nil {
		return err
	}
	for _, p := range providers {
		if err := p.Install(s.life, s.client, fmt.Sprintf("https://127.0.0.1:%d", port), creds.CA, s.serveV1beta1); err != nil {
			return err
		}
	}
	return s.host.Processes.Start(fleetfile.Management, component,
		"--kubeconfig="+kubeconfig, "--cert-dir="+creds.Dir, "--webhook-port="+strconv.Itoa(port))
}

// RestartControllers kills the processes that run a cluster's machines, and starts them again.
// Cluster API's serve every cluster of theirs, and its webhooks too.
func (s *Site) RestartControllers(name string) error {
	s.mu.Lock()
	c := s.clusters[name]
	s.mu.Unlock()
	processes := s.host.Processes
	switch {
	case c == nil:
		return fmt.Errorf("the fleet has no cluster %q", name)
	case c.first.Kind == fleetfile.Plain:
		return fmt.Errorf("no controller runs the machines of cluster %q", name)
	case c.first.Kind == fleetfile.Karpenter:
		return processes.Restart(name, karpenter.Component)
	case c.first.Kind == fleetfile.Gardener:
		return errors.Join(processes.Restart(name, gardener.Manager), processes.Restart(name, gardener.MachineController))
	}
	if err := errors.Join(processes.Restart(fleetfile.Management, "cluster-api"), processes.Restart(fleetfile.Management, "kubeadm")); err != nil {
		return err
	}
	return s.awaitWebhooks()
}

func (s *Site) awaitWebhooks() error {
	probe := fleetfile.Cluster{Name: "probe", Namespace: "default", ControlPlane: 1}
	return kube.Await(s.life, "Cluster API's webhooks", func(ctx context.Context) error {
		return kube.Apply(ctx, client.NewDryRunClient(s.client), kubeadm.Cluster(probe)...)
	})
}
