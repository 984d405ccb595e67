package gate

import (
	"strings"
	"testing"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestThePlatformsNodeBudget(t *testing.T) {
	peer := func(action v1.Action) func(*View) {
		return func(v *View) {
			r := build.Running("peer", action, v1.StateDraining, "w-2")
			r.Status.Machines[0].Admitted = true
			v.Peers = append(v.Peers, r)
		}
	}
	for name, c := range map[string]struct {
		allowed int
		change  func(*View)
		// says is empty if the gate is open.
		says   string
		blocks bool
	}{
		"room for one":               {allowed: 1},
		"room for two":               {allowed: 2, change: peer(v1.ActionRemove)},
		"no room":                    {says: "lets 0 nodes go", blocks: true},
		"another removal has it":     {allowed: 1, change: peer(v1.ActionRemove), says: "waiting for w-2"},
		"a drain does not use it":    {allowed: 1, change: peer(v1.ActionDrain)},
		"the platform deletes one":   {allowed: 1, change: func(v *View) { v.Cluster.Machines[2].Deleting = true }, says: "waiting for w-3"},
		"a node is not ready":        {allowed: 1, change: func(v *View) { v.Cluster.Machines[2].Healthy = false }, says: "not ready already: w-3", blocks: true},
		"the target is not ready":    {change: func(v *View) { v.Cluster.Machines[0].Healthy = false }},
		"a node is still starting":   {allowed: 1, change: func(v *View) { v.Cluster.Machines[2].Healthy, v.Cluster.Machines[2].Initializing = false, true }},
		"it is waived":               {change: func(v *View) { v.Removal.Spec.Allow = []v1.Guard{v1.GuardNodeBudget} }},
		"a drain is not held to it":  {change: func(v *View) { v.Removal.Spec.Action = v1.ActionDrain }},
		"the platform has no budget": {change: func(v *View) { v.Cluster.Pool("w").NodeBudget = nil }},
	} {
		t.Run(name, func(t *testing.T) {
			removal := build.Running("r", v1.ActionRemove, v1.StateRemoving, "w-1")
			v := View{Removal: &removal, Cluster: build.Cluster("w-1 w-2 w-3 x-1!")}
			v.Cluster.Pool("w").NodeBudget = func(time.Time, int) (int, time.Time) { return c.allowed, time.Time{} }
			if c.change != nil {
				c.change(&v)
			}
			wait := nodeBudget(v, Candidate{MachineStatus: &removal.Status.Machines[0], Machine: v.Cluster.Machines[0]})
			if wait.Waiting() != (c.says != "") || !strings.Contains(wait.For, c.says) || (wait.Cause == v1.CauseNodeBudget) != c.blocks {
				t.Errorf("got %+v", wait)
			}
		})
	}
}
