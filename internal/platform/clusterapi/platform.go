// Package clusterapi is the Cluster API platform: MachineDeployments,
// MachineSets, KubeadmControlPlanes and ClusterClass topologies.
package clusterapi

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// Layer is a system that renders its own pools into MachineDeployments, and owns their sizes.
type Layer interface {
	// Describe corrects the clusters that are the layer's, and adds those that only it knows.
	Describe(ctx context.Context, q fleet.Query, clusters []*fleet.Cluster) ([]*fleet.Cluster, error)
	// SizeOf returns the size behind a deployment whose machines get these labels, or nil if it is not the layer's.
	SizeOf(ctx context.Context, namespace string, labels map[string]string) (*Size, error)
	// Watch is as fleet.Inventory's.
	Watch(ctx context.Context, namespaces []string, changed func(fleet.Key)) error
}

// Platform implements fleet.Platform.
type Platform struct {
	server              crd.Server
	core, controlPlanes *crd.Group
	layers              []Layer
}

var _ interface {
	fleet.Platform
	fleet.Scaler
	fleet.Grower
	fleet.Maintainer
	fleet.PoolDeleter
	fleet.Adopter
	fleet.MarkCleaner
	fleet.NodeTemplater
} = (*Platform)(nil)

// New returns the platform, with the layers that may be built on it.
func New(server crd.Server, layers ...Layer) *Platform {
	return &Platform{server: server, core: coreGroup(server), controlPlanes: controlPlaneGroup(server), layers: layers}
}

// objects is everything that one snapshot is made from.
type objects struct {
	clusters      ClusterList
	machines      MachineList
	deployments   MachineDeploymentList
	sets          MachineSetList
	machinePools  MachinePoolList
	controlPlanes KubeadmControlPlaneList
	rules         MachineDrainRuleList
}

// Clusters implements fleet.Inventory.
func (p *Platform) Clusters(ctx context.Context, q fleet.Query) ([]*fleet.Cluster, error) {
	if err := p.core.Installed(ctx, q); err != nil {
		return nil, err
	}
	var inCluster []client.ListOption
	if q.Cluster != "" {
		inCluster = []client.ListOption{client.MatchingLabels{clusterNameLabel: q.Cluster}}
	}
	var o objects
	group, groupCtx := errgroup.WithContext(ctx)
	for _, list := range []client.ObjectList{&o.machines, &o.deployments, &o.sets, &o.machinePools} {
		group.Go(func() error { return p.core.List(groupCtx, q, list, slices.Clone(inCluster)...) })
	}
	group.Go(func() error { return p.core.ListNamed(groupCtx, q, &o.clusters) })
	group.Go(func() error { return p.core.List(groupCtx, q, &o.rules) })
	group.Go(func() error { return p.controlPlanes.List(groupCtx, q, &o.controlPlanes) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	clusters := o.snapshot(q.Cluster)
	for _, layer := range p.layers {
		var err error
		if clusters, err = layer.Describe(ctx, q, clusters); err != nil {
			return nil, err
		}
	}
	return clusters, nil
}

// Watch implements fleet.Inventory.
func (p *Platform) Watch(ctx context.Context, namespaces []string, changed func(fleet.Key)) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, g := range []*crd.Group{p.core, p.controlPlanes} {
		group.Go(func() error {
			return g.Watch(ctx, namespaces, func(obj client.Object) { changed(clusterOf(obj)) })
		})
	}
	for _, layer := range p.layers {
		group.Go(func() error { return layer.Watch(ctx, namespaces, changed) })
	}
	return group.Wait()
}

func clusterOf(obj client.Object) fleet.Key {
	key := fleet.Key{Namespace: obj.GetNamespace(), Name: obj.GetLabels()[clusterNameLabel]}
	switch obj.(type) {
	case *Cluster:
		key.Name = obj.GetName()
	case *MachineDrainRule:
		key.Name = ""
	}
	return key
}
