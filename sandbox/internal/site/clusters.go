package site

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fault"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/keda"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
	"github.com/nodeshed/nodeshed/sandbox/internal/kubeadm"
	"github.com/nodeshed/nodeshed/sandbox/internal/kubelet"
	"github.com/nodeshed/nodeshed/sandbox/internal/rancher"
	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
	"github.com/nodeshed/nodeshed/sandbox/internal/workloads"
)

// cluster is a workload cluster. Several may share one server.
type cluster struct {
	// first is the cluster as it was first applied.
	first fleetfile.Cluster
	// start runs once, outside the site's lock, so that a new API server holds up no other cluster.
	start func() error
	// writing lets one apply at a time write the cluster's objects.
	writing sync.Mutex
	created bool

	// These are set during start, under the site's lock.
	*server
	link *fault.Link
	// karpenter knows Karpenter's kinds. Only a cluster of that kind has it.
	karpenter client.Client
}

type server struct {
	address   string
	config    *rest.Config
	client    client.Client
	clients   kubernetes.Interface
	workloads workloads.Cluster
}

// SetCut breaks or mends the path to a cluster that its kubeconfig Secret names.
func (s *Site) SetCut(name string, cut bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, ok := s.clusters[name]
	if !ok || c.link == nil {
		return fmt.Errorf("the fleet has no cluster %q", name)
	}
	c.link.SetCut(cut)
	return nil
}

// admit finds or reserves each of a fleet's clusters, or else none.
func (s *Site) admit(f *fleetfile.Fleet) ([]*cluster, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	earlier := map[string]bool{"": true}
	for _, c := range f.Clusters {
		if err := s.clusters[c.Name].accepts(c); err != nil {
			return nil, fmt.Errorf("cluster %q %w", c.Name, err)
		}
		if other := c.SharesAPIServerWith; !earlier[other] && s.clusters[other] == nil {
			return nil, fmt.Errorf("cluster %q: sharesAPIServerWith names %q, which is no earlier cluster", c.Name, other)
		}
		earlier[c.Name] = true
	}
	var admitted []*cluster
	for _, spec := range f.Clusters {
		if s.clusters[spec.Name] == nil {
			c, host := &cluster{first: spec}, s.clusters[spec.SharesAPIServerWith]
			c.start = sync.OnceValue(func() error { return s.startCluster(c, host) })
			s.clusters[spec.Name] = c
		}
		admitted = append(admitted, s.clusters[spec.Name])
	}
	return admitted, nil
}

// accepts checks a spec against the running cluster, which is nil for a new one.
func (c *cluster) accepts(spec fleetfile.Cluster) error {
	switch {
	case c == nil && spec.Kind == fleetfile.Rancher:
		return rancher.CheckRoles(spec)
	case c == nil:
		return nil
	case c.first.Namespace != spec.Namespace:
		return fmt.Errorf("already runs in namespace %q", c.first.Namespace)
	case c.first.Kind != spec.Kind:
		return fmt.Errorf("already runs as kind %s", c.first.Kind)
	case c.first.ControlPlane == 0 && spec.ControlPlane != 0:
		return errors.New("already runs without controlPlane")
	case !c.first.IgnoresFence && spec.IgnoresFence:
		return errors.New("already runs without ignoresFence")
	}
	return nil
}

// startCluster gives a cluster its API server, or host's, and its kubeconfig Secret.
func (s *Site) startCluster(c, host *cluster) (err error) {
	spec := c.first
	var srv *server
	if host == nil {
		srv, err = s.startServer(spec.Name)
	} else if err = host.start(); err == nil {
		srv = host.server
	}
	if err != nil {
		return err
	}
	s.cloud.Connect(spec.Name, srv.clients)
	address := srv.address
	if spec.ControlPlane > 0 {
		gateway := kubeadm.Gateway{Cluster: spec, Server: srv.config, Management: s.client, Etcd: s.cloud.Etcd(spec.Name)}
		if address, err = gateway.Start(s.host.Credentials.Dir); err != nil {
			return err
		}
	}
	link, err := fault.StartLink(address)
	if err != nil {
		return err
	}
	s.mu.Lock()
	c.server, c.link = srv, link
	err = s.writeKubeconfig()
	s.mu.Unlock()
	if err != nil {
		return err
	}
	kubeconfig, err := clientcmd.Write(s.host.Credentials.Kubeconfig(kube.Secret, spec.Name, map[string]string{spec.Name: link.Address}))
	if err != nil {
		return err
	}
	switch spec.Kind {
	case fleetfile.Gardener:
		return s.startGardener(spec, kubeconfig)
	case fleetfile.Karpenter:
		return s.startKarpenter(c)
	case fleetfile.Plain:
		return nil
	}
	return kube.Apply(s.life, s.client, kube.Namespace(spec.Namespace), capi.KubeconfigSecret(spec, kubeconfig))
}

func (s *Site) startServer(name string) (*server, error) {
	cp, err := s.host.Start(s.life, name, true)
	if err != nil {
		return nil, err
	}
	srv := &server{address: cp.Address, config: cp.Config}
	if srv.client, err = client.New(cp.Config, client.Options{Scheme: s.client.Scheme()}); err != nil {
		return nil, err
	}
	if srv.clients, err = kubernetes.NewForConfig(cp.Config); err != nil {
		return nil, err
	}
	srv.workloads = workloads.Cluster{Client: srv.client, StandIns: &standin.Host{
		Life: s.life, Fail: s.end, Config: cp.Config, Client: srv.client, Credentials: s.host.Credentials,
	}}
	if err := kubelet.Start(s.life, cp.Config, s.log); err != nil {
		return nil, fmt.Errorf("starting the kubelets of %s: %w", name, err)
	}
	if err := keda.Install(s.life, srv.client); err != nil {
		return nil, err
	}
	return srv, s.runControllers(cp.Config, func(mgr ctrl.Manager) error {
		return errors.Join(cloud.AddVolumes(mgr), keda.AddStandIn(mgr))
	})
}

// writeKubeconfig replaces the file whole, since others may be reading it.
func (s *Site) writeKubeconfig() error {
	addresses := map[string]string{fleetfile.Management: s.management.Address}
	for name, c := range s.clusters {
		if c.server != nil {
			addresses[name] = c.address
		}
	}
	next := s.dir.Kubeconfig() + ".next"
	if err := clientcmd.WriteToFile(s.host.Credentials.Kubeconfig(kube.Admin, fleetfile.Management, addresses), next); err != nil {
		return err
	}
	return os.Rename(next, s.dir.Kubeconfig())
}
