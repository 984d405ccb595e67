package drain

import (
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestRestoredUndoesOnlyOurChanges(t *testing.T) {
	const ours = `{"removal":"r","uid":"u","cordon":true,"loadBalancer":true}`
	for name, c := range map[string]struct {
		changes                        string
		keepCordon, cordoned, excluded bool
	}{
		"all ours":                 {changes: ours},
		"a drain keeps its cordon": {changes: ours, keepCordon: true, cordoned: true},
		"an admin's cordon":        {changes: `{"loadBalancer":true}`, cordoned: true},
		"an admin's label":         {changes: `{"cordon":true}`, excluded: true},
		"an unreadable record":     {changes: "{", cordoned: true, excluded: true},
	} {
		t.Run(name, func(t *testing.T) {
			node := build.Node("w-1")
			node.Annotations = map[string]string{"nodeshed.io/changes": c.changes, "team": "web"}
			node.Labels[corev1.LabelNodeExcludeBalancers] = "true"
			node.Spec.Unschedulable, node.Spec.Taints = true, []corev1.Taint{{Key: "nodeshed.io/removing"}, {Key: "gpu"}}
			cached := node.DeepCopy()

			got := restored(node, c.keepCordon)
			if _, excluded := got.Labels[corev1.LabelNodeExcludeBalancers]; got.Spec.Unschedulable != c.cordoned || excluded != c.excluded {
				t.Errorf("cordoned is %t and excluded %t", got.Spec.Unschedulable, excluded)
			}
			if !slices.Equal(got.Spec.Taints, []corev1.Taint{{Key: "gpu"}}) || !maps.Equal(got.Annotations, map[string]string{"team": "web"}) {
				t.Errorf("left taints %v and annotations %v", got.Spec.Taints, got.Annotations)
			}
			if !equality.Semantic.DeepEqual(node, cached) {
				t.Error("the node that was passed in has changed")
			}
		})
	}
}
