package request

import (
	"context"
	"fmt"
	"slices"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

// Scaling is a planned change of a pool's size.
type Scaling struct {
	// Size is the pool's size once the removals in flight are done.
	Size int32
	// Draft is nil if the pool has the wanted size already.
	Draft *Draft
	// Chosen says why a scale-down takes its machines.
	Chosen []plan.Choice
}

// Scale plans a change of size: to an amount, or by it if relative is set.
func (s *Session) Scale(ctx context.Context, c *fleet.Cluster, pool *fleet.Pool, spec v1.NodeRemovalSpec, amount input.Amount, relative bool) (*Scaling, error) {
	f, err := s.gather(ctx, c, false)
	if err != nil {
		return nil, err
	}
	f.Spec = &spec
	size := plan.Settled(f.Removals, c.Key, pool)
	sc, by := &Scaling{Size: size}, amount.Of(size)
	if !relative {
		by -= size
		if pool.LockedBy.UID != "" || committing(f.Removals, pool) {
			return nil, refused(v1.GuardInProgress, "a removal is lowering the size of pool "+pool.Name+" at this moment; try again when it has, or use --by")
		}
	}
	if !relative || amount.Percent {
		if err := s.refuseWhileGrown(ctx, c, pool); err != nil {
			return nil, err
		}
	}
	if by > 0 {
		sc.Draft = &Draft{Plan: plan.Grow(f.Input, pool, by), Growth: &Growth{Pool: pool, By: by, cluster: c, reason: spec.Reason}}
	}
	if by >= 0 {
		return sc, nil
	}

	if size+by < 0 {
		return nil, fleet.BadInput("pool %s has a size of %d, and cannot shrink by %d", pool.Name, size, -by)
	}
	if err := checkTargetCount(int(-by)); err != nil {
		return nil, err
	}
	w := s.workloadOf(ctx, c)
	f.Workload, f.unreachable = w.snapshot, w.err
	s.rehearse(ctx, f, c.MachinesOf(pool.Name))
	sc.Chosen = plan.Choose(f.Input, pool.Name, int(-by))
	if len(sc.Chosen) < int(-by) {
		return nil, fmt.Errorf("pool %s has only %s to choose from while others come or go; try again when it has settled", pool.Name, text.Count(len(sc.Chosen), "machine"))
	}
	var machines []*fleet.Machine
	for _, choice := range sc.Chosen {
		machines = append(machines, choice.Machine)
	}
	spec.Action = v1.ActionRemove
	sc.Draft = s.draft(ctx, f, machines, spec)
	return sc, nil
}

// refuseWhileGrown keeps a rotation's extra machines from being taken for the pool's own size.
func (s *Session) refuseWhileGrown(ctx context.Context, c *fleet.Cluster, pool *fleet.Pool) error {
	rotations, err := s.VisibleRotations(ctx, c.Namespace)
	for _, r := range rotations {
		if !r.Status.Phase.Finished() && slices.ContainsFunc(r.Status.Pools, func(p v1.RotatedPool) bool { return p.Object == pool.Object && p.Growth != p.Subtracted }) {
			return refused(v1.GuardInProgress, fmt.Sprintf("rotation %s has pool %s above its size at this moment; try again later, or use --by with a count", r.Name, pool.Name))
		}
	}
	return err
}

func committing(removals []v1.NodeRemoval, pool *fleet.Pool) bool {
	return slices.ContainsFunc(removals, func(r v1.NodeRemoval) bool {
		return r.Spec.Action.Shrinks() && slices.ContainsFunc(r.Status.Pools, func(p v1.PoolStatus) bool { return p.Object == pool.Object && p.Commit != nil })
	})
}
