package workload

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	need     need
}

// need says whether a snapshot can do without a kind that it is forbidden to list.
type need bool

const (
	required need = true
	optional need = false
)

func sources(c kubernetes.Interface) []source {
	core, apps, storage := c.CoreV1().RESTClient(), c.AppsV1().RESTClient(), c.StorageV1().RESTClient()
	admission := c.AdmissionregistrationV1().RESTClient()
	return []source{
		{"nodes", &corev1.Node{}, core, required},
		{"pods", &corev1.Pod{}, core, required},
		{"namespaces", &corev1.Namespace{}, core, required},
		{"persistentvolumes", &corev1.PersistentVolume{}, core, required},
		{"persistentvolumeclaims", &corev1.PersistentVolumeClaim{}, core, required},
		{"replicasets", &appsv1.ReplicaSet{}, apps, required},
		{"deployments", &appsv1.Deployment{}, apps, required},
		{"poddisruptionbudgets", &policyv1.PodDisruptionBudget{}, c.PolicyV1().RESTClient(), required},
		{"volumeattachments", &storagev1.VolumeAttachment{}, storage, required},
		{"horizontalpodautoscalers", &autoscalingv2.HorizontalPodAutoscaler{}, c.AutoscalingV2().RESTClient(), required},
		{"statefulsets", &appsv1.StatefulSet{}, apps, optional},
		{"jobs", &batchv1.Job{}, c.BatchV1().RESTClient(), optional},
		{"services", &corev1.Service{}, core, optional},
		{"csinodes", &storagev1.CSINode{}, storage, optional},
		{"validatingwebhookconfigurations", &admissionv1.ValidatingWebhookConfiguration{}, admission, optional},
		{"mutatingwebhookconfigurations", &admissionv1.MutatingWebhookConfiguration{}, admission, optional},
	}
}

// excused reports whether an error leaves the snapshot without this kind, and otherwise whole.
func (s source) excused(err error) bool { return s.need == optional && apierrors.IsForbidden(err) }

func (s source) listWatch() *cache.ListWatch {
	return cache.NewListWatchFromClient(s.api, s.resource, metav1.NamespaceAll, fields.Everything())
}

// Read takes one snapshot of a cluster.
func Read(ctx context.Context, c kubernetes.Interface) (*Snapshot, error) {
	all := sources(c)
	lists, forbidden := make([][]runtime.Object, len(all)), make([]string, len(all))
	group, ctx := errgroup.WithContext(ctx)
	for i, s := range all {
		group.Go(func() error {
			list, err := s.listWatch().ListWithContext(ctx, metav1.ListOptions{})
			if s.excused(err) {
				forbidden[i] = s.resource
				return nil
			}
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
	snapshot := NewSnapshot(slices.Concat(lists...)...)
	snapshot.Forbidden = slices.DeleteFunc(forbidden, func(resource string) bool { return resource == "" })
	return snapshot, nil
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
		if e.FieldsV1 == nil || !bytes.Contains(e.FieldsV1.GetRawBytes(), nodeNameField) {
			return false
		}
		// A label, an annotation or a node selector may have that name too.
		var managed struct {
			Spec struct {
				NodeName *struct{} `json:"f:nodeName"`
			} `json:"f:spec"`
		}
		return json.Unmarshal(e.FieldsV1.GetRawBytes(), &managed) == nil && managed.Spec.NodeName != nil
	})
}
