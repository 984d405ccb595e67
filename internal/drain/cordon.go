// Package drain empties nodes: it cordons, evicts, escalates, surges and waits
// for volumes. Nothing in it sleeps; callers come back when a watch fires.
// A "budget" is a PodDisruptionBudget (PDB).
package drain

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/retry"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

const (
	changesAnnotation = "nodeshed.io/changes"
	fieldManager      = "nodeshed"
)

// changes is written to a Node together with the changes that it lists, so
// that undoing them takes back what we did and nothing that was there before.
type changes struct {
	Removal      string    `json:"removal"`
	UID          types.UID `json:"uid"`
	Cordon       bool      `json:"cordon,omitempty"`
	LoadBalancer bool      `json:"loadBalancer,omitempty"`
	// ExcludedAt is when the node was taken out of load balancers.
	ExcludedAt metav1.MicroTime `json:"excludedAt,omitzero"`
}

func changesOf(node *corev1.Node) (c changes) {
	_ = json.Unmarshal([]byte(node.Annotations[changesAnnotation]), &c) // no annotation, no changes
	return c
}

func ourTaint(t corev1.Taint) bool { return t.Key == verdict.TaintKey }

// CordonedBy returns the removal whose changes are on a node. Our taint alone has no owner.
func CordonedBy(node *corev1.Node) (removal fleet.Owner, changed bool) {
	made := changesOf(node)
	return fleet.Owner{Name: made.Removal, UID: made.UID}, made.UID != "" || slices.ContainsFunc(node.Spec.Taints, ourTaint)
}

// ExcludedAt returns when nodeshed took a node out of load balancers, if it did, and whether the node is out of them.
func ExcludedAt(node *corev1.Node) (at time.Time, excluded bool) {
	return changesOf(node).ExcludedAt.Time, metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers)
}

// Closure is how a node is to be closed.
type Closure struct {
	Removal fleet.Owner
	// Exclude takes it out of load balancers too.
	Exclude bool
	// Shield is that of its fleet.Machine.
	Shield string
	Now    time.Time
}

// AppliedTo reports whether a node is closed in this way already.
func (c Closure) AppliedTo(node *corev1.Node) bool {
	made := changesOf(node)
	loadBalancers := !made.LoadBalancer
	if c.Exclude {
		loadBalancers = metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers)
	}
	return made.UID == c.Removal.UID && node.Spec.Unschedulable && slices.ContainsFunc(node.Spec.Taints, ourTaint) && loadBalancers && shielded(node, c.Shield)
}

// Cordon makes a node unschedulable and taints it. Called again, it puts back
// whatever has been stripped. still is asked before any write, and after the node was read.
func Cordon(ctx context.Context, api kubernetes.Interface, node *corev1.Node, c Closure, still func() error) (err error) {
	if fleet.InProcess(c.Removal.UID) {
		// Its heartbeat changes the node faster than a poll may show that, and only the node says that it is still this drain's.
		if node, err = api.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{}); err != nil {
			return client.IgnoreNotFound(err)
		}
		if by := changesOf(node).UID; by != "" && by != c.Removal.UID {
			return ErrTakenOver
		}
	}
	want, made := node.DeepCopy(), changesOf(node)
	made.Removal, made.UID = c.Removal.Name, c.Removal.UID
	if !want.Spec.Unschedulable {
		want.Spec.Unschedulable, made.Cordon = true, true
	}
	switch {
	case c.Exclude && !metav1.HasLabel(want.ObjectMeta, corev1.LabelNodeExcludeBalancers):
		metav1.SetMetaDataLabel(&want.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
		made.LoadBalancer, made.ExcludedAt = true, metav1.NewMicroTime(c.Now)
	case !c.Exclude && made.LoadBalancer:
		delete(want.Labels, corev1.LabelNodeExcludeBalancers)
		made.LoadBalancer, made.ExcludedAt = false, metav1.MicroTime{}
	}
	if !slices.ContainsFunc(want.Spec.Taints, ourTaint) {
		want.Spec.Taints = append(want.Spec.Taints, corev1.Taint{Key: verdict.TaintKey, Effect: corev1.TaintEffectNoSchedule})
	}
	shield(want, c.Shield)
	note, err := json.Marshal(made)
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&want.ObjectMeta, changesAnnotation, string(note))
	if equality.Semantic.DeepEqual(node, want) {
		return nil
	}
	if err := still(); err != nil {
		return err
	}
	return patchNode(ctx, api, node, want)
}

// Reserve names the removal on a node that no removal has changed, for Restore to take back.
// The cordon of an operator that stalled can then no longer land.
func Reserve(ctx context.Context, api kubernetes.Interface, name string, removal fleet.Owner) error {
	node, err := api.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil || changesOf(node).UID != "" {
		return client.IgnoreNotFound(err)
	}
	note, err := json.Marshal(changes{Removal: removal.Name, UID: removal.UID})
	if err != nil {
		return err
	}
	want := node.DeepCopy()
	metav1.SetMetaDataAnnotation(&want.ObjectMeta, changesAnnotation, string(note))
	if err := patchNode(ctx, api, node, want); !retry.Denied(err) {
		return err
	}
	return nil // and so is the cordon
}

// Acquire is Reserve for a drain that no operator keeps apart from others. It fails if a removal that is
// not among the dead has the node. What a dead one has changed becomes this one's to undo.
func Acquire(ctx context.Context, api kubernetes.Interface, name string, removal fleet.Owner, dead sets.Set[types.UID]) error {
	return changeNode(ctx, api, name, func(node *corev1.Node) error {
		made := changesOf(node)
		if made.UID != "" && made.UID != removal.UID && !dead.Has(made.UID) {
			return fmt.Errorf("removal %s has node %s; if that no longer runs, `nodeshed doctor --fix` frees the node", made.Removal, name)
		}
		made.Removal, made.UID = removal.Name, removal.UID
		note, err := json.Marshal(made)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, changesAnnotation, string(note))
		return err
	})
}

// Restore undoes Cordon. It reads the node anew, as a cache may not show the cordon yet.
func Restore(ctx context.Context, api kubernetes.Interface, name string, removal fleet.Owner, keepCordon bool) error {
	node, err := api.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil || changesOf(node).UID != removal.UID {
		return client.IgnoreNotFound(err)
	}
	return patchNode(ctx, api, node, restored(node, keepCordon))
}

// Uncordon makes a node schedulable, whoever cordoned it, and drops anything that a removal left on it.
func Uncordon(ctx context.Context, api kubernetes.Interface, name string) error {
	node, err := api.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	want := restored(node, false)
	want.Spec.Unschedulable = false
	return patchNode(ctx, api, node, want)
}

func restored(node *corev1.Node, keepCordon bool) *corev1.Node {
	want, made := node.DeepCopy(), changesOf(node)
	if made.Cordon && !keepCordon {
		want.Spec.Unschedulable = false
	}
	if made.LoadBalancer {
		delete(want.Labels, corev1.LabelNodeExcludeBalancers)
	}
	want.Spec.Taints = slices.DeleteFunc(want.Spec.Taints, ourTaint)
	delete(want.Annotations, changesAnnotation)
	unshieldIfUnused(want)
	return want
}

func patchNode(ctx context.Context, api kubernetes.Interface, from, to *corev1.Node) error {
	if equality.Semantic.DeepEqual(from, to) {
		return nil
	}
	patch, err := client.MergeFromWithOptions(from, client.MergeFromWithOptimisticLock{}).Data(to)
	if err == nil {
		_, err = api.CoreV1().Nodes().Patch(ctx, from.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("patching node %s: %w", from.Name, err)
	}
	return nil
}
