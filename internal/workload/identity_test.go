package workload_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/workload"
)

func TestAClusterIsKnownByItsNodes(t *testing.T) {
	for name, c := range map[string]struct {
		machines, nodes string
		change          func(*fleet.Machine)
		wrong           bool
	}{
		"one of its nodes is there":            {machines: "w-1 w-2", nodes: "w-2"},
		"only others are":                      {machines: "w-1 w-2", nodes: "x-1", wrong: true},
		"the names match, and the VMs do not":  {machines: "w-1", nodes: "w-1", change: func(m *fleet.Machine) { m.ProviderID = "vm://other" }, wrong: true},
		"it has none, and the platform agrees": {machines: "w-1! w-2!"},
		"it has none, and the platform has":    {machines: "w-1 w-2!", wrong: true},
		"no machine has joined":                {machines: "w-1", nodes: "x-1", change: func(m *fleet.Machine) { m.Provisioning = true }},
		"its last machine is going":            {machines: "w-1", nodes: "x-1", change: func(m *fleet.Machine) { m.Deleting = true }},
	} {
		cluster := build.Cluster(c.machines)
		if c.change != nil {
			c.change(cluster.Machines[0])
		}
		var nodes []runtime.Object
		for node := range strings.FieldsSeq(c.nodes) {
			nodes = append(nodes, build.Node(node))
		}
		if err := workload.NewSnapshot(nodes...).CheckIdentity(cluster); (err != nil) != c.wrong {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAConnectionKnowsItsClusterByTheNodesThatItHasSeen(t *testing.T) {
	conn, cluster := &workload.Conn{}, build.Cluster("w-1")
	namesake := build.Node("x-1")
	namesake.UID = "another"
	for i, step := range []struct {
		nodes []runtime.Object
		wrong bool
	}{
		{[]runtime.Object{build.Node("x-1")}, true},
		{[]runtime.Object{build.Node("x-1"), build.Node("w-1")}, false},
		{[]runtime.Object{build.Node("x-1")}, false},
		{[]runtime.Object{namesake}, true},
	} {
		if err := conn.CheckIdentity(workload.NewSnapshot(step.nodes...), cluster); (err != nil) != step.wrong {
			t.Errorf("step %d: got %v", i, err)
		}
	}
}
