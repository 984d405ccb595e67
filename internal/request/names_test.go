package request

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

func TestFindRemoval(t *testing.T) {
	removals := []v1.NodeRemoval{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "fleet", Name: "retire"},
		Status:     v1.NodeRemovalStatus{Machines: []v1.MachineStatus{{MachineRef: v1.MachineRef{Name: "m-1", Node: "w-1", ProviderID: "aws:///a/I-1"}}}},
	}}
	for typed, want := range map[string]bool{
		"retire": true, "fleet/retire": true, "noderemoval.nodeshed.io/retire": true, "W-1": true, "node/w-1": true, "machine/m-1": true, "aws:///a/i-1": true,
		"other/retire": false, "node/retire": false, "pod/w-1": false, "gce://other/a/w-1": false, "": false,
	} {
		if _, err := findRemoval(removals, nil, typed); (err == nil) != want {
			t.Errorf("%q: got %v", typed, err)
		}
	}
}

func TestARemovalThatIsNotAcceptedYetIsFoundByItsNode(t *testing.T) {
	removals := []v1.NodeRemoval{
		{ObjectMeta: metav1.ObjectMeta{Name: "earlier"}, Status: v1.NodeRemovalStatus{Phase: v1.PhaseCancelled,
			Machines: []v1.MachineStatus{{MachineRef: v1.MachineRef{Name: "m-1", Node: "w-1"}}}}},
		{ObjectMeta: metav1.ObjectMeta{Name: "pending"}, Spec: v1.NodeRemovalSpec{Targets: []v1.Target{{Name: "m-1", UID: "u-1"}}}},
	}
	if r, err := findRemoval(removals, map[types.UID]string{"u-1": "w-1"}, "w-1"); err != nil || r.Name != "pending" {
		t.Errorf("got %v, %v", r, err)
	}
}
