package workload

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// source is one kind of object in a Snapshot.
type source struct {
	resource string
	example  runtime.Object
	api      cache.Getter
}

func sources(c kubernetes.Interface) []source {
	core, apps := c.CoreV1().RESTClient(), c.AppsV1().RESTClient()
	return []source{
		{"nodes", &corev1.Node{}, core},
		{"pods", &corev1.Pod{}, core},
		{"namespaces", &corev1.Namespace{}, core},
		{"persistentvolumes", &corev1.PersistentVolume{}, core},
		{"persistentvolumeclaims", &corev1.PersistentVolumeClaim{}, core},
		{"replicasets", &appsv1.ReplicaSet{}, apps},
		{"deployments", &appsv1.Deployment{}, apps},
		{"poddisruptionbudgets", &policyv1.PodDisruptionBudget{}, c.PolicyV1().RESTClient()},
		{"volumeattachments", &storagev1.VolumeAttachment{}, c.StorageV1().RESTClient()},
		{"horizontalpodautoscalers", &autoscalingv2.HorizontalPodAutoscaler{}, c.AutoscalingV2().RESTClient()},
	}
}

func (s source) listWatch() *cache.ListWatch {
	return cache.NewListWatchFromClient(s.api, s.resource, metav1.NamespaceAll, fields.Everything())
}

// Read takes one snapshot of a cluster.
func Read(ctx context.Context, c kubernetes.Interface) (*Snapshot, error) {
	all := sources(c)
	lists := make([][]runtime.Object, len(all))
	group, ctx := errgroup.WithContext(ctx)
	for i, s := range all {
		group.Go(func() error {
			list, err := s.listWatch().ListWithContext(ctx, metav1.ListOptions{})
			if err == nil {
				lists[i], err = meta.ExtractList(list)
			}
			if err != nil {
				return fmt.Errorf("listing %s: %w", s.resource, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return NewSnapshot(slices.Concat(lists...)...), nil
}

// ReadPods lists a node's pods, past every cache.
func ReadPods(ctx context.Context, c kubernetes.Interface, node string) ([]*corev1.Pod, error) {
	list, err := c.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
	if err != nil {
		return nil, fmt.Errorf("listing the pods of node %s: %w", node, err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}

var nodeNameField = []byte(`"f:nodeName"`)

// Pinned reports whether a pod was created with its node's name in it. The
// scheduler's binding leaves no field manager, so only such a pod has one there.
func Pinned(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
		return e.FieldsV1 != nil && bytes.Contains(e.FieldsV1.GetRawBytes(), nodeNameField)
	})
}
