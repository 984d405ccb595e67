// Package gardener is the Gardener platform: the MachineDeployments of its
// machine-controller-manager (MCM). A namespace is a cluster.
package gardener

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

const (
	kindDeployment = "MachineDeployment"
	kindSet        = "MachineSet"
	kindMachine    = "Machine"
)

// Platform implements fleet.Platform. MCM has no hooks, so it is no fleet.Adopter.
type Platform struct {
	// classes is never watched: they are large, and read only for a node's shape.
	machines, workers, classes *crd.Group
}

var _ interface {
	fleet.Platform
	fleet.Scaler
	fleet.Grower
	fleet.Maintainer
	fleet.PoolDeleter
	fleet.MarkCleaner
	fleet.NodeTemplater
} = (*Platform)(nil)

// New returns the platform.
func New(server crd.Server) *Platform {
	const group = "machine.sapcloud.io"
	versions := []string{"v1alpha1"}
	return &Platform{
		machines: crd.NewGroup(server, group, versions,
			crd.Kind{Resource: "machines", Object: &Machine{}, List: &MachineList{}},
			crd.Kind{Resource: "machinesets", Object: &MachineSet{}, List: &MachineSetList{}},
			crd.Kind{Resource: "machinedeployments", Object: &MachineDeployment{}, List: &MachineDeploymentList{}}),
		classes: crd.NewGroup(server, group, versions, crd.Kind{Resource: "machineclasses", Object: &MachineClass{}, List: &MachineClassList{}}),
		workers: crd.NewGroup(server, "extensions.gardener.cloud", versions, crd.Kind{Resource: "workers", Object: &Worker{}, List: &WorkerList{}}),
	}
}

// objects is everything that one snapshot is made from.
type objects struct {
	deployments MachineDeploymentList
	sets        MachineSetList
	machines    MachineList
	workers     WorkerList
}

// Clusters implements fleet.Inventory.
func (p *Platform) Clusters(ctx context.Context, q fleet.Query) ([]*fleet.Cluster, error) {
	if err := p.machines.Installed(ctx, q); err != nil {
		return nil, err
	}
	q.Namespace = cmp.Or(q.Namespace, q.Cluster)
	if q.Cluster != "" && q.Cluster != q.Namespace {
		return nil, nil
	}
	var o objects
	group, ctx := errgroup.WithContext(ctx)
	for _, list := range []client.ObjectList{&o.deployments, &o.sets, &o.machines} {
		group.Go(func() error { return p.machines.List(ctx, q, list) })
	}
	group.Go(func() error { return p.workers.List(ctx, q, &o.workers) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return o.snapshot(), nil
}

// Watch implements fleet.Inventory.
func (p *Platform) Watch(ctx context.Context, namespaces []string, changed func(fleet.Key)) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, g := range []*crd.Group{p.machines, p.workers} {
		group.Go(func() error {
			return g.Watch(ctx, namespaces, func(obj client.Object) { changed(clusterOf(obj)) })
		})
	}
	return group.Wait()
}

func clusterOf(obj client.Object) fleet.Key {
	return fleet.Key{Namespace: obj.GetNamespace(), Name: obj.GetNamespace()}
}
