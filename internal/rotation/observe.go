package rotation

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// The reasons for which a rotation stops or ends.
const (
	reasonDone        = "Done"
	reasonDryRun      = "DryRun"
	reasonRefused     = "Refused"
	reasonCancelled   = "Cancelled"
	reasonClusterGone = "ClusterGone"
)

// observe notices what others have done since the last decision.
func (d *decider) observe() Action {
	if d.Unreachable != nil && !d.clusterGoing() {
		d.wait(fleet.Wait{Cause: v1.CauseUnreachable, Object: d.spec.Cluster, For: d.outOfReach(), Forbidden: fleet.LacksPermission(d.Unreachable),
			Remedies: v1.Remedies{fleet.Manually("fix the connection or " + d.Cluster.Access.String() + "; it goes on by itself")}})
	}
	switch halt := d.status.Halt; {
	case d.stopping() == nil && d.clusterGoing():
		return d.stop(reasonClusterGone, "cluster "+d.spec.Cluster+" was deleted, or has moved to another management cluster")
	case d.stopping() == nil && d.cancelled():
		return d.stop(reasonCancelled, "cancelled")
	case halt != nil && d.clusterGoing(), halt != nil && d.Rotation.Generation > halt.Generation && (!d.spec.Paused || d.stopping() != nil):
		// Any edit is a reason to try again, but only a resume accepts a harm.
		if d.spec.Resumes > halt.Resumes {
			d.status.Foreseen = append(d.status.Foreseen, halt.Unforeseen...)
		}
		d.status.Halt = nil
		return Continue{}
	}

	gone := filter(d.in(v1.RotationQueued, v1.RotationWaiting), func(m *v1.RotatedMachine) bool { return d.living(m.UID) == nil })
	if len(gone) == 0 || d.clusterGoing() {
		return nil
	}
	if action, fresh := d.refresh(); !fresh {
		return action
	}
	for _, m := range gone {
		m.State = v1.RotationGone
	}
	d.event(corev1.EventTypeNormal, string(v1.RotationGone), "someone else has deleted "+names(gone))
	return Continue{}
}

func (d *decider) cancelled() bool { return d.spec.Cancel || d.Rotation.DeletionTimestamp != nil }

// stop records that the rotation is to be undone.
func (d *decider) stop(reason, message string) Action {
	d.setCondition(v1.ConditionStopping, true, reason, message)
	d.event(corev1.EventTypeWarning, "Stopping", message)
	d.status.Halt = nil
	d.requeue()
	return Continue{}
}

func (d *decider) stopping() *metav1.Condition {
	return meta.FindStatusCondition(d.status.Conditions, v1.ConditionStopping)
}

// halt stops the rotation until its spec changes. The first cause stands.
func (d *decider) halt(w fleet.Wait, unforeseen ...string) Action {
	if d.status.Halt == nil {
		w.For = text.Clip(w.For, longestMessage)
		d.status.Halt = &v1.Halt{Generation: d.Rotation.Generation, Resumes: d.spec.Resumes, Blocker: w.Blocker(), Unforeseen: unforeseen}
		d.status.Halt.Blocker.Since = metav1.NewTime(d.Now).Rfc3339Copy()
		d.event(corev1.EventTypeWarning, "Halted", w.For)
	}
	d.requeue()
	return Continue{}
}

func (d *decider) byResuming(purpose string) v1.Remedy {
	return v1.Remedy{Kind: v1.RemedyResume, Text: purpose + d.command("resume")}
}

// requeue gives up a batch whose removals have not begun. Its new machines stay, for the next batch or for takeBack.
func (d *decider) requeue() {
	for _, m := range d.in(v1.RotationWaiting) {
		m.State, m.Batch, m.DeletedFirst = v1.RotationQueued, 0, false
	}
}
