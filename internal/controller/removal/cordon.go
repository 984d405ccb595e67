package removal

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
)

// toCordon returns the targets in these states that are to be cordoned by now. All are at once, so that no pod
// moves from one to another. Only a replacement leaves each in service until its turn, as the others need its room.
func (p *pass) toCordon(states ...v1.State) []*target {
	return slices.DeleteFunc(p.working(states...), func(t *target) bool {
		return p.Spec.Action == v1.ActionReplace && t.State == v1.StateRemoving && !t.Admitted
	})
}

// cordon keeps the targets cordoned, and those that have their turn out of load balancers.
func (p *pass) cordon(ctx context.Context) error {
	targets := p.toCordon(v1.StateRemoving, v1.StateCordoned, v1.StateDraining, v1.StateDetaching, v1.StateDeleting, v1.StateDrained)
	// An operator that wakes from a stall may still see a removal that another has ended.
	still := sync.OnceValue(func() error { return p.current(ctx) })
	if err := each(targets, func(t *target) error {
		if t.State == v1.StateDeleting && t.Since(v1.StateCordoned).IsZero() {
			return nil
		}
		closure := drain.Closure{Removal: p.owner(), Exclude: hadTurn(t.MachineStatus) && t.settings.ExcludeFromLoadBalancers, Now: p.clock.Now()}
		err := drain.Cordon(ctx, p.conn.Client, t.node, closure, still)
		t.closed = err == nil
		return err
	}); err != nil {
		return err
	}
	return p.move(ctx, v1.StateCordoned, p.toCordon(v1.StateRemoving)...)
}

// undo gives back each machine that is not past its point of no return.
func (p *pass) undo(ctx context.Context) error {
	if p.stopping() == nil || p.conn == nil && !p.dissolving() {
		return nil
	}
	targets := p.where(func(t *target) bool {
		return (t.State.Reversible() || t.State == v1.StateDrained || p.leavesWithCluster(t)) && !inCommit(&p.Status, t.UID)
	})
	if err := p.forestall(ctx, targets); err != nil {
		return err
	}
	if err := p.restore(ctx, targets, p.taken); err != nil {
		return err
	}
	return p.move(ctx, v1.StateActive, targets...)
}

// forestall changes the objects that an operator which stalled may have a cordon, a surge or an eviction on its way to, so that those conflict.
func (p *pass) forestall(ctx context.Context, targets []*target) error {
	if p.dissolving() || len(targets) == 0 {
		return nil
	}
	// A status whose reply was lost may have given them back already, and then nothing would take a new claim off.
	if err := p.current(ctx); err != nil {
		return err
	}
	// One at a time, since nodes share Deployments.
	for _, t := range targets {
		if t.State != v1.StateDraining || t.node == nil || t.machine == nil || !t.settings.Surge {
			continue
		}
		if err := drain.FenceEvictions(ctx, p.conn.Client, p.world, t.Node, p.owner()); err != nil {
			return err
		}
		if err := drain.ClaimSurges(ctx, p.conn.Client, p.world, p.judge(t, t.node), p.leaving(nil), p.owner()); err != nil {
			return err
		}
	}
	return each(targets, func(t *target) error {
		if t.State != v1.StateRemoving || t.node == nil {
			return nil
		}
		return drain.Claim(ctx, p.conn.Client, t.Node, p.owner())
	})
}

// restore takes our changes off the targets' nodes.
func (p *pass) restore(ctx context.Context, targets []*target, keepCordon func(*target) bool) error {
	return each(targets, func(t *target) error {
		if t.Node == "" || !p.nodesRemain() {
			return nil
		}
		return drain.Restore(ctx, p.conn.Client, t.Node, p.owner(), keepCordon(t))
	})
}

func each(targets []*target, do func(*target) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for _, t := range targets {
		group.Go(func() error { return do(t) })
	}
	return group.Wait()
}
