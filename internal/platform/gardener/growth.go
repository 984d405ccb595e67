package gardener

import (
	"context"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// Grow implements fleet.Grower.
func (p *Platform) Grow(ctx context.Context, g *fleet.Growth) (int32, error) {
	l, err := p.readPool(ctx, g.Cluster, g.Pool)
	if err != nil || l.deployment == nil {
		return g.Total, err
	}
	return l.growable().Grow(ctx, g)
}

// ReleaseGrowth implements fleet.Grower.
func (p *Platform) ReleaseGrowth(ctx context.Context, g *fleet.Growth) error {
	l, err := p.readPool(ctx, g.Cluster, g.Pool)
	if err != nil || l.deployment == nil {
		return err
	}
	return l.growable().ReleaseGrowth(ctx, g)
}

func (l *livePool) growable() crd.Size {
	return crd.Size{Client: l.api, Object: l.deployment, Value: l.deployment.Spec.Replicas,
		Set: func(to int32) []crd.Op { return []crd.Op{crd.Set("/spec/replicas", to)} },
		Machines: func(ctx context.Context) (int, error) {
			err := l.readMembers(ctx)
			return max(len(l.machines), int(l.deployment.Status.Replicas)), err // either may lag
		}}
}
