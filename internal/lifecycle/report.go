package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/gate"
	"github.com/nodeshed/nodeshed/internal/text"
)

const (
	longestMessage     = 1024
	blockersPerMachine = 10
	blockersPerRemoval = 100
	messagesPerRemoval = 200
	// announceAfter keeps the short waits of a healthy drain out of the Events.
	announceAfter = 3 * time.Second
)

// summarize fills in the fields that follow from the rest of the status.
func (d *decider) summarize() {
	if d.status.Phase == "" {
		return // it has not been answered
	}
	d.status.ObservedGeneration = d.Removal.Generation
	for i := range d.status.Conditions {
		d.status.Conditions[i].ObservedGeneration = d.Removal.Generation
	}
	d.status.Forbidden = d.status.Forbidden && !d.status.Phase.Finished()
	if len(d.targets) > 0 {
		d.status.Progress = fmt.Sprintf("%d/%d", len(d.in(v1.StateDeleted, v1.StateDrained)), len(d.targets))
	}
}

// Milestones sums up the part of a status that other removals depend on.
func Milestones(s *v1.NodeRemovalStatus) string {
	var b strings.Builder
	if s.Phase != v1.PhasePending {
		b.WriteString(string(s.Phase))
	}
	for i := range s.Machines {
		b.WriteString(string(s.Machines[i].State) + s.Machines[i].Replacement)
	}
	for _, pool := range s.Pools {
		fmt.Fprint(&b, pool.Commit)
	}
	return b.String()
}

// report says what each machine waits for. It says nothing after a conflict, since the reconcile is repeated at once.
func (d *decider) report() {
	failure := d.err
	if d.status.Phase.Finished() || apierrors.IsConflict(failure) {
		return
	}
	// After a failure, the next reconcile may hang on the same request before it can say anything.
	d.mustSave = failure != nil || len(d.Memory.setbacks) > 0 || d.status.Phase != v1.PhaseRunning
	if d.status.Phase != v1.PhaseRunning {
		if failure != nil {
			d.setPending("retrying after an error: " + text.Clip(failure.Error(), 500))
			d.status.Forbidden = fleet.LacksPermission(failure)
		}
		return
	}

	room, messages := blockersPerRemoval, 0
	var first *target
	for _, t := range d.withBlockers(failure) {
		t.blockers = t.blockers[:min(len(t.blockers), blockersPerMachine, room)]
		room -= len(t.blockers)
		d.date(t)
		if t.message != "" {
			messages++
		}
		if messages > messagesPerRemoval {
			t.message = ""
		}
		t.Message, t.Blockers, t.Deadline = text.Clip(t.message, 200), t.blockers, d.deadline(t)
		if first == nil && len(t.Blockers) > 0 {
			first = t
		}
	}
	d.status.Message = d.summary(failure)
	d.status.Forbidden = first != nil && first.Blockers[0].Forbidden
	if first != nil {
		d.status.Message = describe(first, first.Blockers[0])
		d.setCondition(v1.ConditionBlocked, metav1.ConditionTrue, string(first.Blockers[0].Cause), d.status.Message)
	} else {
		d.setCondition(v1.ConditionBlocked, metav1.ConditionFalse, "NotBlocked", "")
	}
}

// withBlockers returns the targets to report on, with the blockers that no step gives them: a failure, and a wait that has lasted too long.
func (d *decider) withBlockers(failure error) []*target {
	all := d.targets
	if len(all) == 0 {
		d.Memory.poolOnly.Name = d.spec.Pool.Name
		all = []*target{{Candidate: gate.Candidate{MachineStatus: &d.Memory.poolOnly}}}
	}
	// A commit may outlast its machines, and holds the pool meanwhile.
	waiting := d.where(func(t *target) bool {
		return t.State.InFlight() || gate.InCommit(d.status, t.UID) || t.message != "" || len(t.blockers) > 0
	})
	if len(waiting) == 0 {
		// What is left is the clean-up, or the pool's deletion. The first machine speaks for that.
		waiting = all[:1]
		if d.Unreachable != nil && !d.clusterGoing() {
			waiting[0].wait(d.unreachableWait())
		}
	}
	if failure != nil {
		for _, t := range waiting {
			others := t.blockers
			t.blockers = nil
			t.wait(d.failureWait(failure))
			t.blockers = append(t.blockers, others...)
		}
	}
	// Those that wait in line behind a blocker would only bury it.
	if !slices.ContainsFunc(waiting, func(t *target) bool { return len(t.blockers) > 0 }) {
		summary := d.summary(nil)
		for _, t := range waiting {
			if t.State.InFlight() {
				summary = strings.ToLower(string(t.State))
			}
			d.escalate(t, summary)
		}
	}
	return all
}

// deadline returns the timeout that is running for a machine, if one is.
func (d *decider) deadline(t *target) *v1.Deadline {
	after, then := t.settings.Timeout, t.settings.OnTimeout
	if t.State == v1.StateDetaching {
		after, then = t.settings.VolumeTimeout, v1.OnTimeoutProceed
	}
	at := t.Since(t.State).Add(after)
	neverCancels := then == v1.OnTimeoutCancel && d.spec.Action == v1.ActionAdopt
	if (t.State != v1.StateDraining && t.State != v1.StateDetaching) || after == 0 || neverCancels || !d.Now.Before(at) || d.stopping() != nil {
		return nil
	}
	return &v1.Deadline{Time: metav1.NewTime(at.Truncate(time.Second)), Then: string(then)}
}

// date keeps each blocker's time for as long as it holds the same pods.
func (d *decider) date(t *target) {
	for i := range t.blockers {
		b := &t.blockers[i]
		b.Since = metav1.NewTime(d.Now.Truncate(time.Second))
		if at := slices.IndexFunc(t.Blockers, func(old v1.Blocker) bool {
			return old.Cause == b.Cause && old.Object == b.Object && slices.Equal(old.Pods, b.Pods)
		}); at >= 0 {
			b.Since = t.Blockers[at].Since
		}
		if d.due(b.Since.Add(announceAfter)) {
			d.events = append(d.events, Event{ID: "Blocked" + fmt.Sprint(t.UID, b.Cause, b.Object),
				Type: corev1.EventTypeWarning, Reason: "Blocked", Message: describe(t, *b) + ". To get past it: " + b.Remedy})
		}
	}
}

func describe(t *target, b v1.Blocker) string {
	if len(b.Pods) == 0 {
		return t.name() + ": " + b.Message
	}
	return fmt.Sprintf("%s: %s: %s", t.name(), strings.Join(b.Pods, ", "), b.Message)
}

func (d *decider) summary(failure error) string {
	at := slices.IndexFunc(d.targets, func(t *target) bool { return t.State.InFlight() || t.Message != "" })
	switch {
	case at >= 0 && d.targets[at].Message != "":
		return d.targets[at].name() + ": " + d.targets[at].Message
	case at >= 0 && d.targets[at].State == v1.StateDraining:
		return fmt.Sprintf("%s: draining, %s left", d.targets[at].name(), text.Count(d.targets[at].PodsLeft, "pod"))
	case at >= 0:
		return d.targets[at].name() + ": " + strings.ToLower(string(d.targets[at].State))
	case failure != nil:
		return "retrying after an error: " + text.Clip(failure.Error(), 500)
	case d.Unreachable != nil:
		return d.outOfReach()
	case d.poolRemains():
		return "waiting for pool " + d.spec.Pool.Name + " to be deleted"
	}
	return "finishing"
}
