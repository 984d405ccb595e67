package removal

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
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
	if err := p.observeMove(ctx); err != nil || p.stoppedByMove() {
		return err
	}
	return p.move(ctx, v1.StateDeleting, p.where(released)...)
}

// handBack ends an adoption's part in a deletion.
func (p *pass) handBack(ctx context.Context) error {
	var ready []*target
	for _, t := range p.where(func(t *target) bool { return p.ready(t) || p.givenUp(t) }) {
		if wait := p.awaitAdoptedTurn(t); !wait.Waiting() {
			ready = append(ready, t)
		} else if hadTurn(t.MachineStatus) || t.node == nil || !t.settings.Drain {
			t.wait(wait) // admit has said so for the others
		}
	}
	if len(ready) == 0 {
		return nil
	}
	if p.world == nil {
		p.note(corev1.EventTypeWarning, "BudgetOverridden", labels(ready)+": the cluster is out of reach, so the machine goes with whatever pods it has, as the drain settings ask")
	} else {
		// Before the lock, since the cluster may be slow to answer.
		if ok, err := p.emptied(ctx, ready); !ok {
			return err
		}
		defer p.lockCluster(p.cluster.Key)()
		peers, err := p.peers(ctx, false)
		if err != nil || p.moreDoomed(peers) {
			return err
		}
	}
	if err := each(ready, func(t *target) error { return p.cluster.Via.HandBack(ctx, p.cluster.Key, t.MachineRef) }); err != nil {
		return err
	}
	return p.move(ctx, v1.StateDeleting, ready...)
}

// awaitAdoptedTurn lets the etcd and control-plane machines that others delete go one at a time, and none that the cluster needs.
func (p *pass) awaitAdoptedTurn(t *target) fleet.Wait {
	if !fleet.IsControlPlaneOrEtcd(t.roles) || p.dissolving() || t.machine == nil {
		return fleet.Wait{}
	}
	hold := func(why string) fleet.Wait {
		return fleet.Wait{Cause: v1.CauseControlPlane, Object: p.Spec.Cluster, For: why,
			Remedies: v1.Remedies{fleet.Manually("take an etcd snapshot, and wait for other members to be healthy"),
				fleet.Manually("to let it go all the same, " + t.machine.Unhook)}}
	}
	if plan.EtcdDoomed(p.cluster, p.world, t.machine) {
		return hold("quorum is at stake: every etcd member is unhealthy or being deleted, and cluster " + p.Spec.Cluster + " is lost with the last")
	}
	if next := plan.NextAdopted(p.cluster, p.world); next != nil && next != t.machine {
		return oneAtATime(fleet.DisplayName(next.MachineRef))
	}
	if unsafe := plan.UnsafeAdopted(p.cluster, p.world, t.machine); unsafe != "" {
		return hold(unsafe)
	}
	return fleet.Wait{}
}

// givenUp reports whether the settings end the wait for a cluster that is out of reach.
func (p *pass) givenUp(t *target) bool {
	if p.unreachable == nil || p.stopping() != nil || !t.State.Reversible() || t.machine == nil {
		return false
	}
	s, began := t.settings, t.Since(v1.StateDraining)
	// Time spent waiting for a turn is not time spent draining.
	if i := slices.IndexFunc(t.Blockers, func(b v1.Blocker) bool { return b.Cause == v1.CauseUnreachable }); began.IsZero() && i >= 0 {
		began = t.Blockers[i].Since.Add(time.Second) // which is rounded down
	}
	return !s.Drain || s.Timeout > 0 && s.OnTimeout == v1.OnTimeoutProceed && !began.IsZero() && p.due(began.Add(s.Timeout))
}
