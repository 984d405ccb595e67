package lifecycle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/gate"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// ready reports whether, by the caches, nothing is left to do on a machine before its deletion.
func (d *decider) ready(t *target) bool {
	if !t.reversible() || t.Machine == nil || d.stopping() != nil || d.Workload == nil {
		return false
	}
	replaced := d.spec.Action == v1.ActionReplace && t.NodeObject != nil
	if (replaced || d.scheduled(t)) && !gate.Admitted(t.MachineStatus) {
		return false
	}
	return !t.settings.Drain || t.NodeObject == nil || d.detached(t)
}

// markDrained ends the action Drain for the machines that are ready.
func (d *decider) markDrained() Action {
	ready := d.where(d.ready)
	if len(ready) == 0 {
		return nil
	}
	// The platform may have chosen it between the plan and the cordon.
	if i := slices.IndexFunc(ready, func(t *target) bool { return t.Machine.DisruptionReason != "" }); i >= 0 {
		return d.stop(reasonTaken, ready[i].Machine.DisruptionReason+", and will delete it")
	}
	if d.Results.ListPods == nil {
		return ListPods{Machines: refs(ready)}
	}
	if _, empty := d.verifyEmpty(ready, d.Results.ListPods); !empty {
		return nil
	}
	return d.move(v1.StateDrained, ready...)
}

// verifyEmpty reports whether the settings accept the pods that the API server has on the
// targets' nodes. If they do, it returns the pods that would go down past their budgets.
func (d *decider) verifyEmpty(targets []*target, reads *NodeReads) (overrides []Override, empty bool) {
	if d.failed(reads.Err) {
		return nil, false
	}
	for _, t := range targets {
		live, read := reads.Nodes[t.UID]
		if !read {
			d.wake(d.Now)
			return nil, false
		}
		t.NodeMissing = t.Node != "" && live.Node == nil && t.Machine.Joined() && t.Since(v1.StateDetaching).IsZero()
		left := d.podsLeft(t, live)
		abandoned := !t.settings.Drain || d.timedOut(t, v1.OnTimeoutProceed)
		if !abandoned && slices.ContainsFunc(left, func(pod verdict.Pod) bool { return pod.Handling != verdict.Returns || !d.detached(t) }) {
			return nil, false
		}
		if pods := filter(left, verdict.Pod.Guarded); d.forces(t) && len(pods) > 0 {
			overrides = append(overrides, Override{What: t.name() + ": taking down with the machine", Pods: pods})
		}
	}
	for _, t := range filter(targets, func(t *target) bool { return t.NodeMissing }) {
		d.event(corev1.EventTypeWarning, "NodeMissing", nodesMissing([]*target{t}))
	}
	return overrides, true
}

// forces reports whether a target's settings pass over budgets by now.
func (d *decider) forces(t *target) bool {
	return !t.settings.Drain || t.settings.DisableEviction || d.timedOut(t, v1.OnTimeoutProceed) || d.timedOut(t, v1.OnTimeoutDeletePods)
}

// podsLeft returns the pods on a target's node that are not meant to stay.
func (d *decider) podsLeft(t *target, live LiveNode) []verdict.Pod {
	if live.Node == nil || !workload.Belongs(live.Node, t.MachineRef) {
		return nil
	}
	return filter(d.verdictNode(t, live.Node).Judge(d.Workload, live.Pods), func(pod verdict.Pod) bool { return pod.Handling != verdict.Leave })
}

func nodesMissing(targets []*target) string {
	return "the Node of " + names(targets) + " was gone before it could be drained, so nodeshed could not see what still ran there"
}
