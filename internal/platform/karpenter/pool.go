package karpenter

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
	"github.com/nodeshed/nodeshed/internal/platform/plain"
)

func living(claim *NodeClaim) bool   { return claim.DeletionTimestamp == nil }
func launched(claim *NodeClaim) bool { return claim.Status.ProviderID != "" }

// disrupted reports whether Karpenter has begun to take a NodeClaim, which it deletes once any replacement is ready.
func disrupted(claim *NodeClaim) bool {
	return meta.IsStatusConditionTrue(claim.Status.Conditions, "DisruptionReason")
}

// observed reports whether Karpenter has seen a pool's spec. Its controllers share one cache, so what one has seen, all see.
func observed(pool *NodePool) bool {
	return slices.ContainsFunc(pool.Status.Conditions, func(c metav1.Condition) bool { return c.ObservedGeneration >= pool.Generation })
}

// livePool is a pool as the API server has it now. Its NodePool is nil if that is gone.
type livePool struct {
	api    client.Client
	pool   *NodePool
	claims []*NodeClaim
}

func (p *Platform) readPool(ctx context.Context, ref v1.ObjectRef) (*livePool, error) {
	api, err := p.objects.API(ctx)
	if err != nil {
		return nil, err
	}
	l, pool := &livePool{api: api}, &NodePool{}
	found, err := crd.Get(ctx, api, "", ref.Name, ref.UID, pool)
	if found {
		l.pool = pool
	}
	return l, err
}

// staticPool fails for a pool that is gone, or has no size.
func (p *Platform) staticPool(ctx context.Context, pool *fleet.Pool) (*livePool, error) {
	l, err := p.readPool(ctx, pool.Object)
	switch {
	case err != nil:
		return nil, err
	case l.pool == nil:
		return nil, fmt.Errorf("pool %s is gone", pool.Name)
	case l.pool.Spec.Replicas == nil:
		return nil, fmt.Errorf("pool %s has no size", pool.Name)
	}
	return l, nil
}

// readClaims comes after the pool's read, so that any claim made before the pool's status is among them.
func (l *livePool) readClaims(ctx context.Context) error {
	var list NodeClaimList
	err := l.api.List(ctx, &list, client.MatchingLabels{plain.KarpenterPoolLabel: l.pool.Name})
	for i := range list.Items {
		l.claims = append(l.claims, &list.Items[i])
	}
	return err
}

func (l *livePool) living() []*NodeClaim { return crd.Filter(l.claims, living) }

// machines is as many as Karpenter may believe the pool to have, or may yet make for a size that it has not seen.
func (l *livePool) machines(ctx context.Context) (int, error) {
	err := l.readClaims(ctx)
	if !observed(l.pool) {
		return max(len(l.living()), int(l.pool.Status.Nodes), int(*l.pool.Spec.Replicas)), err
	}
	return max(len(l.living()), int(l.pool.Status.Nodes)), err
}

func countOf(pool *NodePool) fleet.Count {
	c := crd.CountOf(pool, fieldpath.MakePathOrDie("spec", "replicas"), "spec.replicas of NodePool "+pool.Name)
	if limit := crd.CountOf(pool, fieldpath.MakePathOrDie("spec", "limits", nodesLimit), "spec.limits.nodes of NodePool "+pool.Name); limit.Restores && !c.Restores {
		c = limit // it would take the fence down
	}
	c.Resource = schema.GroupResource{Group: group, Resource: "nodepools"}
	return c
}

func decrementsOf(pool *NodePool) fleet.Decrements {
	n := noteOn(pool)
	return fleet.Decrements{n.UID: n.Lowered}
}

// ReadSize implements fleet.Scaler.
func (p *Platform) ReadSize(ctx context.Context, _ fleet.Key, pool *fleet.Pool) error {
	l, err := p.staticPool(ctx, pool)
	if err == nil {
		pool.Desired, pool.Lowered, pool.Count = *l.pool.Spec.Replicas, decrementsOf(l.pool), countOf(l.pool)
	}
	return err
}

// Resize implements fleet.Scaler.
func (p *Platform) Resize(ctx context.Context, _ fleet.Key, pool *fleet.Pool, to int32) error {
	l, err := p.staticPool(ctx, pool)
	if err != nil {
		return err
	}
	machines, err := l.machines(ctx)
	if err == nil {
		err = pool.CheckResize(*l.pool.Spec.Replicas, machines, to)
	}
	if err != nil {
		return err
	}
	return crd.Patch(ctx, l.api, l.pool, crd.Set("/spec/replicas", to))
}

// RehearseShrink implements fleet.Scaler.
func (p *Platform) RehearseShrink(ctx context.Context, _ fleet.Key, pool *fleet.Pool, machines []types.UID) error {
	l, err := p.readPool(ctx, pool.Object)
	if err != nil || l.pool == nil || l.pool.Spec.Replicas == nil {
		return err
	}
	left := max(*l.pool.Spec.Replicas-int32(len(machines)), 0)
	return crd.Rehearse(ctx, l.api, l.pool, append(setLimit(l.pool, quantity(left)), crd.Set("/spec/replicas", left))...)
}

// Grow implements fleet.Grower.
func (p *Platform) Grow(ctx context.Context, g *fleet.Growth) (int32, error) {
	l, err := p.readPool(ctx, g.Pool)
	if err != nil || l.pool == nil || l.pool.Spec.Replicas == nil {
		return g.Total, err
	}
	return l.growable().Grow(ctx, g)
}

// ReleaseGrowth implements fleet.Grower.
func (p *Platform) ReleaseGrowth(ctx context.Context, g *fleet.Growth) error {
	l, err := p.readPool(ctx, g.Pool)
	if err != nil || l.pool == nil || l.pool.Spec.Replicas == nil {
		return err
	}
	return l.growable().ReleaseGrowth(ctx, g)
}

func (l *livePool) growable() crd.Size {
	return crd.Size{Client: l.api, Object: l.pool, Value: *l.pool.Spec.Replicas, Machines: l.machines,
		Set: func(to int32) []crd.Op { return []crd.Op{crd.Set("/spec/replicas", to)} }}
}

// ClearMark implements fleet.MarkCleaner. Karpenter has no deletion mark.
func (*Platform) ClearMark(context.Context, fleet.Key, *fleet.Machine) error { return nil }

// ClearStray implements fleet.MarkCleaner.
func (p *Platform) ClearStray(ctx context.Context, _ fleet.Key, stray fleet.Stray) error {
	api, err := p.objects.API(ctx)
	if err != nil {
		return err
	}
	obj := map[string]client.Object{kindPool: &NodePool{}, kindClaim: &NodeClaim{}}[stray.Object.Kind]
	if found, err := crd.Get(ctx, api, "", stray.Object.Name, stray.Object.UID, obj); !found {
		return err
	}
	return crd.BumpResourceVersion(ctx, api, obj, false)
}
