package drain

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

const (
	podsPerBlocker = 5
	// operatorTimeout is how long into a drain an operator may be at work on its pod before that is a blocker.
	operatorTimeout = 2 * time.Minute
	// unansweredAfter is how long a request may go without an answer before that is a blocker.
	unansweredAfter = 10 * time.Second
)

// The ranks of the routine waits. The highest is shown.
const (
	rankSpared = iota + 1
	rankStopping
	rankOperator
)

// note sets Progress to the first message of the highest rank.
func (t *Target) note(rank int, progress string) {
	if rank > t.progressRank {
		t.progressRank, t.Progress = rank, progress
	}
}

// block files a pod under a blocker, one for each cause and object. The safest remedy comes first.
func (t *Target) block(pod verdict.Pod, b v1.Blocker, remedies ...v1.Remedy) {
	i := slices.IndexFunc(t.Blockers, func(have v1.Blocker) bool { return have.Cause == b.Cause && have.Object == b.Object })
	if i < 0 {
		i, t.Blockers = len(t.Blockers), append(t.Blockers, b.WithRemedies(remedies...))
	}
	if have := &t.Blockers[i]; len(have.Pods) < podsPerBlocker {
		have.Pods = append(have.Pods, pod.ID())
	}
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
		p.awaitOperator(t, pod, operator)
	case verdict.DenialOf(a.refusal) != nil:
		p.refused(t, pod, v1.Blocker{Message: "the API server refused: " + operator.Why}, fleet.Manually(operator.Fix))
	case operator.Part == verdict.Cannot:
		p.blockOnBudget(t, pod, verdict.Ruling{Why: ruling.Why + "; " + operator.Why, Fix: operator.Fix})
	case ruling.Answer > verdict.Charged:
		p.blockOnBudget(t, pod, ruling)
	default:
		p.explainAttempt(t, pod, a)
	}
}

func (p *Pass) explainAttempt(t *Target, pod verdict.Pod, a attempt) {
	switch deadline := a.sentAt.Add(unansweredAfter); {
	case a.refusal != nil && a.forced:
		t.block(pod, v1.Blocker{Cause: v1.CauseEvictionRefused, Object: p.Workload.OwnerOf(pod.Pod).String(),
			Message: "the API server refused to delete it: " + text.Clip(a.refusal.Error(), 300), Forbidden: fleet.LacksPermission(a.refusal)},
			fleet.Manually("fix what the message names"), p.byProceeding())
	case a.refusal != nil:
		p.refused(t, pod, v1.Blocker{Message: "the API server refused: " + text.Clip(a.refusal.Error(), 300), Forbidden: fleet.LacksPermission(a.refusal)},
			fleet.ByWaiting("it is asked again"))
	case a.ignored:
		p.refused(t, pod, v1.Blocker{Message: "its eviction was accepted, and the pod is still there"}, fleet.Manually("look for a webhook or a proxy that swallows evictions"))
	case a.busy && p.Now.After(deadline):
		p.refused(t, pod, v1.Blocker{Message: "the API server has not answered its eviction"}, fleet.Manually("look for a webhook that hangs"))
	case a.busy:
		p.wakeAt(deadline.Add(time.Millisecond))
	}
}

func (p *Pass) blockOnBudget(t *Target, pod verdict.Pod, ruling verdict.Ruling) {
	fix := fleet.Manually(ruling.Fix)
	switch surge := verdict.SurgeFor(p.Workload, pod); {
	case ruling.Answer == verdict.Later:
		fix = fleet.ByWaiting("wait for the pod before it to be replaced")
	case ruling.Answer != verdict.Never:
	case surge.Declined == "":
		fix = p.byEditing(v1.RemedySurge, "to move it with no downtime, ", "--surge")
	case t.Settings.Surge:
		ruling.Why += "; no surge: " + surge.Declined
	}
	t.block(pod, v1.Blocker{Cause: v1.CauseBudget, Object: strings.Join(pod.BudgetNames(), ","), Message: ruling.Why}, fix, p.byDisablingEviction(""))
}

func (p *Pass) refused(t *Target, pod verdict.Pod, b v1.Blocker, fix v1.Remedy) {
	b.Cause, b.Object = v1.CauseEvictionRefused, p.Workload.OwnerOf(pod.Pod).String()
	t.block(pod, b, fix, p.byDisablingEviction(""))
}

// awaitOperator shows an operator's work as progress, and as a blocker after operatorTimeout.
func (p *Pass) awaitOperator(t *Target, pod verdict.Pod, operator verdict.Operator) {
	if deadline := t.Since.Add(operatorTimeout); p.Now.Before(deadline) {
		p.wakeAt(deadline)
		t.note(rankOperator, "its operator is moving pod "+pod.ID()+": "+operator.Why)
		return
	}
	t.block(pod, v1.Blocker{Cause: v1.CauseOperator, Object: p.Workload.OwnerOf(pod.Pod).String(), Message: "its operator has yet to move it: " + operator.Why},
		fleet.ByWaiting("wait, or look at that operator's status and log"), p.byDisablingEviction("to kill the pod in the middle of whatever its operator is doing, "))
}

func (p *Pass) blockOnRunningPod(t *Target, pod verdict.Pod) {
	b := v1.Blocker{Cause: v1.CausePodRunning, Message: "still running, and " + pod.Why}
	wait := fleet.ByWaiting("wait for it")
	if pod.Setting == "" {
		t.block(pod, b, wait, p.byEditing(v1.RemedyDeletePods, "to delete every pod that is left, past its budget, ", "--drain-timeout 1s --on-timeout delete-pods"))
		return
	}
	b.Object = p.Workload.OwnerOf(pod.Pod).String()
	t.block(pod, b, wait, p.byNotAwaiting(pod))
	// A mark may expire, which no watch reports.
	p.wakeAt(p.Now.Add(slowRetry))
}
