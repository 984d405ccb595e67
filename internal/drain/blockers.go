package drain

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

const (
	podsPerBlocker = 5
	// operatorPatience is how long into a drain an operator may be at work on its pod before that is a blocker.
	operatorPatience = 2 * time.Minute
	// unansweredAfter is how long a request may go without an answer before that is a blocker.
	unansweredAfter = 10 * time.Second
)

// The routine waits, from the least worth a word to the most.
const (
	rankSpared = iota + 1
	rankStopping
	rankOperator
)

// note keeps the first of the highest rank.
func (t *Target) note(rank int, progress string) {
	if rank > t.progressRank {
		t.progressRank, t.Progress = rank, progress
	}
}

// block files a pod under a blocker, one for each cause and object.
func (t *Target) block(pod verdict.Pod, b v1.Blocker) {
	i := slices.IndexFunc(t.Blockers, func(have v1.Blocker) bool { return have.Cause == b.Cause && have.Object == b.Object })
	if i < 0 {
		i, t.Blockers = len(t.Blockers), append(t.Blockers, b)
	}
	if have := &t.Blockers[i]; len(have.Pods) < podsPerBlocker {
		have.Pods = append(have.Pods, pod.ID())
	}
}

// ways joins the ways out that there are, the safest first.
func ways(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(way string) bool { return way == "" }), "; or ")
}

func (p *Pass) override() string { return p.Edit("--disable-eviction") }

func (p *Pass) abandon() string {
	if !p.MayAbandon {
		return ""
	}
	return p.Edit("--drain-timeout 1s --on-timeout proceed")
}

func (p *Pass) stays(node *corev1.Node) bool {
	return !p.Leaving.Has(node.Name) && !node.Spec.Unschedulable
}

func (p *Pass) operatorOf(pod verdict.Pod, ruling verdict.Ruling, a attempt) verdict.Operator {
	return verdict.OperatorOf(p.Workload, pod, ruling, verdict.Rehearsals{p.Workload.OwnerOf(pod.Pod): verdict.DenialOf(a.refusal)}, p.stays)
}

// explain says why a pod that is to be evicted is still there, if there is more to it than a request on its way.
func (p *Pass) explain(t *Target, pod verdict.Pod, ruling verdict.Ruling, a attempt) {
	if a.forced || a.accepted {
		p.explainAttempt(t, pod, a)
		return
	}
	if ruling.Answer > verdict.Charged && pod.Replaced() {
		p.ahead.Insert(pod.Budgets[0].UID)
	}
	operator := p.operatorOf(pod, ruling, a)
	switch {
	case operator.Part == verdict.Moves:
		p.operated(t, pod, operator)
	case verdict.DenialOf(a.refusal) != nil:
		p.refused(t, pod, "the API server refused: "+operator.Why, operator.Fix)
	case operator.Part == verdict.Cannot:
		p.budgeted(t, pod, verdict.Ruling{Why: ruling.Why + "; " + operator.Why, Fix: operator.Fix})
	case ruling.Answer > verdict.Charged:
		p.budgeted(t, pod, ruling)
	default:
		p.explainAttempt(t, pod, a)
	}
}

func (p *Pass) explainAttempt(t *Target, pod verdict.Pod, a attempt) {
	switch deadline := a.sentAt.Add(unansweredAfter); {
	case a.refusal != nil && a.forced:
		t.block(pod, v1.Blocker{Cause: v1.CauseEvictionRefused, Object: p.Workload.OwnerOf(pod.Pod).String(),
			Message: "the API server refused to delete it: " + text.Clip(a.refusal.Error(), 300), Remedy: ways("mend what the message names", p.abandon())})
	case a.refusal != nil:
		p.refused(t, pod, "the API server refused: "+text.Clip(a.refusal.Error(), 300), "it is asked again")
	case a.ignored:
		p.refused(t, pod, "its eviction was accepted, and the pod is still there", "look for a webhook or a proxy that swallows evictions")
	case a.busy && p.Now.After(deadline):
		p.refused(t, pod, "the API server has not answered its eviction", "look for a webhook that hangs")
	case a.busy:
		p.wakeAt(deadline.Add(time.Millisecond))
	}
}

func (p *Pass) budgeted(t *Target, pod verdict.Pod, ruling verdict.Ruling) {
	fix := ruling.Fix
	switch surge := verdict.SurgeFor(p.Workload, pod); {
	case ruling.Answer == verdict.Later:
		fix = "wait for the pod before it to be replaced"
	case ruling.Answer != verdict.Never:
	case surge.Declined == "":
		fix = "to move it with no downtime, " + p.Edit("--surge")
	case t.Settings.Surge:
		ruling.Why += "; no surge: " + surge.Declined
	}
	t.block(pod, v1.Blocker{Cause: v1.CauseBudget, Object: strings.Join(pod.BudgetNames(), ","), Message: ruling.Why, Remedy: ways(fix, p.override())})
}

func (p *Pass) refused(t *Target, pod verdict.Pod, message, fix string) {
	t.block(pod, v1.Blocker{Cause: v1.CauseEvictionRefused, Object: p.Workload.OwnerOf(pod.Pod).String(), Message: message, Remedy: ways(fix, p.override())})
}

// operated shows an operator's work as progress, until it has lasted.
func (p *Pass) operated(t *Target, pod verdict.Pod, operator verdict.Operator) {
	if deadline := t.Since.Add(operatorPatience); p.Now.Before(deadline) {
		p.wakeAt(deadline)
		t.note(rankOperator, "its operator is moving pod "+pod.ID()+": "+operator.Why)
		return
	}
	t.block(pod, v1.Blocker{Cause: v1.CauseOperator, Object: p.Workload.OwnerOf(pod.Pod).String(), Message: "its operator has yet to move it: " + operator.Why,
		Remedy: ways("wait, or look at that operator's status and log", "to kill the pod in the middle of whatever its operator is doing, "+p.override())})
}

func (p *Pass) awaited(t *Target, pod verdict.Pod) {
	b := v1.Blocker{Cause: v1.CausePodRunning, Message: "still running, and " + pod.Why}
	if pod.Setting == "" {
		b.Remedy = ways("wait for it", "to delete every pod that is left, past its budget, "+p.Edit("--drain-timeout 1s --on-timeout delete-pods"))
	} else {
		b.Object, b.Remedy = p.Workload.OwnerOf(pod.Pod).String(), ways("wait for it", "to evict it, "+p.Edit(pod.Setting+"=false"))
		// A mark may expire, which no watch reports.
		p.wakeAt(p.Now.Add(slowRetry))
	}
	t.block(pod, b)
}
