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
	sets, err := l.listSets(ctx)
	if err != nil {
		return err
	}
	// Outside a rollout one set has every machine, which spares each request a list of them.
	if active := crd.Filter(sets, func(set *MachineSet) bool { return set.Spec.Replicas+set.Status.Replicas > 0 }); len(active) == 1 {
		return l.sizeOfSet(active[0]).rehearse(ctx, len(machines))
	}
	members, err := l.listMachines(ctx, sets)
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
	return crd.Rehearse(ctx, s.Client, s.Object, s.set(max(s.Value-int32(by), 0))...)
}
