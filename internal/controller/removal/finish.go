package removal

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/text"
)

// finish ends the removal once nothing of it is under way.
func (p *pass) finish(ctx context.Context) error {
	stop := p.stopping()
	complete := len(p.in(v1.StateDeleted, v1.StateDrained)) == len(p.targets) && len(p.where(p.unreplaced)) == 0 && !p.poolRemains()
	// A cancel that has given nothing back came too late. Only deleting the record then ends the wait for a replacement.
	tooLate := stop != nil && stop.Reason == reasonCancelled && p.DeletionTimestamp == nil && len(p.in(v1.StateActive)) == 0 && len(p.where(p.unreplaced)) > 0
	if len(p.where(func(t *target) bool { return t.State.InFlight() })) > 0 || (stop == nil && !complete) || tooLate ||
		slices.ContainsFunc(p.Status.Pools, func(pool v1.PoolStatus) bool { return pool.Commit != nil }) {
		return nil
	}
	if p.nodesRemain() {
		if p.conn == nil {
			return nil
		}
		if err := drain.EndSurges(ctx, p.conn.Client, p.world, p.owner()); err != nil {
			return err
		}
		if err := p.restore(ctx, p.in(v1.StateDrained), func(*target) bool { return true }); err != nil {
			return err
		}
	}
	warnings, judged, err := p.judgePools(ctx)
	if !judged {
		return err
	}

	p.recordEvicted()
	outcome := p.outcome()
	for _, warning := range warnings {
		outcome += "; WARNING: " + warning
	}
	for i := range p.Status.Pools {
		p.Status.Pools[i].Siblings = nil
	}

	switch {
	case stop == nil, stop.Reason == reasonCancelled && complete:
		return p.end(ctx, v1.PhaseSucceeded, reasonDone, outcome)
	case stop.Reason == reasonCancelled, stop.Reason == reasonDrainTimeout, stop.Reason == reasonMoved:
		return p.end(ctx, v1.PhaseCancelled, stop.Reason, stop.Message+"; "+outcome)
	case stop.Reason == reasonRefused:
		return p.end(ctx, v1.PhaseRefused, stop.Reason, stop.Message+"; "+outcome)
	}
	return p.end(ctx, v1.PhaseFailed, stop.Reason, stop.Message+"; "+outcome)
}

func (p *pass) outcome() string {
	var parts []string
	if deleted := p.in(v1.StateDeleted); len(deleted) > 0 {
		verb := "deleted "
		if p.Spec.Action == v1.ActionReplace && len(p.where(p.unreplaced)) == 0 {
			verb = "replaced "
		}
		parts = append(parts, verb+labels(deleted))
	}
	if missing := p.where(func(t *target) bool { return t.NodeMissing && t.State != v1.StateActive }); len(missing) > 0 {
		parts = append(parts, nodesMissing(missing))
	}
	if unreplaced := p.where(p.unreplaced); len(unreplaced) > 0 {
		parts = append(parts, "did not wait for the replacement of "+labels(unreplaced))
	}
	if drained := p.in(v1.StateDrained); len(drained) > 0 {
		parts = append(parts, "drained "+labels(drained)+", still cordoned")
	}
	if p.Spec.Pool != nil && !p.poolRemains() {
		parts = append(parts, "deleted pool "+p.Spec.Pool.Name)
	}
	if active := p.in(v1.StateActive); len(active) > 0 {
		parts = append(parts, "undid its changes to "+labels(active))
		if p.Status.Evicted.Count > 0 {
			parts = append(parts, stayEvicted(p.Status.Evicted))
		}
	}
	return strings.Join(parts, "; ")
}

func stayEvicted(e v1.EvictedPods) string {
	names := strings.Join(e.Pods, ", ")
	if more := int(e.Count) - len(e.Pods); more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return "what was evicted stays evicted: " + names
}

func (p *pass) end(ctx context.Context, phase v1.Phase, reason, message string) error {
	p.Status.Phase, p.Status.Message, p.Status.FinishedAt = phase, text.Clip(message, longestMessage), new(metav1.NewTime(p.clock.Now()))
	succeeded, kind := metav1.ConditionFalse, corev1.EventTypeWarning
	if phase == v1.PhaseSucceeded {
		succeeded, kind = metav1.ConditionTrue, corev1.EventTypeNormal
	}
	p.setCondition(v1.ConditionFinished, metav1.ConditionTrue, reason, message)
	p.setCondition(v1.ConditionSucceeded, succeeded, reason, message)
	p.setCondition(v1.ConditionBlocked, metav1.ConditionFalse, "Finished", "")
	if stop := p.stopping(); stop != nil {
		p.setCondition(v1.ConditionStopping, metav1.ConditionFalse, stop.Reason, stop.Message)
	}
	for _, t := range p.targets {
		t.Message, t.Blockers = "", nil
	}
	p.note(kind, string(phase), message)
	return p.save(ctx)
}
