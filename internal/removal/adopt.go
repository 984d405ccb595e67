package removal

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// observeAdopted stops draining a machine that our hook no longer holds.
func (p *pass) observeAdopted(ctx context.Context) error {
	released := func(t *target) bool { return t.State.Reversible() && (t.machine == nil || !t.machine.Standing.Hook) }
	if len(p.where(released)) == 0 {
		return nil
	}
	if err := p.confirm(ctx); err != nil {
		return err
	}
	return p.move(ctx, v1.StateDeleting, p.where(released)...)
}

// handBack ends an adoption's part in a deletion.
func (p *pass) handBack(ctx context.Context) error {
	ready := p.where(func(t *target) bool { return p.ready(t) || p.givenUp(t) })
	if len(ready) == 0 {
		return nil
	}
	if p.world == nil {
		p.note(corev1.EventTypeWarning, "BudgetOverridden", labels(ready)+": the cluster is out of reach, so the machine goes with whatever pods it has, as the drain settings ask")
	} else {
		defer p.lockCluster(p.cluster.Key)()
		peers, err := p.peers(ctx, false)
		if err != nil || p.moreDoomed(peers) {
			return err
		}
		if ok, err := p.emptied(ctx, ready); !ok {
			return err
		}
	}
	if err := each(ready, func(t *target) error { return p.cluster.Via.HandBack(ctx, p.cluster.Key, t.MachineRef) }); err != nil {
		return err
	}
	return p.move(ctx, v1.StateDeleting, ready...)
}

// givenUp reports whether the settings end the wait for a cluster that is out of reach.
func (p *pass) givenUp(t *target) bool {
	if p.unreachable == nil || !t.State.Reversible() || t.machine == nil {
		return false
	}
	s, began := t.settings, t.Since(v1.StateDraining)
	// Time spent waiting for a turn is not time spent draining.
	if i := slices.IndexFunc(t.Blockers, func(b v1.Blocker) bool { return b.Cause == v1.CauseUnreachable }); began.IsZero() && i >= 0 {
		began = t.Blockers[i].Since.Add(time.Second) // which is rounded down
	}
	return !s.Drain || s.Timeout > 0 && s.OnTimeout == v1.OnTimeoutProceed && !began.IsZero() && p.due(began.Add(s.Timeout))
}
