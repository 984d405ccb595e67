package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// maintenanceConditions are Kubernetes' own names (KEP-5683). Any version of it accepts them.
var maintenanceConditions = []corev1.NodeConditionType{"Drained", "MaintenanceInProgress"}

// The reasons of our conditions, which tell them from anyone else's.
const (
	reasonDrained = "DrainedByNodeshed"
	reasonOverdue = "OverdueAndNotReady"
)

// Describe says who drained a node, why and until when.
func Describe(m *v1.Maintenance) string {
	words := "drained"
	if m.By != "" {
		words += " by " + m.By
	}
	if m.Until != nil {
		words += " until " + m.Until.UTC().Format(time.RFC3339)
	}
	if m.Overdue {
		words += ", and still cordoned since it is not ready"
	}
	if m.Reason != "" {
		words += ": " + m.Reason
	}
	return words
}

// ShowMaintenance puts a maintenance on its Node, and keeps autoscalers away from it.
func ShowMaintenance(ctx context.Context, api kubernetes.Interface, node *corev1.Node, m *v1.Maintenance) error {
	if !KeptForMaintenance.On(node) {
		want := node.DeepCopy()
		KeptForMaintenance.put(want)
		if err := patchNode(ctx, api, node, want); err != nil {
			return err
		}
	}
	want, reason := withoutOurConditions(node), reasonDrained
	if m.Overdue {
		reason = reasonOverdue
	}
	for _, kind := range maintenanceConditions {
		if !slices.ContainsFunc(want.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }) {
			want.Status.Conditions = append(want.Status.Conditions, corev1.NodeCondition{Type: kind, Status: corev1.ConditionTrue, Reason: reason,
				Message: fmt.Sprintf("%s (removal %s)", Describe(m), m.Removal), LastTransitionTime: m.Since, LastHeartbeatTime: m.Since})
		}
	}
	return patchConditions(ctx, api, node, want)
}

// EndMaintenance takes back what ShowMaintenance wrote.
func EndMaintenance(ctx context.Context, api kubernetes.Interface, node *corev1.Node) error {
	if err := patchConditions(ctx, api, node, withoutOurConditions(node)); err != nil {
		return err
	}
	return Take(ctx, api, node.Name, KeptForMaintenance)
}

// InMaintenance reports whether a node has anything that ShowMaintenance writes.
func InMaintenance(node *corev1.Node) bool {
	return node.Annotations[workload.KeptBy] == string(KeptForMaintenance) || slices.ContainsFunc(node.Status.Conditions, ourCondition)
}

func ourCondition(c corev1.NodeCondition) bool {
	return slices.Contains(maintenanceConditions, c.Type) && (c.Reason == reasonDrained || c.Reason == reasonOverdue)
}

func withoutOurConditions(node *corev1.Node) *corev1.Node {
	want := node.DeepCopy()
	want.Status.Conditions = slices.DeleteFunc(want.Status.Conditions, ourCondition)
	return want
}

// patchConditions merges by type, so it leaves the kubelet's conditions alone. It does without them where it may not write a status.
func patchConditions(ctx context.Context, api kubernetes.Interface, from, to *corev1.Node) error {
	same := len(from.Status.Conditions) == len(to.Status.Conditions) && !slices.ContainsFunc(to.Status.Conditions, func(c corev1.NodeCondition) bool {
		return !slices.ContainsFunc(from.Status.Conditions, func(had corev1.NodeCondition) bool { return equality.Semantic.DeepEqual(had, c) })
	})
	if same {
		return nil
	}
	patch, err := client.StrategicMergeFrom(from).Data(to)
	if err == nil {
		_, err = api.CoreV1().Nodes().Patch(ctx, from.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, "status")
	}
	if client.IgnoreNotFound(err) != nil && !fleet.LacksPermission(err) {
		return fmt.Errorf("patching the conditions of node %s: %w", from.Name, err)
	}
	return nil
}

// Reopen uncordons a node, unless it has changed since it was read.
func Reopen(ctx context.Context, api kubernetes.Interface, node *corev1.Node) error {
	want := node.DeepCopy()
	want.Spec.Unschedulable = false
	return patchNode(ctx, api, node, want)
}
