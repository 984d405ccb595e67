package clusterapi

import (
	"context"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// Grow implements fleet.Grower.
func (p *Platform) Grow(ctx context.Context, g *fleet.Growth) (int32, error) {
	l, err := p.readPool(ctx, g.Cluster, g.Pool)
	if err != nil || l.going() {
		return g.Total, err
	}
	return p.growable(l).Grow(ctx, g)
}

// ReleaseGrowth implements fleet.Grower.
func (p *Platform) ReleaseGrowth(ctx context.Context, g *fleet.Growth) error {
	l, err := p.readPool(ctx, g.Cluster, g.Pool)
	if err != nil || l.own == nil {
		return err
	}
	return p.growable(l).ReleaseGrowth(ctx, g)
}

func (p *Platform) growable(l *livePool) crd.Size {
	return crd.Size{Client: l.owner.Client, Object: l.owner.Object, Value: l.owner.Value, Set: l.owner.set,
		Machines: func(ctx context.Context) (int, error) {
			_, machines, err := l.members(ctx)
			return max(len(machines), int(l.object().Status.Replicas)), err // either may lag
		}}
}
