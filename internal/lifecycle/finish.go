package lifecycle

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/text"
)

// finish ends the removal once nothing of it is under way.
func (d *decider) finish() Action {
	stop, unreplaced := d.stopping(), d.some(d.unreplaced)
	complete := len(d.in(v1.StateDeleted, v1.StateDrained)) == len(d.targets) && !unreplaced && !d.poolRemains()
	committing := slices.ContainsFunc(d.status.Pools, func(pool v1.PoolStatus) bool { return pool.Commit != nil })
	// A cancel that has given nothing back came too late. Only deleting the record then ends the wait for a replacement.
	tooLate := stop != nil && stop.Reason == reasonCancelled && d.Removal.DeletionTimestamp == nil && len(d.in(v1.StateActive)) == 0 && unreplaced
	if d.some((*target).inFlight) || committing || tooLate || (stop == nil && !complete) {
		return nil
	}
	if action, begun := d.beginMaintenance(); !begun {
		return action
	}
	if action, restored := d.restore(); !restored {
		return action
	}
	if len(d.in(v1.StateDeleted)) > 0 && !d.clusterGoing() {
		if action, fresh := d.refresh(); !fresh {
			return action
		}
	}
	if action, gone := d.deletePolicies(); !gone {
		return action
	}
	warnings, judged := d.judgePools()
	if !judged {
		return nil
	}

	d.recordEvicted()
	outcome := d.outcome()
	if forced := d.forced(); forced != "" {
		outcome += "; FORCED: " + forced
	}
	for _, warning := range append(warnings, d.sizesForGit()...) {
		outcome += "; WARNING: " + warning
	}
	for i := range d.status.Pools {
		d.status.Pools[i].Siblings = nil
	}

	switch {
	case stop == nil, stop.Reason == reasonCancelled && complete:
		return d.end(v1.PhaseSucceeded, reasonDone, outcome)
	case stop.Reason == reasonCancelled, stop.Reason == reasonDrainTimeout, stop.Reason == reasonMoved:
		return d.end(v1.PhaseCancelled, stop.Reason, stop.Message+"; "+outcome)
	case stop.Reason == reasonRefused:
		return d.end(v1.PhaseRefused, stop.Reason, stop.Message+"; "+outcome)
	}
	return d.end(v1.PhaseFailed, stop.Reason, stop.Message+"; "+outcome)
}

// restore reports whether the workload cluster has nothing of ours left, other than the cordons of drained nodes.
func (d *decider) restore() (action Action, restored bool) {
	switch {
	case !d.nodesRemain():
		return nil, true
	case !d.Connected:
		return nil, false
	case d.Results.Restore != nil:
		return nil, !d.failed(d.Results.Restore.Err)
	}
	drained := filter(d.in(v1.StateDrained), func(t *target) bool { return t.Node != "" })
	return Restore{Nodes: each(drained, func(t *target) NodeRestore { return NodeRestore{Node: t.Node, KeepCordon: true} })}, false
}

func (d *decider) outcome() string {
	var parts []string
	if deleted := d.in(v1.StateDeleted); len(deleted) > 0 {
		verb := "deleted "
		if d.spec.Action == v1.ActionReplace && len(d.where(d.unreplaced)) == 0 {
			verb = "replaced "
		}
		parts = append(parts, verb+names(deleted))
	}
	if missing := d.where(func(t *target) bool { return t.NodeMissing && t.State != v1.StateActive }); len(missing) > 0 {
		parts = append(parts, nodesMissing(missing))
	}
	if unreplaced := d.where(d.unreplaced); len(unreplaced) > 0 {
		parts = append(parts, "did not wait for the replacement of "+names(unreplaced))
	}
	if drained := d.in(v1.StateDrained); len(drained) > 0 {
		parts = append(parts, "drained "+names(drained)+", still cordoned")
		if after := d.spec.UncordonAfter; after != nil {
			parts[len(parts)-1] += " for " + text.Duration(after.Duration)
		}
	}
	if d.spec.Pool != nil && !d.poolRemains() {
		parts = append(parts, "deleted pool "+d.spec.Pool.Name)
		if result := d.Results.DeletePolicies; result != nil && result.Err != nil {
			parts = append(parts, "its PoolPolicy stays, since the operator may not delete it")
		}
	}
	if active := d.in(v1.StateActive); len(active) > 0 {
		parts = append(parts, "undid its changes to "+names(active))
		if cordoned := filter(active, func(t *target) bool { return t.WasCordoned }); len(cordoned) > 0 {
			parts = append(parts, "the cordon that was on "+names(cordoned)+" before stays")
		}
		if d.status.Evicted.Count > 0 {
			parts = append(parts, stayEvicted(d.status.Evicted))
		}
	}
	return strings.Join(parts, "; ")
}

// sizesForGit is for whoever has suspended a sync to get past the guard count-owner.
func (d *decider) sizesForGit() (reminders []string) {
	if !slices.Contains(d.status.Waived, v1.GuardCountOwner) || d.clusterGoing() || d.Removal.Annotations[v1.AnnotationRotation] != "" {
		return nil
	}
	for _, lowered := range d.status.Pools {
		if pool := d.Cluster.Pool(lowered.Name); pool != nil && lowered.Subtracted > 0 {
			reminders = append(reminders, fmt.Sprintf("set %s to %d in Git before you resume its sync", pool.Count.Field, pool.Desired))
		}
	}
	return reminders
}

func stayEvicted(e v1.EvictedPods) string {
	names := strings.Join(e.Pods, ", ")
	if more := int(e.Count) - len(e.Pods); more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return "what was evicted stays evicted: " + names
}

func (d *decider) end(phase v1.Phase, reason, message string) Action {
	audit.EditedEarly(&d.status.Trail, d.Removal.Generation, audit.RemovalTerms(d.spec), d.spec.Authors, d.Now)
	d.status.Phase, d.status.Message, d.status.FinishedAt = phase, text.Clip(message, longestMessage), new(metav1.NewTime(d.Now))
	succeeded, kind := metav1.ConditionFalse, corev1.EventTypeWarning
	if phase == v1.PhaseSucceeded {
		succeeded, kind = metav1.ConditionTrue, corev1.EventTypeNormal
	}
	d.setCondition(v1.ConditionFinished, metav1.ConditionTrue, reason, message)
	d.setCondition(v1.ConditionSucceeded, succeeded, reason, message)
	d.setCondition(v1.ConditionBlocked, metav1.ConditionFalse, "Finished", "")
	if stop := d.stopping(); stop != nil {
		d.setCondition(v1.ConditionStopping, metav1.ConditionFalse, stop.Reason, stop.Message)
	}
	for _, t := range d.targets {
		t.Message, t.Blockers = "", nil
	}
	d.event(kind, string(phase), message)
	return d.save()
}
