package verdict

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Answer is what the Eviction API would say about a pod.
type Answer int

const (
	// Free means yes, without charging a budget.
	Free Answer = iota
	// Charged means yes, and its budget has one disruption fewer to give.
	Charged
	// Later means once the pods ahead of it have been replaced.
	Later
	// Short means once pods that are unhealthy now have recovered.
	Short
	// Never means not until the budget or the workload is changed.
	Never
)

// Ruling is an Answer with its reason, and the change that would get past it.
type Ruling struct {
	Answer Answer
	Why    string
	Fix    string
	// Patch is the merge patch of the budget that Fix amounts to, if it is one.
	Patch string
	// Closed is set if the server itself would refuse now, so that sending the eviction breaches nothing.
	Closed bool
}

// Tally counts each budget across the pods that are asked about, as the
// server's dry run does not. Ask in EvictionOrder.
type Tally struct {
	snapshot *workload.Snapshot
	// spent counts the disruptions handed out, and lost those that no replacement gives back.
	spent, lost map[types.UID]int32
	// overstated are the budgets that count pods which are going down without an eviction.
	overstated sets.Set[types.UID]
}

// NewTally starts a count.
func NewTally(snapshot *workload.Snapshot) *Tally {
	return &Tally{snapshot: snapshot, spent: map[types.UID]int32{}, lost: map[types.UID]int32{}, overstated: sets.New[types.UID]()}
}

// Spend counts pods that go without an eviction, and so without their budgets knowing.
func (t *Tally) Spend(pods []Pod) {
	for _, p := range pods {
		for _, b := range p.Budgets {
			t.spent[b.UID]++
			t.overstated.Insert(b.UID)
		}
	}
}

