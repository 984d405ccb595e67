package verdict

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeshed/nodeshed/internal/workload"
)

// Serving reports whether the pod is a ready replica of a workload that can go down.
// A Job serves nobody, and a node's own pods are needed only while it is there.
func (p Pod) Serving() bool {
	perNode := workload.ControlledBy(p.Pod, "DaemonSet") || metav1.HasAnnotation(p.ObjectMeta, corev1.MirrorPodAnnotationKey) || p.Agent()
	return Ready(p.Pod) && workload.Live(p.Pod) && !perNode && !workload.ControlledBy(p.Pod, "Job")
}

// Availability judges whether workloads keep a ready replica while some nodes are emptied.
type Availability struct {
	snapshot  *workload.Snapshot
	leaving   sets.Set[string]
	elsewhere map[workload.Owner]bool
	others    map[keeper]int32
}

type keeper struct {
	owner  workload.Owner
	budget string
}

// NewAvailability returns one for a snapshot. It remembers its answers.
func NewAvailability(snapshot *workload.Snapshot, leaving sets.Set[string]) *Availability {
	return &Availability{snapshot: snapshot, leaving: leaving, elsewhere: map[workload.Owner]bool{}, others: map[keeper]int32{}}
}

// ReadyElsewhere reports whether a workload has a ready replica on a node that stays.
func (a *Availability) ReadyElsewhere(owner workload.Owner) bool {
	ready, known := a.elsewhere[owner]
	if !known {
		ready = slices.ContainsFunc(a.snapshot.PodsOf(owner), func(pod *corev1.Pod) bool {
			node := a.snapshot.Nodes[pod.Spec.NodeName]
			return node != nil && !a.leaving.Has(node.Name) && workload.Readiness(node) == corev1.ConditionTrue && Ready(pod) && workload.Live(pod)
		})
		a.elsewhere[owner] = ready
	}
	return ready
}

// BudgetKeepsOne reports whether a pod's budget needs more healthy pods than other workloads could supply.
func (a *Availability) BudgetKeepsOne(p Pod) bool {
	if len(p.Budgets) != 1 {
		return len(p.Budgets) > 1 // no eviction passes two
	}
	return p.Budgets[0].Status.DesiredHealthy > a.othersUnderBudget(p)
}

// BudgetNeedsAll reports whether a pod's only budget has no pod to spare once its workload has so many replicas.
func (a *Availability) BudgetNeedsAll(p Pod, replicas int32) bool {
	needed := p.Budgets[0].Status.DesiredHealthy
	return needed >= replicas && needed >= replicas+a.othersUnderBudget(p)
}

// othersUnderBudget counts the pods of other workloads that a pod's first budget covers.
func (a *Availability) othersUnderBudget(p Pod) int32 {
	b := p.Budgets[0]
	key := keeper{a.snapshot.OwnerOf(p.Pod), b.Name}
	others, known := a.others[key]
	if !known {
		selector, _ := metav1.LabelSelectorAsSelector(b.Spec.Selector) // it has matched the pod
		for _, pod := range a.snapshot.PodsIn(p.Namespace) {
			if workload.Live(pod) && selector.Matches(labels.Set(pod.Labels)) && a.snapshot.OwnerOf(pod) != key.owner {
				others++
			}
		}
		a.others[key] = others
	}
	return others
}

// Exposed reports whether evictions alone could leave a pod's workload with no ready replica.
func (a *Availability) Exposed(p Pod) bool {
	return p.Serving() && !a.ReadyElsewhere(a.snapshot.OwnerOf(p.Pod)) && !a.BudgetKeepsOne(p)
}
