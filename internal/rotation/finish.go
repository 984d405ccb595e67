package rotation

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/text"
)

// finish ends the rotation once nothing of it is under way, and nothing of it is left on a pool or a node.
func (d *decider) finish() Action {
	stop, kept := d.stopping(), d.in(v1.RotationQueued, v1.RotationWaiting, v1.RotationRemoving)
	grown := slices.ContainsFunc(d.status.Pools, func(pool v1.RotatedPool) bool { return pool.Surplus() > 0 || pool.Growth != pool.Grown })
	if len(d.status.Removals) > 0 || grown || (stop == nil && (len(kept) > 0 || d.status.Halt != nil || d.routine.Waiting() || len(d.blockers) > 0)) {
		return nil
	}
	if d.status.Batches > 0 {
		if action, done := d.unmark(d.marks()); !done {
			return action
		}
	}
	for i := range d.status.Pools {
		if record := &d.status.Pools[i]; d.Cluster != nil && record.Before != nil {
			if action, done := d.once(ReleaseGrowth{d.order(record)}); !done {
				return action
			}
		}
	}

	for _, m := range kept {
		m.State = v1.RotationKept
	}
	for i := range d.status.Pools {
		d.status.Pools[i].Before = nil
	}
	switch outcome := d.outcome(); {
	case stop == nil, stop.Reason == reasonCancelled && len(kept) == 0:
		return d.end(v1.PhaseSucceeded, reasonDone, outcome)
	case stop.Reason == reasonCancelled:
		return d.end(v1.PhaseCancelled, stop.Reason, stop.Message+"; "+outcome)
	default:
		return d.end(v1.PhaseFailed, stop.Reason, stop.Message+"; "+outcome)
	}
}

func (d *decider) outcome() string {
	var parts []string
	for _, part := range []struct {
		state v1.RotationState
		lead  string
	}{{v1.RotationReplaced, "replaced "}, {v1.RotationGone, "someone else deleted "}, {v1.RotationKept, "kept "}} {
		if machines := d.in(part.state); len(machines) > 0 {
			parts = append(parts, part.lead+names(machines))
		}
	}
	if kept := meta.FindStatusCondition(d.status.Conditions, v1.ConditionSizeKept); kept != nil {
		parts = append(parts, "WARNING: "+kept.Message)
	}
	return strings.Join(parts, "; ")
}

func (d *decider) end(phase v1.Phase, reason, message string) Action {
	audit.EditedEarly(&d.status.Trail, d.Rotation.Generation, audit.RotationTerms(d.spec), d.spec.Authors, d.Now)
	s := d.status
	s.Phase, s.Message, s.FinishedAt = phase, text.Clip(message, longestMessage), new(metav1.NewTime(d.Now))
	s.Blockers, s.Halt, s.NextWindow, s.Since, s.Foreseen = nil, nil, nil, nil, nil
	d.setCondition(v1.ConditionFinished, true, reason, message)
	d.setCondition(v1.ConditionSucceeded, phase == v1.PhaseSucceeded, reason, message)
	d.setCondition(v1.ConditionBlocked, false, "Finished", "")
	meta.RemoveStatusCondition(&s.Conditions, v1.ConditionPaused)
	if stop := d.stopping(); stop != nil {
		d.setCondition(v1.ConditionStopping, false, stop.Reason, stop.Message)
	}
	kind := corev1.EventTypeWarning
	if phase == v1.PhaseSucceeded {
		kind = corev1.EventTypeNormal
	}
	d.event(kind, string(phase), message)
	return Continue{}
}