// Ask rules on one more pod, by the server's own rules.
func (t *Tally) Ask(p Pod) Ruling {
	if !p.Guarded() {
		return Ruling{Answer: Free}
	}
	names := p.BudgetNames()
	if len(names) > 1 {
		return Ruling{Answer: Never, Why: "budgets " + strings.Join(names, " and ") + " all match it, and Kubernetes evicts no pod that has more than one",
			Fix: "narrow their selectors until one is left", Closed: true}
	}
	b, budget := p.Budgets[0], "budget "+names[0]
	status, unready := b.Status, !Ready(p.Pod)
	if unready && (ptr.Deref(b.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow ||
		(status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0)) {
		return Ruling{Answer: Free}
	}
	if status.ObservedGeneration < b.Generation {
		return Ruling{Answer: Later, Why: budget + " has changed and is not counted yet", Closed: !t.overstated.Has(b.UID)}
	}
	if status.DisruptionsAllowed <= 0 {
		r := t.exhausted(p, b, budget)
		// An overstated budget could open while the eviction is on its way, and then give more than it has.
		r.Closed = r.Answer == Never || !t.overstated.Has(b.UID)
		if unready {
			r.Why += "; the pod is not ready, and the budget protects unready pods too"
			r.Patch = `{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}`
			r.Fix = patchCommand(b, r.Patch)
		}
		return r
	}

	if !p.Replaced() || p.Handling == Returns {
		t.lost[b.UID]++
		if t.lost[b.UID] > status.DisruptionsAllowed {
			answer := Never
			if t.lost[b.UID] <= status.ExpectedPods-status.DesiredHealthy {
				answer = Short // its unhealthy pods would make up the difference
			}
			return Ruling{Answer: answer, Why: fmt.Sprintf("%s can spare %s, and these are not replaced elsewhere", budget, text.Count(status.DisruptionsAllowed, "pod")),
				Fix: "have more of its pods ready on other nodes, or loosen the budget"}
		}
	}
	t.spent[b.UID]++
	if t.spent[b.UID] > status.DisruptionsAllowed {
		return Ruling{Answer: Later, Why: fmt.Sprintf("%s allows %d at a time", budget, status.DisruptionsAllowed)}
	}
	return Ruling{Answer: Charged}
}

func (t *Tally) exhausted(p Pod, b *policyv1.PodDisruptionBudget, budget string) Ruling {
	status := b.Status
	if c := meta.FindStatusCondition(status.Conditions, policyv1.DisruptionAllowedCondition); c != nil && c.Reason == policyv1.SyncFailedReason {
		return Ruling{Answer: Never, Why: budget + " cannot be counted: " + text.Clip(c.Message, 200), Fix: "give it a whole-number minAvailable"}
	}
	expected := status.ExpectedPods
	if expected == 0 {
		return Ruling{Answer: Never, Why: budget + " will never allow this: it has no controller's replicas to count", Fix: "give it a whole-number minAvailable"}
	}
	// A pod that is about to be recreated may be missing from the budget's count.
	if d := t.snapshot.DeploymentOf(p.Pod); d != nil && b.Spec.MinAvailable != nil && b.Spec.MinAvailable.StrVal == "" {
		expected = max(expected, ptr.Deref(d.Spec.Replicas, 1))
	}
	if status.DesiredHealthy >= expected {
		fix, patch := budgetFix(b)
		return Ruling{Answer: Never, Fix: fix, Patch: patch,
			Why: fmt.Sprintf("%s will never allow this: it needs %d healthy of %s", budget, status.DesiredHealthy, text.Count(expected, "pod"))}
	}
	short := Ruling{Answer: Short, Why: fmt.Sprintf("%s needs %d healthy and has %d of %d", budget, status.DesiredHealthy, status.CurrentHealthy, expected),
		Fix: "wait for its other pods to be ready, or fix them"}
	if pending := t.unschedulable(b); pending != "" {
		short.Why, short.Fix = short.Why+"; "+pending, "make room for that pod, or relax the constraint that the scheduler names"
	}
	return short
}

// budgetFix is the change that opens a budget which needs all of its pods. More replicas help only under a fixed number.
func budgetFix(b *policyv1.PodDisruptionBudget) (fix, patch string) {
	switch {
	case b.Spec.MinAvailable == nil:
		patch = `{"spec":{"maxUnavailable":1}}`
		return "more replicas do not help; " + patchCommand(b, patch), patch
	case b.Spec.MinAvailable.Type == intstr.String:
		return patchCommand(b, OneAtATime), OneAtATime
	}
	return fmt.Sprintf("run at least %d replicas, or loosen the budget", b.Spec.MinAvailable.IntVal+1), ""
}

// OneAtATime is the merge patch that has a budget with minAvailable let one pod go at a time.
const OneAtATime = `{"spec":{"minAvailable":null,"maxUnavailable":1}}`

func patchCommand(b *policyv1.PodDisruptionBudget, patch string) string {
	return fmt.Sprintf("in the workload cluster, kubectl patch pdb %s -n %s -p %s", text.ShellQuote(b.Name), b.Namespace, text.ShellQuote(patch))
}

func (t *Tally) unschedulable(b *policyv1.PodDisruptionBudget) string {
	return Unschedulable(t.snapshot, func(pod *corev1.Pod) bool {
		return pod.Namespace == b.Namespace && slices.Contains(t.snapshot.BudgetsOf(pod), b)
	})
}

// Unschedulable names the first matching pod that the scheduler has found no node for, and quotes its reason.
func Unschedulable(snapshot *workload.Snapshot, matches func(*corev1.Pod) bool) string {
	var first *corev1.Pod
	var why string
	for _, pod := range snapshot.Pods[""] {
		i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
		})
		if i >= 0 && workload.Live(pod) && (first == nil || pod.Name < first.Name) && matches(pod) {
			first, why = pod, pod.Status.Conditions[i].Message
		}
	}
	if first == nil {
		return ""
	}
	why, _, _ = strings.Cut(why, " preemption: ")
	return fmt.Sprintf("pod %s is Pending: %s", workload.Key(first), text.Clip(why, 300))
}

// EvictionOrder puts replaced pods first. The others use up a budget for good,
// and could leave nothing for those behind them.
func EvictionOrder(a, b Pod) int {
	rank := func(p Pod) int {
		if p.Replaced() && p.Handling != Returns {
			return 0
		}
		return 1
	}
	return rank(a) - rank(b)
}
