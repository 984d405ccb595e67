package verdict

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/nodeshed/nodeshed/internal/workload"
)

// maxSurge keeps a budget that is far out of reach from multiplying a workload.
const maxSurge = 3

// ScaledObject is KEDA's kind. It owns a HorizontalPodAutoscaler, and undoes any edit of that.
const ScaledObject = "ScaledObject"

// Surge is the replicas to add to a Deployment before its pods are evicted.
type Surge struct {
	Deployment *appsv1.Deployment
	By         int32
	// Declined says why a surge is not made, and is empty if one can be.
	Declined string
}

// SurgeFor works out the surge for a pod whose Deployment would go down, or whose budget never lets it go.
func SurgeFor(snapshot *workload.Snapshot, p Pod) Surge {
	d := snapshot.DeploymentOf(p.Pod)
	node := snapshot.Nodes[p.Spec.NodeName]
	switch {
	case d == nil:
		return Surge{Declined: "only Deployments are surged"}
	case len(p.Budgets) > 1:
		return Surge{Declined: "more replicas do not help against two budgets"}
	case p.Handling == Returns:
		return Surge{Declined: "the new pod would land on the same node"}
	case !Ready(p.Pod) && node != nil && workload.Readiness(node) == corev1.ConditionTrue:
		return Surge{Declined: "the pod is not ready, and another like it would not be either"}
	case d.DeletionTimestamp != nil:
		return Surge{Declined: "the Deployment is being deleted"}
	case snapshot.Missing[workload.Autoscalers] != nil:
		return Surge{Declined: "HorizontalPodAutoscalers cannot be listed, and one could undo the surge"}
	}
	by := replicasToAdd(p)
	if by == 0 {
		return Surge{Declined: "the budget would allow nothing with more replicas either"}
	}
	if why := cmp.Or(singleton(snapshot, d, p), unscalable(snapshot.AutoscalersOf(d), ptr.Deref(d.Spec.Replicas, 1)+by)); why != "" {
		return Surge{Declined: why}
	}
	return Surge{Deployment: d, By: by}
}

// replicasToAdd returns 0 if no small number opens the pod's budget.
func replicasToAdd(p Pod) int32 {
	if len(p.Budgets) == 0 {
		return 1
	}
	b := p.Budgets[0]
	for by := 1; by <= maxSurge; by++ {
		pods := int(b.Status.ExpectedPods) + by
		bound, err := intstr.GetScaledValueFromIntOrPercent(cmp.Or(b.Spec.MinAvailable, b.Spec.MaxUnavailable), pods, true)
		if err == nil && ((b.Spec.MinAvailable != nil && bound < pods) || (b.Spec.MaxUnavailable != nil && bound > 0)) {
			return int32(by)
		}
	}
	return 0
}

// singleton says why a Deployment must not run a further copy, if it must not.
func singleton(snapshot *workload.Snapshot, d *appsv1.Deployment, p Pod) string {
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return "its strategy is Recreate, so it must not run a second copy"
	}
	if rolling := d.Spec.Strategy.RollingUpdate; rolling != nil && rolling.MaxSurge != nil && ptr.Deref(d.Spec.Replicas, 1) == 1 {
		if extra, err := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, 1, true); err == nil && extra == 0 {
			return "it has one replica and maxSurge 0, so it must not run a second copy"
		}
	}
	if owner := cmp.Or(metav1.GetControllerOfNoCopy(d), workload.CustomOwner(d)); owner != nil {
		return fmt.Sprintf("%s %s owns the Deployment, and with it the replica count", owner.Kind, owner.Name)
	}
	for _, v := range p.Spec.Volumes {
		if v.PersistentVolumeClaim != nil && snapshot.LacksVolumes() {
			return "its claim " + v.PersistentVolumeClaim.ClaimName + " cannot be read, and may be ReadWriteOnce"
		}
		claim := snapshot.ClaimOf(p.Pod, v)
		if claim != nil && v.Ephemeral == nil && !slices.ContainsFunc(claim.Spec.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool {
			return mode == corev1.ReadWriteMany || mode == corev1.ReadOnlyMany
		}) {
			return "its claim " + claim.Name + " is ReadWriteOnce, so a second copy could not mount it elsewhere"
		}
	}
	return ""
}

// unscalable says why a Deployment's autoscaler cannot be held at a count, if it cannot.
func unscalable(scalers []*autoscalingv2.HorizontalPodAutoscaler, to int32) string {
	if len(scalers) == 0 {
		return ""
	}
	hpa := scalers[0]
	owner := metav1.GetControllerOfNoCopy(hpa)
	switch {
	case len(scalers) > 1:
		return "HorizontalPodAutoscalers " + hpa.Name + " and " + scalers[1].Name + " both scale it"
	case owner != nil && owner.Kind != ScaledObject:
		return fmt.Sprintf("%s %s owns its HorizontalPodAutoscaler %s", owner.Kind, owner.Name, hpa.Name)
	case hpa.Spec.MaxReplicas < to:
		return fmt.Sprintf("HorizontalPodAutoscaler %s allows at most %d replicas; raise that to %d", hpa.Name, hpa.Spec.MaxReplicas, to)
	}
	return ""
}
