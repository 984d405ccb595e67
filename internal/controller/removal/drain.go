package removal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// drain moves the pods. It also runs while volumes detach, in case a pod has landed since.
func (p *pass) drain(ctx context.Context) error {
	p.recordEvicted()
	if p.world == nil {
		return p.cancelOverdue(ctx, p.in(v1.StateDraining))
	}
	targets := p.working(v1.StateDraining, v1.StateDetaching)
	nodes := make([]*drain.Target, len(targets))
	for i, t := range targets {
		deletePods := p.timedOut(t, v1.OnTimeoutDeletePods)
		nodes[i] = &drain.Target{Node: p.judge(t, t.node), Settings: t.settings, Since: t.Since(v1.StateDraining), KeepUp: p.refusesDowntime(t),
			Cancels: t.settings.Timeout > 0 && t.settings.OnTimeout == v1.OnTimeoutCancel && p.Spec.Action != v1.ActionAdopt,
			Force:   t.settings.DisableEviction || deletePods, Overdue: deletePods, Abandoned: p.timedOut(t, v1.OnTimeoutProceed)}
	}
	peers, err := p.peers(ctx, false)
	if err != nil {
		return err
	}
	p.doomed = p.doomedPods(peers)
	round := p.newRound(peers)
	round.Look(nodes)
	if !round.WakeAt.IsZero() && p.due(round.WakeAt) {
		p.wakeAt = p.now
	}

	var unfinished []*target
	for i, t := range targets {
		t.PodsLeft = int32(len(nodes[i].Left))
		t.PodsTotal = max(t.PodsTotal, t.PodsLeft)
		t.blockers = append(t.blockers, nodes[i].Blockers...)
		if t.drained = t.PodsLeft == 0 || nodes[i].Abandoned; !t.drained {
			unfinished = append(unfinished, t)
		}
		t.message = nodes[i].Progress
		if workload.Readiness(t.node) == corev1.ConditionUnknown {
			t.message = "the node is unreachable: budgets hold, but its pods are not waited for"
		}
	}
	if err := p.cancelOverdue(ctx, unfinished); err != nil || p.stopping() != nil {
		return errors.Join(err, p.endSpentSurges(ctx))
	}
	for i, t := range targets {
		if err := p.announceOverride(ctx, t, "deleting", nodes[i].Overriding); err != nil {
			return err
		}
	}
	if round.Scales() {
		if err := p.current(ctx); err != nil {
			return err
		}
	}
	if err := round.Act(ctx); err != nil {
		return err
	}
	for _, s := range round.Surges() {
		p.note(corev1.EventTypeNormal, "Surged", fmt.Sprintf("added %s to Deployment %s", text.Count(s.By, "replica"), workload.Key(s.Deployment)))
	}
	return errors.Join(p.endSpentSurges(ctx),
		p.move(ctx, v1.StateDetaching, p.where(func(t *target) bool { return t.State == v1.StateDraining && t.drained })...))
}

func (p *pass) newRound(peers []v1.NodeRemoval) *drain.Pass {
	return &drain.Pass{API: p.conn.Client, Workload: p.world, Evictor: p.memory.evictor, Removal: p.owner(), Leaving: p.leaving(peers),
		PlannedDown: plan.ShownDown(p.Status.Plan), Doomed: p.doomed, Now: p.now, Edit: p.edit,
		// That setting holds for every machine, so it is offered only when there is one left to drain.
		MayAbandon: p.Spec.Action != v1.ActionDrain && len(p.in(v1.StateRemoving, v1.StateCordoned, v1.StateDraining)) <= 1}
}

// leaving returns the nodes that are on their way out of service. It goes by the records, which
// are saved before any eviction, so of two removals at least one sees the other's nodes.
func (p *pass) leaving(peers []v1.NodeRemoval) sets.Set[string] {
	nodes := sets.New[string]()
	for _, r := range p.running(peers) {
		for _, m := range r.Status.Machines {
			queued := r.Spec.Action == v1.ActionReplace && m.State == v1.StateRemoving && !m.Admitted
			if m.State.InFlight() && !queued {
				nodes.Insert(m.Node)
			}
		}
	}
	return nodes
}

func (p *pass) refusesDowntime(t *target) bool {
	return p.Spec.Action != v1.ActionAdopt && policy.Protects(&p.Spec, p.policyOf(t), v1.ProtectDowntime) && !slices.Contains(p.Spec.Allow, v1.GuardDowntime)
}

