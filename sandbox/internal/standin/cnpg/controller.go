package cnpg

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
)

type reconciler struct{ client client.Client }

func (r reconciler) step(ctx context.Context, pg *cluster) (time.Duration, error) {
	if err := r.enforceBudgets(ctx, pg); err != nil {
		return 0, err
	}
	pods, err := standin.ListPods(ctx, r.client, pg.Namespace, labels.Set{clusterLabel: pg.Name})
	if err != nil {
		return 0, err
	}
	draining, err := r.drainingNodes(ctx, pods)
	if err != nil {
		return 0, err
	}
	wait := elect(pg, pods, draining)
	pg.Status.ReadyInstances = pods.Serving()
	for i := range pg.Spec.Instances {
		if err := r.syncInstance(ctx, pg, instanceName(pg, i+1), pods); err != nil {
			return 0, err
		}
	}
	return wait, nil
}

func instanceName(pg *cluster, serial int32) string { return fmt.Sprintf("%s-%d", pg.Name, serial) }

func commonLabels(pg *cluster) labels.Set {
	return labels.Set{clusterLabel: pg.Name, "app.kubernetes.io/managed-by": "cloudnative-pg", "app.kubernetes.io/name": "postgresql"}
}

// enforceBudgets holds the primary, and from three instances on lets one replica go at a time.
func (r reconciler) enforceBudgets(ctx context.Context, pg *cluster) error {
	budget := func(name, role string, minAvailable int32) standin.Budget {
		return standin.Budget{Namespace: pg.Namespace, Name: name, Labels: commonLabels(pg), MinAvailable: minAvailable,
			Owners: []metav1.OwnerReference{*metav1.NewControllerRef(pg, clusterKind)}, Selector: labels.Set{clusterLabel: pg.Name, roleLabel: role}}
	}
	if err := budget(pg.Name+"-primary", primary, 1).Enforce(ctx, r.client); err != nil || pg.Spec.Instances < 3 {
		return err
	}
	return budget(pg.Name, replica, pg.Spec.Instances-2).Enforce(ctx, r.client)
}

// syncInstance creates an instance's pod, or labels it with its role. The label decides which budget covers it.
func (r reconciler) syncInstance(ctx context.Context, pg *cluster, name string, pods standin.Pods) error {
	role := replica
	if name == pg.Status.CurrentPrimary {
		role = primary
	}
	own := labels.Merge(commonLabels(pg), labels.Set{roleLabel: role, "role": role, "cnpg.io/instanceName": name, "cnpg.io/podRole": "instance"})
	if pod := pods.Named(name); pod != nil {
		if pod.Labels[roleLabel] == role {
			return nil
		}
		before := pod.DeepCopy()
		pod.Labels = labels.Merge(pod.Labels, own)
		return client.IgnoreNotFound(r.client.Patch(ctx, pod, client.MergeFrom(before)))
	}
	pod := pg.Spec.Sandbox.Pod(name, own, pg, clusterKind)
	pod.Spec.Volumes = append(pod.Spec.Volumes, standin.EmptyDir("scratch-data", corev1.StorageMediumDefault), standin.EmptyDir("shm", corev1.StorageMediumMemory))
	standin.AntiAffinity(pod).PreferredDuringSchedulingIgnoredDuringExecution = []corev1.WeightedPodAffinityTerm{
		{Weight: 100, PodAffinityTerm: standin.SameNodeAs(labels.Set{clusterLabel: pg.Name})},
	}
	return pg.Spec.Sandbox.Create(ctx, r.client, pod)
}
