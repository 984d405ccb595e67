// Package workloads turns a fleet file's workloads into Kubernetes objects.
package workloads

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
	"github.com/nodeshed/nodeshed/sandbox/internal/kubelet"
)

// Objects returns a workload's namespace, controller and budget.
func Objects(w fleetfile.Workload) []client.Object {
	meta := metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}
	selector := &metav1.LabelSelector{MatchLabels: labels(w)}
	objects := []client.Object{kube.Namespace(w.Namespace)}
	switch w.Kind {
	case fleetfile.DaemonSet:
		objects = append(objects, &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template(w)}})
	case fleetfile.StatefulSet:
		set := &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
			Replicas: &w.Replicas, Selector: selector, Template: template(w), PodManagementPolicy: appsv1.ParallelPodManagement,
		}}
		addVolumes(set, w.Volumes)
		objects = append(objects, set)
	default:
		objects = append(objects, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
			Replicas: &w.Replicas, Selector: selector, Template: template(w),
		}})
	}
	if bound := cmp.Or(w.MinAvailable, w.MaxUnavailable); bound != "" {
		budget := &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector}}
		if w.MinAvailable != "" {
			budget.Spec.MinAvailable = new(intstr.Parse(bound))
		} else {
			budget.Spec.MaxUnavailable = new(intstr.Parse(bound))
		}
		objects = append(objects, budget)
	}
	return objects
}

// Ready returns nil once the workload has its replicas ready.
func Ready(ctx context.Context, api client.Client, w fleetfile.Workload) error {
	var pods corev1.PodList
	if err := api.List(ctx, &pods, client.InNamespace(w.Namespace), client.MatchingLabels(labels(w))); err != nil {
		return err
	}
	var ready int32
	for i := range pods.Items {
		if podutil.IsPodReady(&pods.Items[i]) {
			ready++
		}
	}
	if w.Kind != fleetfile.DaemonSet && ready < w.Replicas {
		return fmt.Errorf("%d of %d pods are ready", ready, w.Replicas)
	}
	return nil
}

func labels(w fleetfile.Workload) map[string]string { return map[string]string{"app": w.Name} }

func template(w fleetfile.Workload) corev1.PodTemplateSpec {
	t := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels(w), Annotations: map[string]string{
			kubelet.StartAnnotation: strconv.FormatFloat(w.StartTime.Seconds(), 'f', -1, 64),
			kubelet.StopAnnotation:  strconv.FormatFloat(w.StopTime.Seconds(), 'f', -1, 64),
		}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: w.Name, Image: "sandbox.invalid/" + w.Name,
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse(w.CPU), corev1.ResourceMemory: resource.MustParse(w.Memory),
			}},
		}}},
	}
	if w.Pool != "" {
		t.Spec.NodeSelector = map[string]string{cloud.PoolLabel: w.Pool}
		// Naming an etcd or control-plane pool must be enough to run there.
		for _, key := range []string{cloud.EtcdRole, cloud.ControlPlaneRole} {
			t.Spec.Tolerations = append(t.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
		}
	}
	if w.EmptyDir {
		t.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}
	return t
}

func addVolumes(set *appsv1.StatefulSet, count int) {
	container := &set.Spec.Template.Spec.Containers[0]
	for i := range count {
		name := fmt.Sprintf("data%d", i)
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
		set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: new(cloud.StorageClass),
				AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")}},
			},
		})
	}
}
