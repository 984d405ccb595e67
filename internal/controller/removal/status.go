package removal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

const (
	longestMessage     = 1024
	blockersPerMachine = 10
	blockersPerRemoval = 100
	messagesPerRemoval = 200
	// reportEvery paces writes that only count pods, which would otherwise come with every pod.
	reportEvery = 200 * time.Millisecond
	// announceAfter keeps the short waits of a healthy drain out of the Events.
	announceAfter = 3 * time.Second
)

// save writes the status, unless someone has changed the removal since this pass read it.
func (p *pass) save(ctx context.Context) error {
	if p.unsaved {
		return errors.New("an earlier write of the status failed")
	}
	p.Status.ObservedGeneration = p.Generation
	for i := range p.Status.Conditions {
		p.Status.Conditions[i].ObservedGeneration = p.Generation
	}
	if len(p.targets) > 0 {
		p.Status.Progress = fmt.Sprintf("%d/%d", len(p.in(v1.StateDeleted, v1.StateDrained)), len(p.targets))
	}
	p.Status.Forbidden = p.Status.Forbidden && !p.Status.Phase.Finished()
	plan.FitRecord(p.NodeRemoval)
	if !equality.Semantic.DeepEqual(&p.saved.Status, &p.Status) {
		next := p.DeepCopy()
		if err := p.live.Status().Update(ctx, next); err != nil {
			p.unsaved = true
			return fmt.Errorf("recording the status: %w", err)
		}
		p.wrote(next)
		p.memory.savedAt = p.clock.Now()
	}
	p.flushEvents(ctx)
	return nil
}

func (p *pass) wrote(next *v1.NodeRemoval) {
	p.saved = next
	next.ObjectMeta.DeepCopyInto(&p.ObjectMeta)
	p.remember(next)
}

// report says what each machine waits for.
func (p *pass) report(ctx context.Context, failure error) error {
	if p.Status.Phase.Finished() {
		return nil
	}
	if errors.Is(failure, errConnecting) {
		failure = nil
	}
	if p.Status.Phase != v1.PhaseRunning {
		if failure != nil {
			_ = p.pend("retrying after an error: " + text.Clip(failure.Error(), 500))
			p.Status.Forbidden = fleet.LacksPermission(failure)
		}
		return p.save(ctx)
	}

	p.match()
	room, messages := blockersPerRemoval, 0
	var first *target
	for _, t := range p.withBlockers(failure) {
		t.blockers = t.blockers[:min(len(t.blockers), blockersPerMachine, room)]
		room -= len(t.blockers)
		p.date(t)
		if t.message != "" {
			if messages++; messages > messagesPerRemoval {
				t.message = ""
			}
		}
		t.Message, t.Blockers = text.Clip(t.message, 200), t.blockers
		if first == nil && len(t.Blockers) > 0 {
			first = t
		}
	}
	p.Status.Message = p.summary(failure)
	p.Status.Forbidden = first != nil && first.Blockers[0].Forbidden
	if first != nil {
		p.Status.Message = describe(first, first.Blockers[0])
		p.setCondition(v1.ConditionBlocked, metav1.ConditionTrue, string(first.Blockers[0].Cause), p.Status.Message)
	} else {
		p.setCondition(v1.ConditionBlocked, metav1.ConditionFalse, "NotBlocked", "")
	}

	plan.FitRecord(p.NodeRemoval)
	changed := !equality.Semantic.DeepEqual(&p.saved.Status, &p.Status)
	// After a failure, the next pass may hang on the same request before it can say anything.
	if changed && failure == nil && len(p.memory.setbacks) == 0 && milestones(&p.saved.Status) == milestones(&p.Status) && !p.due(p.memory.savedAt.Add(reportEvery)) {
		p.flushEvents(ctx)
		return nil
	}
	return p.save(ctx)
}

// withBlockers returns the targets to report on, with the blockers that no step gives them: a failure, and a wait that has lasted too long.
func (p *pass) withBlockers(failure error) []*target {
	all := p.targets
	if len(all) == 0 {
		p.memory.poolOnly.Name = p.Spec.Pool.Name
		all = []*target{{MachineStatus: &p.memory.poolOnly}}
	}
	// A commit may outlast its machines, and holds the pool meanwhile.
	waiting := p.where(func(t *target) bool {
		return t.State.InFlight() || inCommit(&p.Status, t.UID) || t.message != "" || len(t.blockers) > 0
	})
	if len(waiting) == 0 {
		// What is left is the clean-up, or the pool's deletion. The first machine speaks for that.
		if waiting = all[:1]; p.unreachable != nil && !p.dissolving() {
			waiting[0].wait(p.unreachableWait())
		}
	}
	if failure != nil {
		for _, t := range waiting {
			others := t.blockers
			t.blockers = nil
			t.wait(p.failureWait(failure))
			t.blockers = append(t.blockers, others...)
		}
	}
	// Those that wait in line behind a blocker would only bury it.
	if !slices.ContainsFunc(waiting, func(t *target) bool { return len(t.blockers) > 0 }) {
		summary := p.summary(nil)
		for _, t := range waiting {
			if t.State.InFlight() {
				summary = strings.ToLower(string(t.State))
			}
			p.escalate(t, summary)
		}
	}
	return all
}

// date keeps each blocker's time for as long as it holds the same pods.
func (p *pass) date(t *target) {
	for i := range t.blockers {
		b := &t.blockers[i]
		b.Since = metav1.NewTime(p.now.Truncate(time.Second))
		if at := slices.IndexFunc(t.Blockers, func(old v1.Blocker) bool {
			return old.Cause == b.Cause && old.Object == b.Object && slices.Equal(old.Pods, b.Pods)
		}); at >= 0 {
			b.Since = t.Blockers[at].Since
		}
		if p.due(b.Since.Add(announceAfter)) {
			p.noteOnce(fmt.Sprint(t.UID, b.Cause, b.Object), corev1.EventTypeWarning, "Blocked", describe(t, *b)+". To get past it: "+b.Remedy)
		}
	}
}

func describe(t *target, b v1.Blocker) string {
	if len(b.Pods) == 0 {
		return t.label() + ": " + b.Message
	}
	return fmt.Sprintf("%s: %s: %s", t.label(), strings.Join(b.Pods, ", "), b.Message)
}

func (p *pass) summary(failure error) string {
	at := slices.IndexFunc(p.targets, func(t *target) bool { return t.State.InFlight() || t.Message != "" })
	switch {
	case at >= 0 && p.targets[at].Message != "":
		return p.targets[at].label() + ": " + p.targets[at].Message
	case at >= 0 && p.targets[at].State == v1.StateDraining:
		return fmt.Sprintf("%s: draining, %s left", p.targets[at].label(), text.Count(p.targets[at].PodsLeft, "pod"))
	case at >= 0:
		return p.targets[at].label() + ": " + strings.ToLower(string(p.targets[at].State))
	case failure != nil:
		return "retrying after an error: " + text.Clip(failure.Error(), 500)
	case p.unreachable != nil:
		return p.outOfReach()
	case p.poolRemains():
		return "waiting for pool " + p.Spec.Pool.Name + " to be deleted"
	}
	return "finishing"
}

func (p *pass) setCondition(kind string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&p.Status.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: reason, Message: text.Clip(message, longestMessage), ObservedGeneration: p.Generation,
	})
}
