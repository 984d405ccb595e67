package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestTakeBack(t *testing.T) {
	// w-1 has a node, w-3 and then w-2 were created and have none, and a fourth was never created.
	waiting := func(s *fixture) {
		for i, node := range []string{"w-3", "w-2"} {
			m := s.machine(node)
			m.Provisioning, m.Healthy, m.Created = true, false, time.Unix(int64(i), 0)
			delete(s.Workload.Nodes, node)
		}
		s.Cluster.Pool("w").Desired++
	}
	allCreated := func(s *fixture) { s.Cluster.Pool("w").Desired = 3 }
	marked := func(s *fixture) { s.machine("w-1").Mark = &fleet.Mark{} }
	for name, c := range map[string]struct {
		by            int32
		change        func(*fixture)
		want, refusal string
	}{
		"the missing go first":             {by: 1, want: "1 []"},
		"then the longest awaited":         {by: 2, want: "1 [w-3]"},
		"all that have not come":           {by: 3, want: "1 [w-3 w-2]"},
		"never a node":                     {by: 4, refusal: "waits for only 3 machines"},
		"nor one unknown to the platform":  {by: 2, change: func(s *fixture) { allCreated(s); s.Workload.Nodes["w-3"] = build.Node("w-3") }, refusal: "would delete a node"},
		"not one that is going anyway":     {by: 2, change: inFlight(v1.ActionRemove, "w-3"), want: "1 [w-2]"},
		"a surplus is not negative":        {by: 1, change: func(s *fixture) { s.Cluster.Pool("w").Desired = 2 }, want: "0 [w-3]"},
		"down to the minimum":              {by: 2, change: func(s *fixture) { s.Cluster.Pool("w").Min = new(int32(2)) }, want: "1 [w-3]"},
		"the minimum counts removals":      {by: 2, change: both(inFlight(v1.ActionRemove, "w-1"), func(s *fixture) { s.Cluster.Pool("w").Min = new(int32(2)) }), refusal: "from 3 to 1"},
		"a rollout":                        {by: 1, change: func(s *fixture) { s.Cluster.Pool("w").RollingOut = true }, refusal: "cannot be counted"},
		"a commit":                         {by: 1, change: func(s *fixture) { s.Cluster.Pool("w").LockedBy.UID = "r" }, refusal: "cannot be counted"},
		"a size that Git restores":         {by: 1, change: func(s *fixture) { s.Cluster.Pool("w").Count = fleet.Count{Manager: "Flux", Restores: true} }, refusal: "Flux"},
		"a marked node could go instead":   {by: 1, change: marked, refusal: "w-1 is marked"},
		"and so could an unhealthy one":    {by: 1, change: func(s *fixture) { s.machine("w-1").Healthy = false }, refusal: "w-1 is marked for deletion, of low priority or unhealthy"},
		"or one of low priority":           {by: 1, change: func(s *fixture) { s.machine("w-1").Preferred = true }, refusal: "of low priority"},
		"but not where a removal names it": {by: 1, change: both(allCreated, marked), want: "0 [w-3]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture("w-1 w-2 w-3 x-1", "", nil, waiting)
			if c.change != nil {
				c.change(s)
			}
			missing, nodeless, err := DecreaseTargetSize(s.Input, s.Cluster.Pool("w"), c.by)
			var names []string
			for _, m := range nodeless {
				names = append(names, m.Node)
			}
			if got := fmt.Sprint(missing, " ", names); c.refusal == "" && (err != nil || got != c.want) {
				t.Errorf("got %s and %v, want %s", got, err, c.want)
			} else if c.refusal != "" && (!strings.Contains(fmt.Sprint(err), c.refusal) || got != "0 []") {
				t.Errorf("got %s and %v, want a refusal that says %q", got, err, c.refusal)
			}
		})
	}
}
