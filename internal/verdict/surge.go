package verdict

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeshed/nodeshed/internal/workload"
)

// mostSurge keeps a budget that is far out of reach from multiplying a workload.
const mostSurge = 3

// Surge is the replicas to add to a Deployment so that its budget allows an eviction.
type Surge struct {
	Deployment *appsv1.Deployment
	By         int32
	// Declined says why a surge is not made, and is empty if one can be.
	Declined string
}

// SurgeFor works out the surge for a pod that could otherwise never be evicted.
func SurgeFor(world *workload.Snapshot, p Pod) Surge {
	d := world.DeploymentOf(p.Pod)
	switch {
	case d == nil:
		return Surge{Declined: "only Deployments are surged"}
	case len(p.Budgets) != 1:
		return Surge{Declined: "more replicas do not help against two budgets"}
	case p.Handling == Returns:
		return Surge{Declined: "the new pod would land on the same node"}
	case !Ready(p.Pod) && world.Nodes[p.Spec.NodeName] != nil && workload.Readiness(world.Nodes[p.Spec.NodeName]) == corev1.ConditionTrue:
		return Surge{Declined: "the pod is not ready, and another like it would not be either"}
	case d.DeletionTimestamp != nil:
		return Surge{Declined: "the Deployment is being deleted"}
	}
	var scalers []string
	for _, hpa := range world.Autoscalers[d.Namespace] {
		if ref := hpa.Spec.ScaleTargetRef; ref.Kind == "Deployment" && ref.Name == d.Name {
			scalers = append(scalers, hpa.Name)
		}
	}
	if len(scalers) > 0 {
		return Surge{Declined: "HorizontalPodAutoscaler " + slices.Min(scalers) + " owns its replica count; raise that one's minReplicas"}
	}

	b := p.Budgets[0]
	for by := 1; by <= mostSurge; by++ {
		pods := int(b.Status.ExpectedPods) + by
		bound, err := intstr.GetScaledValueFromIntOrPercent(cmp.Or(b.Spec.MinAvailable, b.Spec.MaxUnavailable), pods, true)
		if err == nil && (b.Spec.MinAvailable != nil && bound < pods || b.Spec.MaxUnavailable != nil && bound > 0) {
			return Surge{Deployment: d, By: int32(by)}
		}
	}
	return Surge{Declined: "the budget would allow nothing with more replicas either"}
}
