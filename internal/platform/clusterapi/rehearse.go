package clusterapi

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// RehearseShrink implements fleet.Scaler.
func (p *Platform) RehearseShrink(ctx context.Context, key fleet.Key, pool *fleet.Pool, machines []types.UID) error {
	l, err := p.readPool(ctx, key, pool.Object)
	if err != nil || l.going() {
		return err
	}
	if err := l.owner.rehearse(ctx, len(machines)); err != nil || pool.Object.Kind != kindDeployment {
		return err
	}
	sets, members, err := l.members(ctx)
	for i := 0; i < len(sets) && err == nil; i++ {
		leaving := crd.Filter(members, func(m *Machine) bool { return crd.ControllerOf(m) == sets[i].UID && slices.Contains(machines, m.UID) })
		err = l.sizeOfSet(sets[i]).rehearse(ctx, len(leaving))
	}
	return err
}

func (s *Size) rehearse(ctx context.Context, by int) error {
	if by == 0 {
		return nil
	}
	pointer, ops := s.entry()
	return crd.Rehearse(ctx, s.Client, s.Object, append(ops, crd.Set(pointer+"/"+s.Field, max(s.Value-int32(by), 0)))...)
}
