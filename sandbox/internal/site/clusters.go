package site

import (
	"context"
	"fmt"
	"os"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fault"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
	"github.com/nodeshed/nodeshed/sandbox/internal/kubelet"
	"github.com/nodeshed/nodeshed/sandbox/internal/workloads"
)

// cluster is a workload cluster. Several may share one server.
type cluster struct {
	*server
	namespace string
	link      *fault.Link
}

type server struct {
	address string
	client  client.Client
	clients kubernetes.Interface
}

// Apply adds a fleet's clusters, pools and workloads, updates those that
// exist, and waits until they are ready. It removes nothing.
func (s *Site) Apply(ctx context.Context, f *fleetfile.Fleet) error {
	running, err := s.addClusters(ctx, f)
	if err != nil {
		return err
	}
	for _, c := range f.Clusters {
		for _, p := range c.Pools {
			if err := kube.Apply(ctx, s.client, capi.PoolObjects(c, p)...); err != nil {
				return err
			}
		}
	}
	// Pods come once every node is there, so that they spread.
	for i, c := range f.Clusters {
		for _, p := range c.Pools {
			if err := kube.Await(ctx, "pool "+p.Name, func(ctx context.Context) error { return capi.PoolReady(ctx, s.client, c, p) }); err != nil {
				return err
			}
		}
		for _, w := range c.Workloads {
			if err := kube.Apply(ctx, running[i].client, workloads.Objects(w)...); err != nil {
				return err
			}
		}
	}
	for i, c := range f.Clusters {
		for _, w := range c.Workloads {
			if err := kube.Await(ctx, "workload "+w.Name, func(ctx context.Context) error { return workloads.Ready(ctx, running[i].client, w) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// SetCut breaks or mends the path to a cluster that its kubeconfig Secret names.
func (s *Site) SetCut(name string, cut bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, ok := s.clusters[name]
	if !ok {
		return fmt.Errorf("the fleet has no cluster %q", name)
	}
	c.link.SetCut(cut)
	return nil
}

func (s *Site) addClusters(ctx context.Context, f *fleetfile.Fleet) ([]*cluster, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	earlier := map[string]bool{"": true}
	for _, c := range f.Clusters {
		if have := s.clusters[c.Name]; have != nil && have.namespace != c.Namespace {
			return nil, fmt.Errorf("cluster %q already runs in namespace %q", c.Name, have.namespace)
		}
		if other := c.SharesAPIServerWith; !earlier[other] && s.clusters[other] == nil {
			return nil, fmt.Errorf("cluster %q: sharesAPIServerWith names %q, which is no earlier cluster", c.Name, other)
		}
		earlier[c.Name] = true
	}
	var running []*cluster
	for _, c := range f.Clusters {
		if s.clusters[c.Name] == nil {
			if err := s.addCluster(ctx, c); err != nil {
				return nil, err
			}
		}
		running = append(running, s.clusters[c.Name])
	}
	return running, nil
}

func (s *Site) addCluster(ctx context.Context, spec fleetfile.Cluster) (err error) {
	c := &cluster{namespace: spec.Namespace}
	if spec.SharesAPIServerWith != "" {
		c.server = s.clusters[spec.SharesAPIServerWith].server
	} else if c.server, err = s.startServer(spec.Name); err != nil {
		return err
	}
	if c.link, err = fault.StartLink(c.address); err != nil {
		return err
	}
	s.clusters[spec.Name] = c
	s.cloud.Connect(spec.Name, c.clients)
	if err := s.writeKubeconfig(); err != nil {
		return err
	}
	secret, err := clientcmd.Write(s.host.Credentials.Kubeconfig(kube.Secret, spec.Name, map[string]string{spec.Name: c.link.Address}))
	if err != nil {
		return err
	}
	return kube.Apply(ctx, s.client, append([]client.Object{kube.Namespace(spec.Namespace)}, capi.ClusterObjects(spec, secret)...)...)
}

func (s *Site) startServer(name string) (*server, error) {
	cp, err := s.host.Start(s.life, name, true)
	if err != nil {
		return nil, err
	}
	srv := &server{address: cp.Address}
	if srv.client, err = client.New(cp.Config, client.Options{}); err != nil {
		return nil, err
	}
	if srv.clients, err = kubernetes.NewForConfig(cp.Config); err != nil {
		return nil, err
	}
	if err := kubelet.Start(s.life, cp.Config, s.log); err != nil {
		return nil, fmt.Errorf("starting the kubelets of %s: %w", name, err)
	}
	return srv, s.runControllers(cp.Config, cloud.AddVolumes)
}

// writeKubeconfig replaces the file whole, since others may be reading it.
func (s *Site) writeKubeconfig() error {
	addresses := map[string]string{fleetfile.Management: s.management.Address}
	for name, c := range s.clusters {
		addresses[name] = c.address
	}
	next := s.dir.Kubeconfig() + ".next"
	if err := clientcmd.WriteToFile(s.host.Credentials.Kubeconfig(kube.Admin, fleetfile.Management, addresses), next); err != nil {
		return err
	}
	return os.Rename(next, s.dir.Kubeconfig())
}
