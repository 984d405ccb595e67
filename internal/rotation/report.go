package rotation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

const (
	mostBlockers = 20
	// defaultPatience is how long a routine wait may show no progress before it is a blocker.
	defaultPatience = 15 * time.Minute
	never           = 100 * 365 * 24 * time.Hour
)

// summarize fills in the fields that follow from the rest of the status.
func (d *decider) summarize() {
	if d.status.Phase == "" {
		return // it has not been answered
	}
	d.status.ObservedGeneration = d.Rotation.Generation
	for i := range d.status.Conditions {
		d.status.Conditions[i].ObservedGeneration = d.Rotation.Generation
	}
	if all := len(d.status.Machines); all > 0 {
		d.status.Progress = fmt.Sprintf("%d/%d", len(d.in(v1.RotationReplaced, v1.RotationGone)), all)
	}
}

// report says what the rotation waits for. It says nothing after a conflict, since the reconcile is repeated at once.
func (d *decider) report() {
	switch {
	case d.status.Phase.Finished(), apierrors.IsConflict(d.err):
		return
	case d.status.Phase != v1.PhaseRunning && d.err != nil:
		d.status.Phase, d.status.Message = v1.PhasePending, "retrying after an error: "+text.Clip(d.err.Error(), 500)
		return
	case d.status.Phase != v1.PhaseRunning:
		return
	case d.err != nil:
		d.wait(fleet.Wait{Cause: v1.CauseError, For: text.Clip(d.err.Error(), 500), Forbidden: fleet.LacksPermission(d.err), Remedies: v1.Remedies{fleet.ByWaiting("it is tried again")}})
	}
	if halt := d.status.Halt; halt != nil {
		d.blockers = slices.Insert(d.blockers, 0, halt.Blocker)
	}
	paused := d.spec.Paused && d.stopping() == nil && len(d.in(v1.RotationWaiting, v1.RotationRemoving)) == 0
	if paused {
		d.routine = fleet.Wait{For: "paused; " + d.command("resume") + " goes on", Patience: never}
	}
	d.setCondition(v1.ConditionPaused, paused, map[bool]string{true: "Paused", false: "NotPaused"}[paused], "")

	message := text.Clip(cmp.Or(d.routine.For, "connecting to cluster "+d.spec.Cluster), 500)
	// A stall's blocker repeats the wait, which keeps its start.
	stalled := fmt.Sprintf("no progress for %s: %s", text.Duration(cmp.Or(d.routine.Patience, defaultPatience)), message)
	if d.status.Since == nil || (len(d.blockers) == 0 && d.status.Message != message && d.status.Message != stalled) {
		d.status.Since = new(metav1.NewTime(d.Now).Rfc3339Copy())
	}
	if len(d.blockers) == 0 && d.due(d.status.Since.Add(cmp.Or(d.routine.Patience, defaultPatience))) {
		d.wait(fleet.Wait{Cause: v1.CauseStalled, For: stalled,
			Remedies: v1.Remedies{fleet.Manually("look at what it waits for; nodeshed doctor may tell why that is stuck"), d.byCancelling("")}})
	}
	d.status.NextWindow = nil
	if d.routine.Until.After(d.Now.Add(time.Second)) {
		d.status.NextWindow = new(metav1.NewTime(d.routine.Until))
	}

	d.dateBlockers()
	if len(d.status.Blockers) == 0 {
		d.status.Message = message
		d.setCondition(v1.ConditionBlocked, false, "NotBlocked", "")
		return
	}
	first := d.status.Blockers[0]
	d.status.Message = first.Message
	d.setCondition(v1.ConditionBlocked, true, string(first.Cause), first.Message)
}

// dateBlockers keeps each blocker's time for as long as it lasts. Those of a removal and of a halt have theirs, and their Events.
func (d *decider) dateBlockers() {
	d.blockers = d.blockers[:min(len(d.blockers), mostBlockers)]
	for i := range d.blockers {
		b := &d.blockers[i]
		at := slices.IndexFunc(d.status.Blockers, func(old v1.Blocker) bool { return old.Cause == b.Cause && old.Object == b.Object })
		switch {
		case !b.Since.IsZero():
		case at >= 0:
			b.Since = d.status.Blockers[at].Since
		default:
			b.Since = metav1.NewTime(d.Now).Rfc3339Copy()
			d.event(corev1.EventTypeWarning, "Blocked", b.Message+". To get past it: "+b.Remedy)
		}
	}
	d.status.Blockers = d.blockers
}
