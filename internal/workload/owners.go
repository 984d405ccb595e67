package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Owner is the workload that a pod belongs to. A pod without a controller is its own, of the kind Pod.
type Owner struct {
	Kind string
	types.NamespacedName
}

func (o Owner) String() string { return o.Kind + " " + o.NamespacedName.String() }

// OwnerOf returns a pod's workload.
func (s *Snapshot) OwnerOf(pod *corev1.Pod) Owner {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return Owner{"Pod", Key(pod)}
	}
	if set := s.ReplicaSets[types.NamespacedName{Namespace: pod.Namespace, Name: owner.Name}]; set != nil && set.UID == owner.UID {
		owner = cmp.Or(metav1.GetControllerOfNoCopy(set), owner)
	}
	return Owner{owner.Kind, types.NamespacedName{Namespace: pod.Namespace, Name: owner.Name}}
}

// PodsOf returns a workload's pods, in no order.
func (s *Snapshot) PodsOf(owner Owner) []*corev1.Pod { return s.podsByOwner()[owner] }

func (s *Snapshot) indexOwners() map[Owner][]*corev1.Pod {
	index := map[Owner][]*corev1.Pod{}
	for _, pods := range s.Pods {
		for _, pod := range pods {
			owner := s.OwnerOf(pod)
			index[owner] = append(index[owner], pod)
		}
	}
	return index
}

// DeploymentOf returns a pod's Deployment, or nil.
func (s *Snapshot) DeploymentOf(pod *corev1.Pod) *appsv1.Deployment {
	if owner := s.OwnerOf(pod); owner.Kind == "Deployment" {
		return s.Deployments[owner.NamespacedName]
	}
	return nil
}

// JobOf returns a pod's Job, or nil.
func (s *Snapshot) JobOf(pod *corev1.Pod) *batchv1.Job {
	if owner := s.OwnerOf(pod); owner.Kind == "Job" {
		return s.Jobs[owner.NamespacedName]
	}
	return nil
}

// Predecessors returns the pods that must be ready before a pod's StatefulSet creates it again, in order.
func (s *Snapshot) Predecessors(pod *corev1.Pod) []*corev1.Pod {
	owner := s.OwnerOf(pod)
	set := s.StatefulSets[owner.NamespacedName]
	if owner.Kind != "StatefulSet" || set == nil || set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return nil
	}
	earlier := keep(s.PodsOf(owner), func(other *corev1.Pod) bool { return ordinal(other) < ordinal(pod) })
	slices.SortFunc(earlier, func(a, b *corev1.Pod) int { return ordinal(a) - ordinal(b) })
	return earlier
}

func ordinal(pod *corev1.Pod) int {
	n, _ := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:]) // a StatefulSet has named it
	return n
}

// AutoscalersOf returns the HorizontalPodAutoscalers that scale a Deployment, in order of name.
func (s *Snapshot) AutoscalersOf(d *appsv1.Deployment) []*autoscalingv2.HorizontalPodAutoscaler {
	scalers := keep(s.Autoscalers[d.Namespace], func(hpa *autoscalingv2.HorizontalPodAutoscaler) bool {
		return hpa.Spec.ScaleTargetRef.Kind == "Deployment" && hpa.Spec.ScaleTargetRef.Name == d.Name
	})
	slices.SortFunc(scalers, func(a, b *autoscalingv2.HorizontalPodAutoscaler) int { return cmp.Compare(a.Name, b.Name) })
	return scalers
}

// ControlledBy reports whether an object's controller is of a kind.
func ControlledBy(o metav1.Object, kind string) bool {
	owner := metav1.GetControllerOfNoCopy(o)
	return owner != nil && owner.Kind == kind
}

// CustomOwner returns the custom resource that owns an object, or nil.
func CustomOwner(o metav1.Object) *metav1.OwnerReference {
	for _, owner := range o.GetOwnerReferences() {
		if group := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group; !slices.Contains([]string{"", "apps", "batch"}, group) {
			return &owner
		}
	}
	return nil
}
