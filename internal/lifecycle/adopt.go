package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/gate"
)

// observeAdopted stops draining a machine that our hook no longer holds.
func (d *decider) observeAdopted() Action {
	unhooked := d.where(func(t *target) bool { return t.reversible() && (t.Machine == nil || !t.Machine.PolicyAnnotations.Hook) })
	if len(unhooked) == 0 {
		return nil
	}
	if action, fresh := d.refresh(); !fresh {
		return action
	}
	return d.move(v1.StateDeleting, unhooked...)
}

// handBack lets the platform go on with the deletion of each adopted machine that is drained.
func (d *decider) handBack() Action {
	if result := d.Results.HandBack; result != nil {
		if d.failed(result.Err) {
			return nil
		}
		if handedBack := result.covered(d.where((*target).reversible)); len(handedBack) > 0 {
			return d.move(v1.StateDeleting, handedBack...)
		}
	}
	var ready []*target
	for _, t := range d.where(func(t *target) bool { return d.ready(t) || d.givenUp(t) }) {
		if wait := gate.MayDelete(d.view(), t.Candidate); !wait.Waiting() {
			ready = append(ready, t)
		} else if !d.needsAdmission(t) { // admit has said so for those
			t.wait(wait)
		}
	}
	switch {
	case len(ready) == 0, d.Results.HandBack != nil:
		return nil
	case d.Workload == nil:
		d.event(corev1.EventTypeWarning, "BudgetOverridden", names(ready)+": the cluster is out of reach, so the machine goes with whatever pods it has, as the drain settings ask")
		for _, t := range ready {
			d.recordLoss(v1.Loss{Kind: v1.LossPodTakenDown, Name: "whatever ran there", Node: t.Node, Detail: "the cluster was out of reach"})
		}
		return HandBack{Machines: refs(ready)}
	case d.Results.ListPods == nil:
		// Before the lock, since the cluster may be slow to answer.
		return ListPods{Machines: refs(ready)}
	}
	overrides, empty := d.verifyEmpty(ready, d.Results.ListPods)
	switch {
	case !empty, d.disruptedSinceInspection():
		return nil
	case !d.Locked:
		return Lock{}
	}
	for _, t := range ready {
		d.recordDeletion(t, d.Results.ListPods.Nodes[t.UID].Pods)
	}
	return HandBack{Machines: refs(ready), Overrides: overrides}
}

// givenUp reports whether the settings end the wait for a cluster that is out of reach.
func (d *decider) givenUp(t *target) bool {
	if d.Unreachable == nil || d.stopping() != nil || !t.reversible() || t.Machine == nil {
		return false
	}
	if !t.settings.Drain {
		return true
	}
	began := t.Since(v1.StateDraining)
	// Time spent waiting for admission is not time spent draining.
	if i := slices.IndexFunc(t.Blockers, func(b v1.Blocker) bool { return b.Cause == v1.CauseUnreachable }); began.IsZero() && i >= 0 {
		began = t.Blockers[i].Since.Add(time.Second) // which is rounded down
	}
	return t.settings.Timeout > 0 && t.settings.OnTimeout == v1.OnTimeoutProceed && !began.IsZero() && d.due(began.Add(t.settings.Timeout))
}
