package workload

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestNodeOf(t *testing.T) {
	snapshot := NewSnapshot(build.Node("w-1"), build.Node("w-2"), build.Node("bare", func(n *corev1.Node) { n.Spec.ProviderID = "" }))
	for name, c := range map[string]struct{ node, providerID, want string }{
		"both agree":                   {"w-1", "vm://w-1", "w-1"},
		"the name is not known yet":    {"", "vm://w-2", "w-2"},
		"the provider ID decides":      {"w-1", "vm://w-2", "w-2"},
		"another VM took the name":     {"w-1", "vm://gone", ""},
		"a node without a provider ID": {"bare", "vm://bare", "bare"},
		"a machine without one":        {"w-1", "", "w-1"},
		"a machine with neither":       {"", "", ""},
	} {
		if got := snapshot.NodeOf(v1.MachineRef{Node: c.node, ProviderID: c.providerID}); got != snapshot.Nodes[c.want] {
			t.Errorf("%s: got %v, want node %q", name, got, c.want)
		}
	}
}

func TestPinnedAlsoInTheCache(t *testing.T) {
	for name, c := range map[string]struct {
		fields string
		want   bool
	}{
		"created with a node":    {`{"f:spec":{"f:nodeName":{}}}`, true},
		"bound by the scheduler": {`{"f:spec":{"f:nodeSelector":{}}}`, false},
		"nominated":              {`{"f:status":{"f:nominatedNodeName":{}}}`, false},
		"a variable of the name": {`{"f:spec":{"f:containers":{"k:{\"name\":\"c\"}":{"f:env":{"k:{\"name\":\"nodeName\"}":{}}}}}}`, false},
	} {
		pod := build.Pod("web-1", "w-1")
		pod.ManagedFields = append(pod.ManagedFields, build.Managed("kube-controller-manager", c.fields))
		cached, err := trim(pod.DeepCopy())
		if err != nil || Pinned(pod) != c.want || Pinned(cached.(*corev1.Pod)) != c.want {
			t.Errorf("%s: want %t before and after trimming (%v)", name, c.want, err)
		}
	}
}
