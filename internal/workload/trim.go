package workload

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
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
	case *appsv1.StatefulSet:
		o.Spec.Template, o.Spec.VolumeClaimTemplates, o.Annotations = corev1.PodTemplateSpec{}, nil, nil
	case *appsv1.DaemonSet:
		spec := o.Spec.Template.Spec
		o.Spec.Template, o.Annotations = corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations}}, nil
	case *batchv1.Job:
		o.Spec.Template, o.Annotations = corev1.PodTemplateSpec{}, nil
	}
	if o, ok := obj.(metav1.Object); ok {
		o.SetManagedFields(managers)
		delete(o.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
	return obj, nil
}

func trimPod(pod *corev1.Pod) {
	pod.Spec.Volumes = keep(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Projected == nil && v.ConfigMap == nil && v.Secret == nil && v.DownwardAPI == nil
	})
	ofHostPath := func(m corev1.VolumeMount) bool {
		return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name && v.HostPath != nil })
	}
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i, c := range containers {
			containers[i] = corev1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy,
				Ports: keep(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort > 0 }), VolumeMounts: keep(c.VolumeMounts, ofHostPath)}
		}
	}
	pod.Spec.EphemeralContainers, pod.Spec.SecurityContext = nil, nil
	pod.Spec.TopologySpreadConstraints = keep(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule
	})
	pod.Status = corev1.PodStatus{Phase: pod.Status.Phase, StartTime: pod.Status.StartTime,
		Conditions: keep(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady || (c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse)
		})}
}

// keep filters into a new array, which lets go of the longer one.
func keep[T any](items []T, wanted func(T) bool) (kept []T) {
	for _, item := range items {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