// recordEvicted adds what the evictor has done since the last pass to the status.
func (p *pass) recordEvicted() {
	const named = 5
	departed, record := p.memory.evictor.Departed(), &p.Status.Evicted
	record.Count = max(record.Count, p.memory.evictedBefore+int32(len(departed)))
	for _, pod := range departed[:min(len(departed), named)] {
		if len(record.Pods) < named && !slices.Contains(record.Pods, pod) {
			record.Pods = append(record.Pods, pod)
		}
	}
}

// timedOut reports whether a machine's drain has run out of time, with this as what follows.
// The deadline counts from the stored start, so neither a restart nor a slow answer moves it.
func (p *pass) timedOut(t *target, then v1.OnTimeout) bool {
	began := t.Since(v1.StateDraining)
	return t.settings.Timeout > 0 && t.settings.OnTimeout == then && !began.IsZero() && p.due(began.Add(t.settings.Timeout))
}

func (p *pass) cancelOverdue(ctx context.Context, unfinished []*target) error {
	i := slices.IndexFunc(unfinished, func(t *target) bool { return t.settings.Drain && p.timedOut(t, v1.OnTimeoutCancel) })
	if i < 0 || p.Spec.Action == v1.ActionAdopt {
		return nil
	}
	t := unfinished[i]
	message := fmt.Sprintf("the drain of %s timed out after %s with %s left", t.label(), text.Duration(t.settings.Timeout), text.Count(t.PodsLeft, "pod"))
	if len(t.blockers) > 0 {
		message += ": " + t.blockers[0].Message
	} else if t.message != "" {
		message += ": " + t.message
	}
	return p.stop(ctx, reasonDrainTimeout, message)
}

func (p *pass) endSpentSurges(ctx context.Context) error {
	// A surge must outlast any eviction that is still on its way, and undo fences those off first.
	if p.stopping() != nil && len(p.in(v1.StateDraining)) > 0 {
		return nil
	}
	var nodes []string
	for _, t := range p.working(v1.StateDraining, v1.StateDetaching) {
		if t.settings.Surge {
			nodes = append(nodes, t.node.Name)
		}
	}
	return drain.EndSpentSurges(ctx, p.conn.Client, p.world, p.owner(), nodes)
}

// detach waits for the volumes of the pods that left, since destroying a VM under one can corrupt it.
func (p *pass) detach(ctx context.Context) error {
	for _, t := range p.working(v1.StateDetaching) {
		if !t.drained {
			continue
		}
		volumes := drain.AttachedVolumes(p.world, t.node)
		limit := t.settings.VolumeTimeout
		switch {
		case len(volumes) == 0, !t.settings.WaitForVolumes:
			t.detached = true
		case limit > 0 && p.due(t.Since(v1.StateDetaching).Add(limit)):
			t.detached = true
			var names []string
			for _, v := range volumes {
				names = append(names, v.Name)
			}
			p.note(corev1.EventTypeWarning, "VolumeTimeout", fmt.Sprintf("%s still has %s attached after %s; going on", t.label(), text.List(names), text.Duration(limit)))
		default:
			for _, v := range volumes {
				t.wait(p.volumeWait(v))
			}
		}
	}
	if p.Spec.Action != v1.ActionDrain {
		return nil
	}
	ready := p.where(p.ready)
	if ok, err := p.emptied(ctx, ready); !ok {
		return err
	}
	return p.move(ctx, v1.StateDrained, ready...)
}

func (p *pass) volumeWait(v drain.Volume) fleet.Wait {
	what := "volume " + v.Name
	if v.Claim != "" {
		what += " of claim " + v.Claim
	}
	what += " is still attached"
	if v.Problem != "" {
		what += ": " + text.Clip(v.Problem, 200)
	}
	return fleet.Wait{Cause: v1.CauseVolume, Object: v.Name, For: what,
		Remedies: v1.Remedies{fleet.Manually("look at its CSI driver"), {Kind: v1.RemedyVolumeTimeout, Text: p.edit("--volume-timeout 1s")}}}
}

// ready reports whether nothing is left to do on a machine before its deletion.
func (p *pass) ready(t *target) bool {
	if !t.State.Reversible() || t.machine == nil || p.stopping() != nil || p.world == nil {
		return false
	}
	if p.Spec.Action == v1.ActionReplace && t.node != nil && !hadTurn(t.MachineStatus) {
		return false
	}
	return !t.settings.Drain || t.node == nil || t.detached
}
