package drain

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// ShieldedAnnotation names the annotation that nodeshed has set to keep a platform from taking a node once it is empty.
// A removal and the maintenance after it share that, and the last of them to end takes it off.
const ShieldedAnnotation = "nodeshed.io/shielded"

// shield leaves someone else's annotation theirs. An empty key does nothing.
func shield(node *corev1.Node, key string) {
	if !shielded(node, key) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, "true")
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, ShieldedAnnotation, key)
	}
}

func shielded(node *corev1.Node, key string) bool {
	return key == "" || node.Annotations[key] == "true"
}

func unshieldIfUnused(node *corev1.Node) {
	if !metav1.HasAnnotation(node.ObjectMeta, changesAnnotation) && !metav1.HasAnnotation(node.ObjectMeta, v1.AnnotationMaintenance) {
		delete(node.Annotations, node.Annotations[ShieldedAnnotation])
		delete(node.Annotations, ShieldedAnnotation)
	}
}

// MaintenanceOn returns the maintenance that RecordMaintenance has put on a node, or nil.
func MaintenanceOn(node *corev1.Node) *v1.Maintenance {
	var m v1.Maintenance
	if json.Unmarshal([]byte(node.Annotations[v1.AnnotationMaintenance]), &m) != nil || m.Removal == "" {
		return nil
	}
	return &m
}

// RecordMaintenance is fleet.Maintainer's method for a platform that keeps the record on the Node. shieldOf gives a node's shield.
func RecordMaintenance(ctx context.Context, api kubernetes.Interface, ref v1.MachineRef, shieldOf func(*corev1.Node) string, from, to *v1.Maintenance) error {
	return changeNode(ctx, api, ref.Node, func(node *corev1.Node) error {
		if now := MaintenanceOn(node); !workload.Belongs(node, ref) || (from != nil && (now == nil || now.Removal != from.Removal)) {
			return nil
		}
		if to == nil {
			delete(node.Annotations, v1.AnnotationMaintenance)
			unshieldIfUnused(node)
			return nil
		}
		record, err := json.Marshal(to)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1.AnnotationMaintenance, string(record))
		shield(node, shieldOf(node))
		return err
	})
}
