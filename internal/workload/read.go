package workload

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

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

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// kind is one kind of object in a Snapshot.
type kind struct {
	resource string
	example  runtime.Object
	api      cache.Getter
	need     need
}

// need says whether a snapshot can do without a kind that cannot be listed.
type need int

const (
	optional need = iota
	// required kinds may be missing only for Rights that are Limited, and essential ones never.
	required
	essential
)

// Rights says what is expected of an account.
type Rights bool

const (
	// Full rights include all that a safe deletion needs.
	Full Rights = false
	// Limited rights may be as few as those of kubectl drain: what is forbidden is done without, and what cannot be watched is polled.
	Limited Rights = true
)

// In returns these rights for the cluster that is reached without a Secret. A Secret's are expected to be full.
func (r Rights) In(c *fleet.Cluster) Rights { return r && Rights(c.Access.Local) }

// excuses reports whether a snapshot is made in spite of a failure to list.
func (r Rights) excuses(k kind, err error) bool {
	return k.need == optional || (r == Limited && k.need == required && apierrors.IsForbidden(err))
}

// The resources that are looked for in Snapshot.Missing.
const (
	// Autoscalers are those without which no surge is safe.
	Autoscalers = "horizontalpodautoscalers"
	// DaemonSets are needed only by a rotation.
	DaemonSets  = "daemonsets"
	Deployments = "deployments"
	Budgets     = "poddisruptionbudgets"

	nodeResource, volumeResource, claimResource = "nodes", "persistentvolumes", "persistentvolumeclaims"
)

// LacksVolumes reports whether a pod's claims cannot be followed to their volumes.
func (s *Snapshot) LacksVolumes() bool {
	return s.Missing[volumeResource] != nil || s.Missing[claimResource] != nil
}

func kinds(c kubernetes.Interface) []kind {
	core, apps, storage := c.CoreV1().RESTClient(), c.AppsV1().RESTClient(), c.StorageV1().RESTClient()
	admission := c.AdmissionregistrationV1().RESTClient()
	return []kind{
		{nodeResource, &corev1.Node{}, core, essential},
		{"pods", &corev1.Pod{}, core, essential},
		{"namespaces", &corev1.Namespace{}, core, required},
		{volumeResource, &corev1.PersistentVolume{}, core, required},
		{claimResource, &corev1.PersistentVolumeClaim{}, core, required},
		{"replicasets", &appsv1.ReplicaSet{}, apps, required},
		{Deployments, &appsv1.Deployment{}, apps, required},
		{Budgets, &policyv1.PodDisruptionBudget{}, c.PolicyV1().RESTClient(), required},
		{"volumeattachments", &storagev1.VolumeAttachment{}, storage, required},
		{Autoscalers, &autoscalingv2.HorizontalPodAutoscaler{}, c.AutoscalingV2().RESTClient(), optional},
		{"statefulsets", &appsv1.StatefulSet{}, apps, optional},
		{DaemonSets, &appsv1.DaemonSet{}, apps, optional},
		{"jobs", &batchv1.Job{}, c.BatchV1().RESTClient(), optional},
		{"services", &corev1.Service{}, core, optional},
		{"csinodes", &storagev1.CSINode{}, storage, optional},
		{"validatingwebhookconfigurations", &admissionv1.ValidatingWebhookConfiguration{}, admission, optional},
		{"mutatingwebhookconfigurations", &admissionv1.MutatingWebhookConfiguration{}, admission, optional},
	}
}

func (k kind) listWatch() *cache.ListWatch {
	return cache.NewListWatchFromClient(k.api, k.resource, metav1.NamespaceAll, fields.Everything())
}

func (k kind) list(ctx context.Context, silence time.Duration, opts metav1.ListOptions) ([]runtime.Object, error) {
	ctx, _, stop := monitorSilence(ctx, silence, func() bool { return false })
	defer stop(nil)
	list, err := k.listWatch().ListWithContext(ctx, opts)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return meta.ExtractList(list)
}

// Read takes one snapshot of a cluster.
// nodesVersion, if known, is that of a list of its Nodes which has just been made.
func Read(ctx context.Context, c kubernetes.Interface, rights Rights, nodesVersion string) (*Snapshot, error) {
	return read(ctx, c, rights, nodesVersion, listSilence)
}

func read(ctx context.Context, c kubernetes.Interface, rights Rights, nodesVersion string, silence time.Duration) (*Snapshot, error) {
	all := kinds(c)
	lists, failures := make([][]runtime.Object, len(all)), make([]error, len(all))
	group, groupCtx := errgroup.WithContext(ctx)
	for i, k := range all {
		var opts metav1.ListOptions
		if k.resource == nodeResource && nodesVersion != "" {
			// An API server confirms that a resource's cache is current only once in 100 ms, so asking again would wait that long.
			opts = metav1.ListOptions{ResourceVersion: nodesVersion, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan}
		}
		group.Go(func() error {
			if lists[i], failures[i] = k.list(groupCtx, silence, opts); failures[i] != nil && !rights.excuses(k, failures[i]) {
				return fmt.Errorf("listing %s: %w", k.resource, failures[i])
			}
			return nil
		})
	}
	if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
		return nil, err
	}
	snapshot := NewSnapshot(slices.Concat(lists...)...)
	snapshot.Missing = map[string]error{}
	for i, err := range failures {
		if err != nil {
			snapshot.Missing[all[i].resource] = err
		}
	}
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
