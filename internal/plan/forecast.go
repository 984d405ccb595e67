package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

const safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// gravestFirst is the order of a plan's workloads.
var gravestFirst = []v1.Verdict{v1.VerdictNever, v1.VerdictBlocked, v1.VerdictLost, v1.VerdictWaits, v1.VerdictMoves, v1.VerdictStays}

type outlook struct {
	verdict        v1.Verdict
	reason, remedy string
}

// forecast gives every pod on the targets a verdict.
func (p *planner) forecast() {
	type entry struct {
		verdict.Pod
		settings policy.Settings
	}
	var pods []entry
	for _, t := range p.targets {
		if t.node != nil && workload.Readiness(t.node) == corev1.ConditionUnknown {
			p.warn("node %s is unreachable: budgets still hold, but nothing waits for its pods to stop", t.node.Name)
		}
		for _, pod := range t.pods {
			pods = append(pods, entry{pod, t.settings})
		}
	}
	slices.SortStableFunc(pods, func(a, b entry) int { return verdict.EvictionOrder(a.Pod, b.Pod) })

	type group struct {
		namespace, kind, name string
		outlook
	}
	tally := verdict.NewTally(p.World)
	index := map[group]int{}
	for _, e := range pods {
		g := group{namespace: e.Namespace, outlook: p.foresee(tally, e.Pod, e.settings)}
		g.kind, g.name = p.World.OwnerOf(e.Pod.Pod)
		if _, ok := index[g]; !ok {
			index[g] = len(p.plan.Workloads)
			p.plan.Workloads = append(p.plan.Workloads, v1.PlannedWorkload{
				Namespace: g.namespace, Kind: g.kind, Name: g.name, Verdict: g.verdict, Reason: g.reason, Remedy: g.remedy, Budgets: e.BudgetNames(),
			})
		}
		w := &p.plan.Workloads[index[g]]
		w.Count, w.Pods = w.Count+1, append(w.Pods, e.Name)
		p.callOut(fmt.Sprintf("%s %s/%s", g.kind, g.namespace, g.name), e.Pod)
		if g.verdict == v1.VerdictNever || g.verdict == v1.VerdictBlocked {
			// A timeout that overrides the budget ends the block, but the drain blocks until then.
			p.plan.Blocked = true
		}
	}
	slices.SortStableFunc(p.plan.Workloads, func(a, b v1.PlannedWorkload) int {
		return cmp.Or(cmp.Compare(slices.Index(gravestFirst, a.Verdict), slices.Index(gravestFirst, b.Verdict)),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

func (p *planner) callOut(owner string, pod verdict.Pod) {
	switch {
	case pod.Handling == verdict.Returns:
		p.warn("%s is %s: it is not evicted, and cannot start anywhere else", owner, pod.Why)
	case pod.Handling != verdict.Evict:
	case pod.Annotations[safeToEvict] == "false":
		p.warn("%s is marked safe-to-evict=false, and is evicted all the same", owner)
	case pod.Replaced() && verdict.ToleratesCordon(pod.Pod):
		p.warn("%s tolerates the cordon: if it is scheduled back, it is left to go down with the node", owner)
	}
}

func (p *planner) foresee(tally *verdict.Tally, pod verdict.Pod, s policy.Settings) outlook {
	past := ""
	if pod.Guarded() {
		past = ", past budget " + text.List(pod.BudgetNames())
		if pod.Handling != verdict.Leave && (!s.Drain || s.DisableEviction && pod.Handling != verdict.Await) {
			p.warn("these drain settings override budget %s", text.List(pod.BudgetNames()))
		}
	}
	switch {
	case pod.Handling == verdict.Leave:
		return outlook{verdict: v1.VerdictStays, reason: pod.Why}
	case verdict.Finished(pod.Pod):
		return outlook{verdict: v1.VerdictMoves, reason: "has finished; only its record is deleted"}
	case !s.Drain:
		return p.departure(pod, "drain is off: it goes down with the machine"+past)
	case pod.Handling == verdict.Await:
		return outlook{verdict: v1.VerdictWaits, reason: pod.Why}
	case s.DisableEviction && pod.Handling == verdict.Returns:
		return outlook{verdict: v1.VerdictStays, reason: pod.Why + past}
	case s.DisableEviction:
		return p.departure(pod, "deleted, not evicted"+past)
	}

	ruling := tally.Ask(pod)
	switch {
	case ruling.Answer == verdict.Never:
		return p.never(pod, ruling, s)
	case ruling.Answer == verdict.Short:
		return outlook{v1.VerdictBlocked, ruling.Why + afterTimeout(s), ruling.Fix}
	case pod.Handling == verdict.Returns:
		return outlook{verdict: v1.VerdictStays, reason: pod.Why}
	case ruling.Answer == verdict.Later && pod.Loss(p.World) == "":
		return outlook{verdict: v1.VerdictWaits, reason: ruling.Why}
	}
	return p.departure(pod, ruling.Why)
}

// departure is the outlook of a pod that does leave.
func (p *planner) departure(pod verdict.Pod, how string) outlook {
	loss := pod.Loss(p.World)
	switch {
	case loss == "":
		return outlook{verdict: v1.VerdictMoves, reason: how}
	case how != "":
		loss += "; " + how
	}
	return outlook{verdict: v1.VerdictLost, reason: loss}
}

func (p *planner) never(pod verdict.Pod, ruling verdict.Ruling, s policy.Settings) outlook {
	surge := verdict.SurgeFor(p.World, pod)
	switch {
	case s.Surge && surge.Declined == "":
		return p.departure(pod, fmt.Sprintf("after a surge of %s for budget %s", text.Count(surge.By, "replica"), pod.BudgetNames()[0]))
	case s.Surge:
		ruling.Why += "; no surge: " + surge.Declined
	case surge.Declined == "":
		ruling.Fix = "--surge moves it with no downtime"
	}
	return outlook{v1.VerdictNever, ruling.Why + afterTimeout(s), ruling.Fix}
}

func afterTimeout(s policy.Settings) string {
	if s.Timeout == 0 {
		return ""
	}
	return fmt.Sprintf("; after %s: %s", text.Duration(s.Timeout), s.OnTimeout)
}
