// Package verdict judges what a drain does with each pod. The plan and the
// drain both ask it, so they cannot disagree. A "budget" is a PodDisruptionBudget (PDB).
package verdict

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/workload"
)

const (
	// TaintKey is nodeshed's own taint. The autoscaler strips its taint, and the cordon, when it restarts.
	TaintKey = "nodeshed.io/removing"

	// criticalPriority is that of system-cluster-critical.
	criticalPriority = 2_000_000_000
)

// The values of Pod.Setting.
const (
	SettingWaitForJobs         = "--wait-for-jobs"
	SettingWaitForDoNotDisrupt = "--wait-for-do-not-disrupt"
)

// Handling is what the drain does with a pod.
type Handling int

const (
	// Evict means that the pod is made to leave.
	Evict Handling = iota
	// Await means that the drain waits for the pod to complete by itself.
	Await
	// Leave means that the pod stays on the node.
	Leave
	// Returns means that evicting the pod would only bring it back. It stays if its budget can spare it.
	Returns
	// Stop means that a DaemonSet's pod is deleted after all others, so that it need not die with the machine.
	Stop
)

// Pod is a pod with the drain's view of it.
type Pod struct {
	*corev1.Pod
	Handling Handling
	// Why explains any handling but Evict.
	Why string
	// Setting is the flag that makes the drain await the pod, if one does.
	Setting string
	Wave    Wave
	Budgets []*policyv1.PodDisruptionBudget
}

// Wave orders the pods of a node: a wave starts when the one before it is gone.
type Wave struct {
	// Stage is for the pods that serve their node, and so go after every order.
	Stage Stage
	Order int32
	// Critical is 1 for the pods that the others may need while they stop.
	Critical int
}

// Stage is the coarsest order of a node's pods. Ordinary ones have the zero value.
type Stage int

const (
	// stageSelf is for nodeshed's own operator, which must be there to cancel a drain that another pod blocks.
	stageSelf Stage = iota + 1
	// stageAgents is for the pods that an operator has pinned to the node, such as a storage engine.
	stageAgents
	stageDaemons
)

// Compare orders waves.
func (w Wave) Compare(o Wave) int {
	return cmp.Or(cmp.Compare(w.Stage, o.Stage), cmp.Compare(w.Order, o.Order), cmp.Compare(w.Critical, o.Critical))
}

// Node is a node being judged.
type Node struct {
	*corev1.Node
	Rules []fleet.DrainRule
	// CordonedAt is zero in a plan.
	CordonedAt time.Time
	Options
}

// Options are the parts of a request that change how pods are handled.
type Options struct {
	// MachineGoes is set if the machine is deleted after the drain.
	MachineGoes                      bool
	WaitForJobs, WaitForDoNotDisrupt bool
	// Now decides whether a mark with a duration has expired.
	Now time.Time
}

// Judge returns the drain's view of some pods of the node.
func (n Node) Judge(snapshot *workload.Snapshot, pods []*corev1.Pod) []Pod {
	judged := make([]Pod, len(pods))
	for i, pod := range pods {
		p := Pod{Pod: pod, Budgets: snapshot.BudgetsOf(pod)}
		rule := n.ruleFor(snapshot, pod)
		p.Handling, p.Why = n.handling(pod, rule)
		p.Wave.Order = rule.Order
		switch {
		case p.Handling == Stop:
			p.Wave.Stage = stageDaemons
		case p.Handling == Evict && p.Agent():
			p.Wave.Stage = stageAgents
		case p.Handling == Evict && pod.Labels["app.kubernetes.io/name"] == "nodeshed":
			p.Wave.Stage = stageSelf
		case p.Handling == Evict && workload.Live(pod):
			n.awaitIfAsked(&p)
		}
		if schedulinghelpers.PodPriority(pod) >= criticalPriority {
			p.Wave.Critical = 1
		}
		judged[i] = p
	}
	return judged
}

// PodsOf judges all the pods of a machine's node, as they are before any cordon.
func PodsOf(snapshot *workload.Snapshot, m *fleet.Machine, node *corev1.Node) []Pod {
	return Node{Node: node, Rules: m.DrainRules}.Judge(snapshot, snapshot.PodsOn(node.Name))
}

