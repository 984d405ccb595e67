package workload

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// trim drops the bulk that nothing here reads, before an object is cached. Such
// objects are written only by patches made from the difference of two copies.
func trim(obj any) (any, error) {
	var managers []metav1.ManagedFieldsEntry
	switch o := obj.(type) {
	case *corev1.Pod:
		if trimPod(o); Pinned(o) {
			managers = []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:nodeName":{}}}`)}}
		}
	case *corev1.Node:
		o.Status.Images, o.Status.RuntimeHandlers, o.Status.VolumesInUse = nil, nil, nil
	case *appsv1.ReplicaSet:
		o.Spec.Template, o.Annotations = corev1.PodTemplateSpec{}, nil
	case *appsv1.Deployment:
		o.Spec.Template, o.Annotations = corev1.PodTemplateSpec{}, nil
	}
	if o, ok := obj.(metav1.Object); ok {
		o.SetManagedFields(managers)
		delete(o.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
	return obj, nil
}

func trimPod(pod *corev1.Pod) {
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i, c := range containers {
			containers[i] = corev1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy}
		}
	}
	pod.Spec.EphemeralContainers, pod.Spec.SecurityContext, pod.Spec.TopologySpreadConstraints = nil, nil, nil
	// Cloning lets go of the longer arrays.
	pod.Spec.Volumes = slices.Clone(slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Projected != nil || v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil
	}))
	pod.Status = corev1.PodStatus{Phase: pod.Status.Phase,
		Conditions: slices.Clone(slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type != corev1.PodReady }))}
}
