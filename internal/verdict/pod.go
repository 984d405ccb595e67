// Package verdict judges what a drain does with each pod. The plan and the
// drain both ask it, so they cannot disagree.
package verdict

import (
	"cmp"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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
)

// Pod is a pod with the drain's view of it.
type Pod struct {
	*corev1.Pod
	Handling Handling
	// Why explains any handling but Evict.
	Why     string
	Wave    Wave
	Budgets []*policyv1.PodDisruptionBudget
}

// Wave orders the pods of a node: a wave starts when the one before it is gone.
type Wave struct {
	Order int32
	// Critical is 1 for the pods that the others may need while they stop.
	Critical int
}

// Compare orders waves.
func (w Wave) Compare(o Wave) int {
	return cmp.Or(cmp.Compare(w.Order, o.Order), cmp.Compare(w.Critical, o.Critical))
}

// Node is a node being judged.
type Node struct {
	*corev1.Node
	Rules []fleet.DrainRule
	// CordonedAt is zero in a plan.
	CordonedAt time.Time
}

// Judge returns the drain's view of some pods of the node.
func (n Node) Judge(world *workload.Snapshot, pods []*corev1.Pod) []Pod {
	judged := make([]Pod, len(pods))
	for i, pod := range pods {
		p := Pod{Pod: pod, Budgets: world.BudgetsOf(pod)}
		rule := n.ruleFor(world, pod)
		p.Handling, p.Why = n.handling(pod, rule)
		p.Wave.Order = rule.Order
		if schedulinghelpers.PodPriority(pod) >= criticalPriority {
			p.Wave.Critical = 1
		}
		judged[i] = p
	}
	return judged
}

// PodsOf judges all the pods of a machine's node, as they are before any cordon.
func PodsOf(world *workload.Snapshot, m *fleet.Machine, node *corev1.Node) []Pod {
	return Node{Node: node, Rules: m.DrainRules}.Judge(world, world.PodsOn(node.Name))
}

func (n Node) handling(pod *corev1.Pod, rule fleet.DrainRule) (Handling, string) {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey):
		return Leave, "a static pod"
	case owner != nil && owner.Kind == "DaemonSet":
		return Leave, "a DaemonSet's pod"
	case rule.Skip:
		return Leave, "skipped by " + rule.Name
	case pod.DeletionTimestamp != nil && workload.Readiness(n.Node) == corev1.ConditionUnknown:
		return Leave, "terminating on an unreachable node, whose kubelet will never confirm it"
	case pod.DeletionTimestamp != nil, Finished(pod):
		return Evict, ""
	case rule.Await:
		return Await, "left to complete by " + rule.Name
	case owner != nil && workload.Pinned(pod):
		return Returns, "pinned to this node by nodeName"
	case owner != nil && n.cameBack(pod):
		return Returns, "tolerates the cordon and was scheduled here again"
	}
	return Evict, ""
}

func (n Node) cameBack(pod *corev1.Pod) bool {
	return !n.CordonedAt.IsZero() && !pod.CreationTimestamp.Time.Before(n.CordonedAt.Truncate(time.Second)) && ToleratesCordon(pod)
}

func (n Node) ruleFor(world *workload.Snapshot, pod *corev1.Pod) fleet.DrainRule {
	var namespace labels.Set
	if ns := world.Namespaces[pod.Namespace]; ns != nil {
		namespace = ns.Labels
	}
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
	return len(p.Budgets) > 0 && p.Handling != Leave && p.DeletionTimestamp == nil &&
		!Finished(p.Pod) && p.Status.Phase != corev1.PodPending
}

// Replaced reports whether a controller starts another pod in its place.
func (p Pod) Replaced() bool { return metav1.GetControllerOfNoCopy(p.Pod) != nil }

// Loss says what does not come back when the pod leaves, if anything.
func (p Pod) Loss(world *workload.Snapshot) string {
	if !p.Replaced() {
		return "no controller will recreate it"
	}
	if volume := LocalVolume(world, p.Pod); volume != "" {
		return "its data is on local volume " + volume + ", and it cannot start elsewhere"
	}
	if slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }) {
		return "restarts elsewhere without its emptyDir data"
	}
	return ""
}

// LocalVolume names a volume of the pod that exists only on its node, if it has one.
func LocalVolume(world *workload.Snapshot, pod *corev1.Pod) string {
	for _, v := range world.VolumesOf(pod) {
		if v.Spec.Local != nil || v.Spec.HostPath != nil {
			return v.Name
		}
		if a := v.Spec.NodeAffinity; a != nil && a.Required != nil && len(a.Required.NodeSelectorTerms) == 1 &&
			slices.ContainsFunc(a.Required.NodeSelectorTerms[0].MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
				return r.Operator == corev1.NodeSelectorOpIn && slices.Equal(r.Values, []string{pod.Spec.NodeName})
			}) {
			return v.Name
		}
	}
	return ""
}

// Finished reports whether a pod's containers have ended for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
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
