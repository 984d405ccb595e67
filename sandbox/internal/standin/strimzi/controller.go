package strimzi

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
)

type reconciler struct{ client client.Client }

func (r reconciler) step(ctx context.Context, k *kafka) (time.Duration, error) {
	if err := budget(k).Enforce(ctx, r.client); err != nil {
		return 0, err
	}
	pods, err := standin.ListPods(ctx, r.client, k.Namespace, selector(k))
	if err != nil {
		return 0, err
	}
	if err := r.createBrokers(ctx, k, pods); err != nil {
		return 0, err
	}
	return r.roll(ctx, k, pods)
}

func selector(k *kafka) labels.Set {
	return labels.Set{clusterLabel: k.Name, kindLabel: kafkaKind.Kind, nameLabel: k.Name + brokerSuffix}
}

func commonLabels(k *kafka) labels.Set {
	return labels.Merge(selector(k), labels.Set{"strimzi.io/component-type": "kafka", "app.kubernetes.io/managed-by": "strimzi-cluster-operator"})
}

// owners names the Kafka as an owner that is not the controller, as upstream does.
func owners(k *kafka) []metav1.OwnerReference {
	owner := metav1.NewControllerRef(k, kafkaKind)
	owner.Controller = new(false)
	return []metav1.OwnerReference{*owner}
}

// budget is what Strimzi makes of a Kafka's maxUnavailable, which is 1, or 0 for the legacy mode.
func budget(k *kafka) standin.Budget {
	b := standin.Budget{Namespace: k.Namespace, Name: k.Name + brokerSuffix, Labels: commonLabels(k), Owners: owners(k),
		Selector: selector(k), MinAvailable: k.Spec.Replicas - 1}
	if k.Spec.Sandbox.Legacy {
		b.MinAvailable = k.Spec.Replicas
	}
	return b
}

func (r reconciler) createBrokers(ctx context.Context, k *kafka, pods standin.Pods) error {
	set := &podSet{ObjectMeta: metav1.ObjectMeta{Namespace: k.Namespace, Name: k.Name + brokerSuffix}}
	if _, err := controllerutil.CreateOrUpdate(ctx, r.client, set, func() error {
		set.Labels, set.OwnerReferences, set.Spec.Selector.MatchLabels = commonLabels(k), owners(k), selector(k)
		return nil
	}); err != nil {
		return err
	}
	for i := range k.Spec.Replicas {
		name := fmt.Sprintf("%s-%d", set.Name, i)
		if pods.Named(name) != nil {
			continue
		}
		own := labels.Merge(commonLabels(k), labels.Set{"strimzi.io/controller": "strimzipodset", "strimzi.io/controller-name": set.Name, "strimzi.io/pod-name": name})
		pod := k.Spec.Sandbox.Pod(name, own, set, podSetKind)
		pod.Spec.Volumes = append(pod.Spec.Volumes, standin.EmptyDir("strimzi-tmp", corev1.StorageMediumMemory))
		if err := k.Spec.Sandbox.Create(ctx, r.client, pod); err != nil {
			return err
		}
	}
	return nil
}

// roll deletes a marked broker. Its successor has the same name, and no mark.
func (r reconciler) roll(ctx context.Context, k *kafka, pods standin.Pods) (time.Duration, error) {
	pod := nextToRoll(pods, k.Spec.Replicas)
	if pod == nil {
		k.Status.RollAt = nil
		return 0, nil
	}
	if k.Status.RollAt == nil {
		k.Status.RollAt = k.Spec.Sandbox.MoveEnd()
	}
	if wait := standin.Until(k.Status.RollAt); wait > 0 {
		return wait, nil
	}
	k.Status.RollAt = nil
	return 0, client.IgnoreNotFound(r.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}))
}

// nextToRoll returns a marked broker whose peers all serve.
func nextToRoll(pods standin.Pods, replicas int32) *corev1.Pod {
	for i := range pods {
		pod, peers := &pods[i], pods.Serving()
		if standin.Serving(pod) {
			peers--
		}
		if pod.Annotations[rollAnnotation] == "true" && !standin.Gone(pod) && peers >= replicas-1 {
			return pod
		}
	}
	return nil
}
