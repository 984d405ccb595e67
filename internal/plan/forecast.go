package plan

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/placement"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// entry is one pod on a target, with what each stage of the forecast has found out about it.
type entry struct {
	verdict.Pod
	target *target
	owner  workload.Owner

	ruling   verdict.Ruling
	operator verdict.Operator
	// surge is nil unless one would help. It may be declined, or not asked for.
	surge *verdict.Surge
	// volume is a local volume of the pod's that no staying node can reach.
	volume string
	// endsJob is set if evicting it fails its Job, which then starts no other pod.
	endsJob bool
	room    placement.Outlook
	// provisioner is the pool that may add a node for it, if it finds no room.
	provisioner string
	down        bool
}

// forecast gives every pod on the targets a verdict, and runs the guards that depend on those.
func (p *planner) forecast() {
	if entries := p.foresee(); !p.quick {
		p.addAdvice(entries)
	}
}

// foresee is forecast without the advice.
func (p *planner) foresee() []*entry {
	entries := p.entries()
	p.findLostVolumes()
	p.place(entries)
	p.findDowntime(entries)
	p.addWorkloads(entries)
	if p.Spec.Action != v1.ActionAdopt {
		p.guardCapacity(entries)
		p.guardProtections(entries)
	}
	return entries
}

// entries asks the budgets and the operators about each pod, in the drain's order.
func (p *planner) entries() []*entry {
	var entries []*entry
	for i := range p.targets {
		t := &p.targets[i]
		t.stranded = p.stranded(t)
		for _, pod := range t.pods {
			entries = append(entries, &entry{Pod: pod, target: t, owner: p.Workload.OwnerOf(pod.Pod), volume: p.localVolumeOf(t, pod),
				endsJob: pod.FailsJob(p.Workload, p.leaving)})
		}
	}
	slices.SortStableFunc(entries, func(a, b *entry) int { return verdict.EvictionOrder(a.Pod, b.Pod) })

	tally, availability := verdict.NewTally(p.Workload), verdict.NewAvailability(p.Workload, p.leaving)
	stays := func(n *corev1.Node) bool { return !p.leaving.Has(n.Name) && !n.Spec.Unschedulable }
	for _, e := range entries {
		evicted := e.Handling == verdict.Evict || e.awaitsUnmarking()
		if e.forced() || !workload.Live(e.Pod.Pod) || (!evicted && e.Handling != verdict.Returns) {
			continue
		}
		e.ruling = tally.Ask(e.Pod)
		if evicted {
			e.operator = verdict.OperatorOf(p.Workload, e.Pod, e.ruling, p.Rehearsals, stays)
		}
		if e.ruling.Answer == verdict.Never || availability.Exposed(e.Pod) {
			e.surge = new(verdict.SurgeFor(p.Workload, e.Pod))
		}
	}
	return entries
}

// forced reports whether the settings take the pod off without asking its budget.
func (e *entry) forced() bool {
	s := e.target.settings
	return !s.Drain || (s.DisableEviction && e.Handling != verdict.Await)
}

func (e *entry) surged() bool {
	return e.target.settings.Surge && e.surge != nil && e.surge.Declined == ""
}

// held reports whether the pod's eviction is refused until someone changes something.
func (e *entry) held() bool {
	switch e.operator.Part {
	case verdict.Cannot, verdict.Refuses:
		return true
	case verdict.Moves:
		return false
	}
	return e.ruling.Answer >= verdict.Short && !e.surged()
}

// severityOrder is the order of a plan's workloads, and decides which of a pod's verdicts is shown.
var severityOrder = []v1.Verdict{v1.VerdictNever, v1.VerdictBlocked, v1.VerdictUnschedulable, v1.VerdictUnknown, v1.VerdictLost,
	v1.VerdictGoesDown, v1.VerdictForced, v1.VerdictOperatorMoves, v1.VerdictWaits, v1.VerdictMoves, v1.VerdictStays}

func compareSeverity(a, b v1.Verdict) int {
	return cmp.Compare(slices.Index(severityOrder, a), slices.Index(severityOrder, b))
}

// addWorkloads groups the pods that have one owner and the same outlook.
func (p *planner) addWorkloads(entries []*entry) {
	type group struct {
		workload.Owner
		outlook
	}
	index := map[group]int{}
	for _, e := range entries {
		outlooks := p.outlooks(e)
		g := group{e.owner, merge(slices.Clone(outlooks))}
		if _, ok := index[g]; !ok {
			index[g] = len(p.plan.Workloads)
			p.plan.Workloads = append(p.plan.Workloads, v1.PlannedWorkload{Namespace: g.Namespace, Kind: g.Kind, Name: g.Name,
				Verdict: g.verdict, Down: e.down, Reason: g.reason, Remedy: g.remedy.Text, Remedies: g.remedies(), Budgets: e.BudgetNames()})
		}
		w := &p.plan.Workloads[index[g]]
		w.Count, w.Pods = w.Count+1, append(w.Pods, e.Name)
		// A timeout that overrides the budget ends the block, but the drain blocks until then.
		p.plan.Blocked = p.plan.Blocked || e.held() || e.markedIndefinitely() || e.room.Stalls
		w.Loses = w.Loses || slices.ContainsFunc(outlooks, func(o outlook) bool { return o.verdict == v1.VerdictLost })
		if p.losesData(e) {
			p.plan.PodsLosingData++
		}
		if e.forced() && e.Guarded() {
			p.warn(v1.WarningBudgetOverridden, "these drain settings override budget %s", text.List(e.BudgetNames()))
		}
	}
	slices.SortStableFunc(p.plan.Workloads, func(a, b v1.PlannedWorkload) int {
		return cmp.Or(compareSeverity(a.Verdict, b.Verdict), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// merge keeps the gravest verdict and its remedy, and every reason.
func merge(outlooks []outlook) outlook {
	slices.SortStableFunc(outlooks, func(a, b outlook) int { return compareSeverity(a.verdict, b.verdict) })
	merged := outlook{verdict: outlooks[0].verdict}
	var reasons []string
	for _, o := range outlooks {
		if o.reason != "" {
			reasons = append(reasons, o.reason)
		}
		if merged.remedy.Text == "" && o.remedy.Text != "" {
			merged.remedy = o.remedy
		}
	}
	merged.reason = strings.Join(reasons, "; ")
	return merged
}
