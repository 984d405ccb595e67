package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/workload"
)

// RotatingTaint has pods prefer other nodes to one that a rotation will take. Its value is the rotation's UID.
const RotatingTaint = "nodeshed.io/rotating"

// Mark is something that a node keeps while it is in service.
type Mark interface {
	// On reports whether a node needs no write to have it.
	On(*corev1.Node) bool
	put(*corev1.Node)
	take(*corev1.Node)
}

// Avoid is RotatingTaint, for a rotation.
type Avoid types.UID

func (a Avoid) is(t corev1.Taint) bool { return t.Key == RotatingTaint && t.Value == string(a) }

// On implements Mark.
func (a Avoid) On(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, a.is) }

func (a Avoid) put(node *corev1.Node) {
	// A node takes one taint of a key and an effect. One of another rotation is left over, since a pool has one at a time.
	node.Spec.Taints = append(slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == RotatingTaint }),
		corev1.Taint{Key: RotatingTaint, Value: string(a), Effect: corev1.TaintEffectPreferNoSchedule})
}

func (a Avoid) take(node *corev1.Node) { node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, a.is) }

// Keep has the cluster-autoscaler leave a node alone, for a rotation's UID or for KeptForMaintenance.
type Keep string

// KeptForMaintenance is the Keep of a node that the action Drain has left cordoned.
const KeptForMaintenance Keep = "maintenance"

// On implements Mark. Someone else's annotation does the same job, and stays theirs.
func (k Keep) On(node *corev1.Node) bool {
	return node.Annotations[workload.ScaleDownDisabled] == "true"
}

func (k Keep) put(node *corev1.Node) {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, workload.ScaleDownDisabled, "true")
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, workload.KeptBy, string(k))
}

func (k Keep) take(node *corev1.Node) {
	if node.Annotations[workload.KeptBy] == string(k) {
		delete(node.Annotations, workload.ScaleDownDisabled)
		delete(node.Annotations, workload.KeptBy)
	}
}

// MarksOn returns the marks of rotations that a node has, by rotation.
func MarksOn(node *corev1.Node) map[types.UID]Mark {
	marks := map[types.UID]Mark{}
	for _, t := range node.Spec.Taints {
		if t.Key == RotatingTaint {
			marks[types.UID(t.Value)] = Avoid(t.Value)
		}
	}
	if by := Keep(node.Annotations[workload.KeptBy]); by != "" && by != KeptForMaintenance {
		marks[types.UID(by)] = by
	}
	return marks
}

// Put gives a node a mark. still is asked before the write, and after the node was read.
func Put(ctx context.Context, api kubernetes.Interface, name string, mark Mark, still func(context.Context) error) error {
	return changeNode(ctx, api, name, func(node *corev1.Node) error {
		if mark.On(node) {
			return nil
		}
		mark.put(node)
		return still(ctx)
	})
}

// Take takes a mark off a node.
func Take(ctx context.Context, api kubernetes.Interface, name string, mark Mark) error {
	return changeNode(ctx, api, name, func(node *corev1.Node) error {
		mark.take(node)
		return nil
	})
}

// changeNode reads the node anew, as a cache may not show an earlier change yet.
func changeNode(ctx context.Context, api kubernetes.Interface, name string, change func(*corev1.Node) error) error {
	node, err := api.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	want := node.DeepCopy()
	if err := change(want); err != nil {
		return err
	}
	return patchNode(ctx, api, node, want)
}
