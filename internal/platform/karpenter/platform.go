// Package karpenter is the Karpenter platform: NodePools and their NodeClaims, in the cluster that nodeshed
// is connected to. It builds on package plain, which has that cluster's other nodes, and all of them without Karpenter.
package karpenter

import (
	"context"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
	"github.com/nodeshed/nodeshed/internal/platform/plain"
)

const (
	group     = "karpenter.sh"
	kindPool  = "NodePool"
	kindClaim = "NodeClaim"
)

// Platform implements fleet.Platform. Karpenter has no hooks, so it is no fleet.Adopter.
type Platform struct {
	*plain.Platform
	objects *crd.Group
}

var _ interface {
	fleet.Platform
	fleet.Scaler
	fleet.Grower
	fleet.Maintainer
	fleet.MarkCleaner
} = (*Platform)(nil)

// New returns the platform.
func New(server crd.Server, nodes *plain.Platform) *Platform {
	return &Platform{Platform: nodes, objects: crd.NewGroup(server, group, []string{"v1"},
		crd.Kind{Resource: "nodepools", Object: &NodePool{}, List: &NodePoolList{}, ClusterScoped: true},
		crd.Kind{Resource: "nodeclaims", Object: &NodeClaim{}, List: &NodeClaimList{}, ClusterScoped: true})}
}

// Clusters implements fleet.Inventory.
func (p *Platform) Clusters(ctx context.Context, q fleet.Query) ([]*fleet.Cluster, error) {
	clusters, err := p.Platform.Clusters(ctx, q)
	if len(clusters) == 0 {
		return nil, err
	}
	var pools NodePoolList
	var claims NodeClaimList
	reads, ctx := errgroup.WithContext(ctx)
	for _, list := range []client.ObjectList{&pools, &claims} {
		reads.Go(func() error { return p.objects.List(ctx, q, list) })
	}
	// An account that may only drain goes by the Nodes.
	if err := reads.Wait(); err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	} else if err == nil && len(pools.Items)+len(claims.Items) > 0 {
		addTo(clusters[0], pools.Items, claims.Items)
	}
	return clusters, nil
}

// Watch implements fleet.Inventory.
func (p *Platform) Watch(ctx context.Context, namespaces []string, changed func(fleet.Key)) error {
	key, served := p.AwaitServed(ctx)
	if !served {
		return nil
	}
	watches, ctx := errgroup.WithContext(ctx)
	watches.Go(func() error { return p.Platform.Watch(ctx, namespaces, changed) })
	watches.Go(func() error { return p.objects.Watch(ctx, nil, func(client.Object) { changed(key) }) })
	return watches.Wait()
}
