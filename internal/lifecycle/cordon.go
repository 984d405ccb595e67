package lifecycle

import (
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/gate"
	"github.com/nodeshed/nodeshed/internal/text"
)

// toCordon returns the targets in these states that are to be cordoned by now. All are at once, so that no pod
// moves from one to another. But none is while all wait for a window or a check, and those that take turns are one by one.
func (d *decider) toCordon(states ...v1.State) []*target {
	started := d.some(func(t *target) bool { return t.Admitted })
	return filter(d.drainable(states...), func(t *target) bool {
		queued := t.State == v1.StateRemoving && !t.Admitted && (takesTurns(d.spec) || (!started && d.scheduled(t)))
		return !queued && !t.deletedUncordoned()
	})
}

func (t *target) deletedUncordoned() bool {
	return t.State == v1.StateDeleting && t.Since(v1.StateCordoned).IsZero()
}

// registeredLate reports whether a Node has turned up for a machine that this removal deleted without one. No cancel
// brings that machine back. Once its VM is gone, a Node with its provider ID is a host that is in use again.
func (d *decider) registeredLate(t *target) bool {
	if !t.deletedUncordoned() || d.spec.Action == v1.ActionAdopt || d.stoppedByMove() || t.Machine == nil || t.NodeObject == nil {
		return false
	}
	return t.settings.Drain && !t.Machine.Destroyed && t.ProviderID != "" && t.NodeObject.Spec.ProviderID == t.ProviderID
}

// takesTurns reports whether a removal leaves each machine in service until it is admitted, as the others need its room.
func takesTurns(spec *v1.NodeRemovalSpec) bool {
	return spec.Action == v1.ActionReplace || spec.MaxUnavailable != nil
}

// cordon keeps the targets cordoned, and those that are admitted out of load balancers.
func (d *decider) cordon() Action {
	var open []NodeClosure
	targets := d.toCordon(v1.StateRemoving, v1.StateCordoned, v1.StateDraining, v1.StateDetaching, v1.StateDeleting, v1.StateDrained)
	for _, t := range append(targets, d.where(d.registeredLate)...) {
		if !d.closed(t) {
			open = append(open, NodeClosure{Machine: t.UID, Node: t.NodeObject, Closure: d.closure(t)})
		}
	}
	switch {
	case len(open) == 0:
		return d.move(v1.StateCordoned, d.toCordon(v1.StateRemoving)...)
	case d.Results.Cordon == nil:
		return Cordon{Nodes: open}
	}
	for _, node := range open {
		if d.failed(d.Results.Cordon[node.Machine].Err) {
			return nil
		}
	}
	// These were admitted after this reconcile's Cordon, so the next one closes them.
	d.wake(d.Now)
	return nil
}

func (d *decider) closure(t *target) drain.Closure {
	return drain.Closure{Removal: d.owner(), Exclude: gate.Admitted(t.MachineStatus) && t.settings.ExcludeFromLoadBalancers, Shield: t.Machine.Shield, Now: d.Now}
}

// closed also goes by this reconcile's Cordon, which the snapshot does not show.
func (d *decider) closed(t *target) bool {
	closure := d.closure(t)
	if result, sent := d.Results.Cordon[t.UID]; sent {
		return result.Err == nil && result.Excluded == closure.Exclude
	}
	return closure.AppliedTo(t.NodeObject)
}

// startDrain starts the drain of each machine that is admitted.
func (d *decider) startDrain() Action {
	if len(d.toCordon(v1.StateRemoving)) > 0 {
		return nil
	}
	var starting []*target
	for _, t := range d.drainable(v1.StateCordoned) {
		if !t.Admitted || !d.closed(t) {
			continue
		}
		if wait := d.awaitLoadBalancers(t); wait.Waiting() {
			t.wait(wait)
		} else {
			starting = append(starting, t)
		}
	}
	return d.move(v1.StateDraining, starting...)
}

func (d *decider) awaitLoadBalancers(t *target) fleet.Wait {
	delay, since := t.settings.LoadBalancerWait, t.Since(v1.StateCordoned)
	excludedAt, excluded := drain.ExcludedAt(t.NodeObject)
	if excludedAt.After(since) {
		since = excludedAt
	}
	// Until the cache shows the label, it lacks the label's time too.
	unseen := t.settings.ExcludeFromLoadBalancers && !excluded
	if delay > 0 && (unseen || !d.due(since.Add(delay))) {
		return fleet.Wait{For: "giving load balancers " + text.Duration(delay) + " to drop the node", Patience: delay + time.Minute}
	}
	return fleet.Wait{}
}
