package site

import (
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloudapi"
	"github.com/nodeshed/nodeshed/sandbox/internal/fault"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/gardener"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// startGardener runs MCM's two processes for one cluster, as Gardener does.
// They reach its nodes with the kubeconfig that its Secret holds.
func (s *Site) startGardener(c fleetfile.Cluster, kubeconfig []byte) error {
	if err := s.installGardener(); err != nil {
		return err
	}
	api, err := cloudapi.Serve(s.life, s.cloud.Project(c.Name))
	if err != nil {
		return err
	}
	if err := kube.Apply(s.life, s.client, kube.Namespace(c.Namespace), gardener.KubeconfigSecret(c, kubeconfig), gardener.CloudCredentials(c, api)); err != nil {
		return err
	}
	target := filepath.Join(s.host.Credentials.Dir, c.Name+".target-kubeconfig")
	if err := os.WriteFile(target, kubeconfig, 0o600); err != nil {
		return err
	}
	control, err := s.controlKubeconfig(c)
	if err != nil {
		return err
	}
	for _, component := range []string{gardener.Manager, gardener.MachineController} {
		if err := s.host.Processes.Start(c.Name, component, "--namespace="+c.Namespace,
			"--control-kubeconfig="+control, "--target-kubeconfig="+target,
			"--leader-elect=false", "--kube-api-qps=2000", "--kube-api-burst=4000"); err != nil {
			return err
		}
	}
	return nil
}

// controlKubeconfig leads MCM to the management cluster, through the faults that the cluster is to have.
func (s *Site) controlKubeconfig(c fleetfile.Cluster) (file string, err error) {
	address := s.lag.Address
	if c.IgnoresFence {
		lagged := rest.CopyConfig(s.management.Config)
		lagged.Host = "https://" + address
		if address, err = fault.StartDisguise(lagged, s.host.Credentials.Dir, "machinesets", gardener.FenceLabel); err != nil {
			return "", err
		}
	}
	return s.writeManagementKubeconfig(c.Name+".control-kubeconfig", address)
}
