package site

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloudapi"
	"github.com/nodeshed/nodeshed/sandbox/internal/karpenter"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// startKarpenter runs Karpenter in its cluster, behind the sandbox's lag.
func (s *Site) startKarpenter(c *cluster) (err error) {
	name, creds := c.first.Name, s.host.Credentials
	if err := karpenter.Install(s.life, c.client); err != nil {
		return err
	}
	if c.karpenter, err = client.New(c.config, client.Options{}); err != nil {
		return err
	}
	lagged, err := s.lag.Also(c.config, creds.Dir)
	if err != nil {
		return err
	}
	api, err := cloudapi.Serve(s.life, s.cloud.Project(name))
	if err != nil {
		return err
	}
	endpoint, err := json.Marshal(api)
	kubeconfig, cloud := filepath.Join(creds.Dir, name+".karpenter-kubeconfig"), filepath.Join(creds.Dir, name+".cloud")
	if err := errors.Join(err, os.WriteFile(cloud, endpoint, 0o600),
		clientcmd.WriteToFile(creds.Kubeconfig(kube.Component, name, map[string]string{name: lagged}), kubeconfig)); err != nil {
		return err
	}
	return s.host.Processes.Start(name, karpenter.Component, "--kubeconfig="+kubeconfig, "--cloud="+cloud)
}
