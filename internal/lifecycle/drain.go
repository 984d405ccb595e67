package lifecycle

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// drain moves the pods. It also runs while volumes detach, in case a pod has landed since.
func (d *decider) drain() Action {
	d.recordEvicted()
	if d.Workload == nil {
		return d.cancelOverdue(d.in(v1.StateDraining))
	}
	targets := d.drainable(v1.StateDraining, v1.StateDetaching)
	if len(targets) == 0 {
		return d.endSpentSurges()
	}
	inspection := d.Results.InspectDrain
	if inspection == nil {
		return d.inspect(targets)
	}
	d.wake(inspection.WakeAt)

	targets = filter(targets, func(t *target) bool { return inspection.Targets[t.UID] != nil })
	var overrides []Override
	for _, t := range targets {
		found := inspection.Targets[t.UID]
		t.showDrain(found)
		if len(found.Overriding) > 0 {
			overrides = append(overrides, Override{What: t.name() + ": deleting", Pods: found.Overriding})
		}
	}
	if action := d.cancelOverdue(filter(targets, func(t *target) bool { return !d.drained(t) })); action != nil {
		return action
	}
	switch result := d.Results.Evict; {
	case result == nil && inspection.Acts:
		for _, t := range targets {
			d.recordEvictions(t, inspection.Targets[t.UID])
		}
		return Evict{Overrides: overrides}
	case result != nil && d.failed(result.Err):
		return nil
	}
	for _, s := range inspection.Surges {
		d.event(corev1.EventTypeNormal, "Surged", fmt.Sprintf("added %s to Deployment %s", text.Count(s.By, "replica"), workload.Key(s.Deployment)))
	}
	if action := d.endSpentSurges(); action != nil {
		return action
	}
	return d.move(v1.StateDetaching, filter(targets, func(t *target) bool { return t.State == v1.StateDraining && d.drained(t) })...)
}

func (d *decider) inspect(targets []*target) InspectDrain {
	action := InspectDrain{Order: uids(targets), Targets: map[types.UID]drain.Target{}, Pass: drain.Pass{
		Workload: d.Workload, Removal: d.owner(), Leaving: leavingNodes(d.view().Running()...),
		PlannedDown: plan.ShownDown(d.status.Plan), UnaccountedDisruptions: d.unaccountedDisruptions(), Now: d.Now, Edit: d.editCommand,
		// That setting holds for every machine, so it is offered only when there is one left to drain.
		MayAbandon: d.spec.Action != v1.ActionDrain && len(d.in(v1.StateRemoving, v1.StateCordoned, v1.StateDraining)) <= 1,
	}}
	for _, t := range targets {
		deletePods := d.timedOut(t, v1.OnTimeoutDeletePods)
		action.Targets[t.UID] = drain.Target{
			Node: d.verdictNode(t, t.NodeObject), Settings: t.settings, Since: t.Since(v1.StateDraining), KeepUp: d.refusesDowntime(t),
			Cancels: t.settings.Timeout > 0 && t.settings.OnTimeout == v1.OnTimeoutCancel && d.spec.Action != v1.ActionAdopt,
			Force:   t.settings.DisableEviction || deletePods, Overdue: deletePods, Abandoned: d.timedOut(t, v1.OnTimeoutProceed),
		}
	}
	action.Pass.WakeAt = d.wakeAt // the timeouts' deadlines must outlast this decision
	return action
}

func (t *target) showDrain(found *drain.Target) {
	t.PodsLeft = int32(len(found.Left))
	t.PodsTotal = max(t.PodsTotal, t.PodsLeft)
	t.message, t.blockers = found.Progress, append(t.blockers, found.Blockers...)
	if workload.Readiness(t.NodeObject) == corev1.ConditionUnknown {
		t.message = "the node is unreachable: budgets hold, but its pods are not waited for"
	}
}

// drained reports whether this reconcile has found no pod on a target that it must wait for.
func (d *decider) drained(t *target) bool {
	if d.Results.InspectDrain == nil {
		return false
	}
	found := d.Results.InspectDrain.Targets[t.UID]
	return found != nil && (len(found.Left) == 0 || found.Abandoned)
}

// leavingNodes returns the nodes that these removals are taking out of service. It goes by their
// statuses, which are saved before any eviction, so of two removals at least one sees the other's nodes.
func leavingNodes(removals ...*v1.NodeRemoval) sets.Set[string] {
	nodes := sets.New[string]()
	for _, r := range removals {
		for _, m := range r.Status.Machines {
			queued := takesTurns(&r.Spec) && m.State == v1.StateRemoving && !m.Admitted
			if m.State.InFlight() && !queued {
				nodes.Insert(m.Node)
			}
		}
	}
	return nodes
}

func (d *decider) refusesDowntime(t *target) bool {
	return d.spec.Action != v1.ActionAdopt && policy.Protects(d.spec, d.policyOf(t), v1.ProtectDowntime) && !slices.Contains(d.spec.Allow, v1.GuardDowntime)
}

// recordEvicted adds the pods that have left since the last decision to the status.
func (d *decider) recordEvicted() {
	const named = 5
	record := &d.status.Evicted
	record.Count = max(record.Count, d.EvictedBefore+int32(len(d.Evicted)))
	for _, pod := range d.Evicted[:min(len(d.Evicted), named)] {
		if len(record.Pods) < named && !slices.Contains(record.Pods, pod) {
			record.Pods = append(record.Pods, pod)
		}
	}
}

// timedOut reports whether a machine's drain has run out of time, with this as what follows.
// The deadline counts from the stored start, so neither a restart nor a slow answer moves it.
func (d *decider) timedOut(t *target, then v1.OnTimeout) bool {
	began := t.Since(v1.StateDraining)
	return t.settings.Timeout > 0 && t.settings.OnTimeout == then && !began.IsZero() && d.due(began.Add(t.settings.Timeout))
}

func (d *decider) cancelOverdue(undrained []*target) Action {
	i := slices.IndexFunc(undrained, func(t *target) bool { return t.settings.Drain && d.timedOut(t, v1.OnTimeoutCancel) })
	if i < 0 || d.spec.Action == v1.ActionAdopt {
		return nil
	}
	t := undrained[i]
	message := fmt.Sprintf("the drain of %s timed out after %s with %s left", t.name(), text.Duration(t.settings.Timeout), text.Count(t.PodsLeft, "pod"))
	if len(t.blockers) > 0 {
		message += ": " + t.blockers[0].Message
	} else if t.message != "" {
		message += ": " + t.message
	}
	return d.stop(reasonDrainTimeout, message)
}

func (d *decider) endSpentSurges() Action {
	// A surge must outlast any eviction that is still on its way, and undo fences those off first.
	if d.stopping() != nil && len(d.in(v1.StateDraining)) > 0 {
		return nil
	}
	if result := d.Results.EndSurges; result != nil {
		d.failed(result.Err)
		return nil
	}
	surging := filter(d.drainable(v1.StateDraining, v1.StateDetaching), func(t *target) bool { return t.settings.Surge })
	if spent := drain.SpentSurges(d.Workload, d.owner(), each(surging, func(t *target) string { return t.Node })); len(spent) > 0 {
		return EndSurges{Deployments: spent}
	}
	return nil
}