func (n Node) handling(pod *corev1.Pod, rule fleet.DrainRule) (Handling, string) {
	owner := metav1.GetControllerOfNoCopy(pod)
	daemon := workload.ControlledBy(pod, "DaemonSet")
	switch {
	case metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey):
		return Leave, "a static pod"
	case daemon && (rule.Skip || !n.stopsLast(pod)):
		return Leave, "a DaemonSet's pod"
	case rule.Skip:
		return Leave, "skipped by " + rule.Name
	case pod.DeletionTimestamp != nil && workload.Readiness(n.Node) == corev1.ConditionUnknown:
		return Leave, "terminating on an unreachable node, whose kubelet will never confirm it"
	case daemon:
		return Stop, "a DaemonSet's pod that asks to be stopped gracefully: it goes last, before the machine"
	case !workload.Live(pod):
		return Evict, ""
	case rule.Await:
		return Await, "left to complete by " + rule.Name
	case owner != nil && workload.Pinned(pod) && (workload.CustomOwner(pod) == nil || n.isNew(pod)):
		// An operator is asked once, since it may not start its pod on a cordoned node again.
		return Returns, "pinned to this node by nodeName"
	case owner != nil && n.isNew(pod) && ToleratesCordon(pod):
		return Returns, "tolerates the cordon and was scheduled here again"
	}
	return Evict, ""
}

// stopsLast leaves a pod that its DaemonSet has started again, or it would be stopped for ever.
func (n Node) stopsLast(pod *corev1.Pod) bool {
	startedAgain := n.isNew(pod) && ToleratesCordon(pod)
	return n.MachineGoes && pod.Annotations[stopDaemon] == "true" && !startedAgain
}

func (n Node) awaitIfAsked(p *Pod) {
	if mark := DoNotDisrupt(p.Pod, n.Now); n.WaitForDoNotDisrupt && mark != "" {
		p.Handling, p.Why, p.Setting = Await, "marked "+mark, SettingWaitForDoNotDisrupt
	} else if n.WaitForJobs && workload.ControlledBy(p.Pod, "Job") {
		p.Handling, p.Why, p.Setting = Await, "left to complete, as a Job's pod", SettingWaitForJobs
	}
}

// isNew reports whether a pod was created after the cordon.
func (n Node) isNew(pod *corev1.Pod) bool {
	return !n.CordonedAt.IsZero() && !pod.CreationTimestamp.Time.Before(n.CordonedAt.Truncate(time.Second))
}

func (n Node) ruleFor(snapshot *workload.Snapshot, pod *corev1.Pod) fleet.DrainRule {
	namespace := snapshot.NamespaceLabels(pod.Namespace)
	for _, rule := range n.Rules {
		if rule.Matches(pod.Labels, namespace) {
			return rule
		}
	}
	return fleet.DrainRule{}
}

// ID is the pod's namespace and name.
func (p Pod) ID() string { return p.Namespace + "/" + p.Name }

// BudgetNames lists the pod's budgets, as namespace/name.
func (p Pod) BudgetNames() []string {
	var names []string
	for _, b := range p.Budgets {
		names = append(names, b.Namespace+"/"+b.Name)
	}
	return names
}

// Guarded reports whether taking the pod down without an eviction would pass over a budget.
func (p Pod) Guarded() bool {
	return len(p.Budgets) > 0 && p.Handling != Leave && p.Handling != Stop && workload.Live(p.Pod) && p.Status.Phase != corev1.PodPending
}

// Replaced reports whether a controller starts another pod in its place.
func (p Pod) Replaced() bool { return metav1.GetControllerOfNoCopy(p.Pod) != nil }

// Agent reports whether an operator has pinned the pod to its node, which it serves as a DaemonSet's would.
func (p Pod) Agent() bool {
	return p.Replaced() && workload.CustomOwner(p.Pod) != nil && workload.Pinned(p.Pod)
}

// Grace is how long the pod may take to stop, unless a setting says otherwise.
func (p Pod) Grace() time.Duration {
	seconds := cmp.Or(p.DeletionGracePeriodSeconds, p.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	return time.Duration(min(*seconds, math.MaxInt32)) * time.Second
}

// Ready reports whether a budget counts the pod as healthy.
func Ready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// ToleratesCordon reports whether the scheduler may put the pod on a node that nodeshed has cordoned.
func ToleratesCordon(pod *corev1.Pod) bool {
	tolerates := func(key string) bool {
		return schedulinghelpers.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}, false)
	}
	return tolerates(corev1.TaintNodeUnschedulable) && tolerates(TaintKey)
}
