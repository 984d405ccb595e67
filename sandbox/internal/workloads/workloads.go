// Package workloads turns a fleet file's workloads into Kubernetes objects.
package workloads

import (
	"cmp"
	"context"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/keda"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
)

// Cluster is the API server that takes the workloads.
type Cluster struct {
	Client   client.Client
	StandIns *standin.Host
}

// Apply creates or updates a workload, with its namespace, budget, autoscaler and Service.
func (c Cluster) Apply(ctx context.Context, w fleetfile.Workload) error {
	needed := []client.Object{kube.Namespace(w.Namespace)}
	if w.LocalVolumes {
		needed = append(needed, cloud.LocalClass())
	}
	if err := kube.Ensure(ctx, c.Client, needed...); err != nil {
		return err
	}
	if err := c.applyPods(ctx, w); err != nil {
		return err
	}
	var objects []client.Object
	if w.MinAvailable != "" || w.MaxUnavailable != "" {
		objects = append(objects, budget(w))
	}
	if w.Autoscaler != nil {
		objects = append(objects, autoscaler(w))
	}
	if w.LoadBalancer != "" {
		objects = append(objects, loadBalancer(w))
	}
	return kube.Apply(ctx, c.Client, objects...)
}

func (c Cluster) applyPods(ctx context.Context, w fleetfile.Workload) error {
	pod := template(w)
	switch w.Kind {
	case fleetfile.Deployment:
		return kube.Apply(ctx, c.Client, &appsv1.Deployment{ObjectMeta: meta(w), Spec: appsv1.DeploymentSpec{
			Replicas: &w.Replicas, Selector: selector(w.Name), Template: pod,
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.DeploymentStrategyType(w.Strategy)},
		}})
	case fleetfile.StatefulSet:
		return kube.Apply(ctx, c.Client, &appsv1.StatefulSet{ObjectMeta: meta(w), Spec: appsv1.StatefulSetSpec{
			Replicas: &w.Replicas, Selector: selector(w.Name), Template: pod, VolumeClaimTemplates: claims(w),
			PodManagementPolicy: appsv1.ParallelPodManagement,
		}})
	case fleetfile.DaemonSet:
		return kube.Apply(ctx, c.Client, &appsv1.DaemonSet{ObjectMeta: meta(w), Spec: appsv1.DaemonSetSpec{Selector: selector(w.Name), Template: pod}})
	// A Job's template and a Pod's spec are immutable, so one that exists is left alone.
	case fleetfile.Job:
		return kube.Ensure(ctx, c.Client, &batchv1.Job{ObjectMeta: meta(w), Spec: batchv1.JobSpec{
			Parallelism: &w.Replicas, Completions: &w.Replicas, BackoffLimit: w.BackoffLimit, Template: pod,
		}})
	case fleetfile.Pod:
		pod.Namespace, pod.Name = w.Namespace, w.Name
		return kube.Ensure(ctx, c.Client, &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})
	}
	return c.StandIns.Apply(ctx, operators[w.Kind], w, standin.Settings{
		Template: pod, Claims: claims(w), MoveTime: metav1.Duration{Duration: w.MoveTime}, Legacy: w.Legacy,
	})
}

func meta(w fleetfile.Workload) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}
}

func podLabels(workload string) map[string]string { return map[string]string{"app": workload} }

func selector(workload string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: podLabels(workload)}
}

func budget(w fleetfile.Workload) *policyv1.PodDisruptionBudget {
	pdb := &policyv1.PodDisruptionBudget{ObjectMeta: meta(w), Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector(w.Name)}}
	bound := new(intstr.Parse(cmp.Or(w.MinAvailable, w.MaxUnavailable)))
	if w.MinAvailable != "" {
		pdb.Spec.MinAvailable = bound
	} else {
		pdb.Spec.MaxUnavailable = bound
	}
	return pdb
}

func autoscaler(w fleetfile.Workload) client.Object {
	a, target := w.Autoscaler, autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: w.Kind, Name: w.Name}
	if a.Kind == fleetfile.KEDA {
		return &keda.ScaledObject{ObjectMeta: meta(w), Spec: keda.Spec{ScaleTargetRef: target, MinReplicaCount: a.MinReplicas, MaxReplicaCount: &a.MaxReplicas}}
	}
	return &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: meta(w), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: target, MinReplicas: a.MinReplicas, MaxReplicas: a.MaxReplicas,
	}}
}

func loadBalancer(w fleetfile.Workload) *corev1.Service {
	return &corev1.Service{ObjectMeta: meta(w), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicy(w.LoadBalancer),
		Selector: podLabels(w.Name), Ports: []corev1.ServicePort{{Port: 80}},
	}}
}
