package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/gardener"
	"github.com/nodeshed/nodeshed/sandbox/internal/karpenter"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
	"github.com/nodeshed/nodeshed/sandbox/internal/kubeadm"
	"github.com/nodeshed/nodeshed/sandbox/internal/plain"
	"github.com/nodeshed/nodeshed/sandbox/internal/rancher"
	"github.com/nodeshed/nodeshed/sandbox/internal/topology"
)

// platform turns one kind of cluster into its objects.
type platform interface {
	// Create makes the cluster and its pools.
	Create(context.Context, fleetfile.Cluster) error
	// Update adds or changes the listed pools, and leaves the others.
	Update(context.Context, fleetfile.Cluster) error
	// PoolReady returns nil once the pool has its machines.
	PoolReady(context.Context, fleetfile.Cluster, fleetfile.Pool) error
}

func (s *Site) platform(c fleetfile.Cluster) platform {
	s.mu.Lock()
	running := s.clusters[c.Name]
	s.mu.Unlock()
	switch c.Kind {
	case fleetfile.Plain:
		return plain.Platform{Client: running.client, VMs: s.cloud.Project(c.Name)}
	case fleetfile.Karpenter:
		return karpenter.Platform{Client: running.karpenter}
	case fleetfile.Topology:
		return topology.Platform{Client: s.client}
	case fleetfile.Rancher:
		return rancher.Provisioned{Client: s.client}
	case fleetfile.RancherCustom:
		return rancher.Custom{Client: s.client}
	case fleetfile.RancherImported:
		return rancher.Imported{Client: s.client, Cloud: s.cloud}
	case fleetfile.Gardener:
		return gardener.Platform{Client: s.client}
	}
	return clusterAPI{s.client}
}

// Apply adds a fleet's clusters, pools and workloads, updates those that
// exist, and waits until they are ready. It removes nothing.
func (s *Site) Apply(ctx context.Context, f *fleetfile.Fleet) error {
	if f.ServeV1beta1 && !s.serveV1beta1 {
		return errors.New("serveV1beta1 takes effect only when the sandbox starts")
	}
	if !s.serveV1beta1 && slices.ContainsFunc(f.Clusters, func(c fleetfile.Cluster) bool { return c.RancherVersion != "" }) {
		return errors.New("rancherVersion 2.11 needs a sandbox that was started with serveV1beta1")
	}
	running, err := s.admit(f)
	if err != nil {
		return err
	}
	for i, c := range f.Clusters {
		if err := s.write(ctx, running[i], c); err != nil {
			return fmt.Errorf("cluster %q: %w", c.Name, err)
		}
	}
	// Pods come once every node is there, so that they spread.
	for i, c := range f.Clusters {
		if err := s.awaitMachines(ctx, c); err != nil {
			return fmt.Errorf("cluster %q: %w", c.Name, err)
		}
		for _, w := range c.Workloads {
			if err := running[i].workloads.Apply(ctx, w); err != nil {
				return fmt.Errorf("cluster %q, workload %q: %w", c.Name, w.Name, err)
			}
		}
	}
	for i, c := range f.Clusters {
		for _, w := range c.Workloads {
			if err := kube.Await(ctx, "workload "+w.Name, func(ctx context.Context) error { return running[i].workloads.Ready(ctx, w) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Site) write(ctx context.Context, c *cluster, spec fleetfile.Cluster) error {
	if err := c.start(); err != nil {
		return err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	if spec.MemberLeaveTime != nil {
		s.cloud.Etcd(spec.Name).SetLeaveTime(*spec.MemberLeaveTime)
	}
	if c.created {
		return s.platform(spec).Update(ctx, spec)
	}
	// A concurrent apply may get here ahead of the one that named the control plane.
	spec.ControlPlane = cmp.Or(spec.ControlPlane, c.first.ControlPlane)
	err := s.platform(spec).Create(ctx, spec)
	c.created = err == nil
	return err
}

func (s *Site) awaitMachines(ctx context.Context, c fleetfile.Cluster) error {
	if c.ControlPlane > 0 {
		if err := kube.Await(ctx, "the control plane", func(ctx context.Context) error { return kubeadm.Ready(ctx, s.client, c) }); err != nil {
			return err
		}
	}
	for _, p := range c.Pools {
		if err := kube.Await(ctx, "pool "+p.Name, func(ctx context.Context) error { return s.platform(c).PoolReady(ctx, c, p) }); err != nil {
			return err
		}
	}
	return nil
}

// clusterAPI is Cluster API with nothing above it.
type clusterAPI struct{ client client.Client }

func (p clusterAPI) Create(ctx context.Context, c fleetfile.Cluster) error {
	objects := capi.BareCluster(c)
	if c.ControlPlane > 0 {
		objects = kubeadm.Cluster(c)
	}
	if err := kube.Ensure(ctx, p.client, objects...); err != nil {
		return err
	}
	return p.Update(ctx, c)
}

func (p clusterAPI) Update(ctx context.Context, c fleetfile.Cluster) error {
	for _, pool := range c.Pools {
		if err := kube.Apply(ctx, p.client, capi.PoolObjects(c, pool)...); err != nil {
			return err
		}
	}
	if c.ControlPlane == 0 {
		return nil
	}
	return kubeadm.Resize(ctx, p.client, c)
}

func (p clusterAPI) PoolReady(ctx context.Context, c fleetfile.Cluster, pool fleetfile.Pool) error {
	return capi.PoolReady(ctx, p.client, c, pool)
}
