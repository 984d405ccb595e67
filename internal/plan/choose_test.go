package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestChoose(t *testing.T) {
	busy := func(node string) objects { return objects{build.Pod("web-1", node), build.Pod("web-2", node)} }
	for name, c := range map[string]struct {
		objects objects
		change  func(*fixture)
		want    string
	}{
		"by name if nothing differs": {want: "1 2 3"},
		"the oldest":                 {change: func(s *fixture) { s.machine("w-1").Created = time.Unix(1, 0) }, want: "2 3 1"},
		"no node, unhealthy, outdated": {want: "3 2 1", change: func(s *fixture) {
			s.machine("w-1").Outdated, s.machine("w-2").Healthy, s.machine("w-3").Node = true, false, ""
			delete(s.Workload.Nodes, "w-3")
		}},
		"outdated before empty":            {busy("w-3"), func(s *fixture) { s.machine("w-3").Outdated = true }, "3 1 2"},
		"fewest pods":                      {append(busy("w-1"), build.Pod("db-1", "w-2")), nil, "3 2 1"},
		"DaemonSets do not count":          {objects{build.Pod("log-1", "w-1", build.OwnedBy("DaemonSet"))}, nil, "1 2 3"},
		"busy before blocked":              {append(busy("w-2"), build.Pod("db-1", "w-1"), build.Budget("db", 1, 1, 1)), nil, "3 2 1"},
		"busy before the init one":         {busy("w-2"), func(s *fixture) { s.machine("w-1").Caution = "is the init node" }, "3 2 1"},
		"busy before a volume's only copy": {append(append(busy("w-2"), build.Pod("web-3", "w-3")), build.Volume("data", build.Only(corev1.LabelHostname, "w-1"))...), nil, "3 2 1"},
		"busy before downtime":             {append(busy("w-2"), build.Pod("web-3", "db-1"), build.Pod("db-1", "w-1")), nil, "3 2 1"},
		"not both of two replicas":         {objects{build.Pod("web-1", "w-1"), build.Pod("web-2", "w-2"), build.Pod("db-1", "w-3"), build.Pod("db-2", "w-3"), build.Pod("db-3", "db-1")}, nil, "1 3 2"},
		"an operator's budget is no block": {objects{build.Pod("db-1", "w-1"), build.Budget("db", 1, 1, 1, build.OperatorsOwn), build.Pod("web-1", "w-2"), build.Budget("web", 1, 1, 1)}, nil, "3 1 2"},
		"the fullest zone":                 {objects{build.Node("w-1", build.InZone("a")), build.Node("w-2", build.InZone("b")), build.Node("w-3", build.InZone("b"))}, nil, "2 1 3"},
		"opted out goes last":              {objects{build.Node("w-1", optedOut)}, func(s *fixture) { s.machine("w-1").Healthy = false }, "2 3 1"},
		"refused goes last":                {nil, func(s *fixture) { s.machine("w-1").Objections = []fleet.Objection{{Guard: v1.GuardPaused}} }, "2 3 1"},
		"none that is going":               {nil, both(inFlight(v1.ActionRemove, "w-1"), func(s *fixture) { s.machine("w-2").Deleting = true }), "3"},
	} {
		t.Run(name, func(t *testing.T) {
			var order []string
			for _, choice := range Choose(newFixture("db-1 w-1 w-2 w-3", "", c.objects, c.change).Input, "w", 3) {
				order = append(order, strings.TrimPrefix(choice.Name, "m-w-"))
			}
			if got := strings.Join(order, " "); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestChooseKeepsZonesEven(t *testing.T) {
	build.Check(t, 200, func(t *rapid.T) {
		var names []string
		var all objects
		var left [3]int
		zoneOf := map[string]int{}
		for i, zone := range rapid.SliceOfN(rapid.IntRange(0, 2), 1, 12).Draw(t, "zones") {
			node := fmt.Sprint("w-", i)
			names, all, zoneOf[node] = append(names, node), append(all, build.Node(node, build.InZone(fmt.Sprint(zone)))), zone
			left[zone]++
			for j := range rapid.IntRange(0, 3).Draw(t, "pods") {
				all = append(all, build.Pod(fmt.Sprintf("web-%d-%d", i, j), node))
			}
		}
		// A replica outside the pool leaves every choice free of downtime, and has room for all.
		all = append(all, build.Pod("web-x", "db-1"))
		n := rapid.IntRange(1, len(names)).Draw(t, "n")
		chosen := Choose(newFixture("db-1 "+strings.Join(names, " "), "", all, nil).Input, "w", n)
		if len(chosen) != n {
			t.Fatalf("chose %d of %d", len(chosen), n)
		}
		for _, c := range chosen {
			left[zoneOf[c.Node]]--
		}
		for _, c := range chosen {
			if left[zoneOf[c.Node]] < slices.Max(left[:])-1 {
				t.Fatalf("took %s from zone %d, which leaves %v", c.Node, zoneOf[c.Node], left)
			}
		}
	})
}

func TestTargets(t *testing.T) {
	named := func(targets ...v1.Target) v1.NodeRemovalSpec { return v1.NodeRemovalSpec{Targets: targets} }
	for name, c := range map[string]struct {
		spec        v1.NodeRemovalSpec
		want, fails string
	}{
		"one machine by three names":      {spec: named(v1.Target{Name: "w-1"}, v1.Target{Name: "m-w-1"}, v1.Target{Name: "vm://w-1"}), want: "m-w-1"},
		"a pinned machine":                {spec: named(v1.Target{Name: "m-w-2", UID: build.UID("w-2")}), want: "m-w-2"},
		"the provider ID settles a claim": {spec: named(v1.Target{Name: "w-2"}), want: "m-w-2"},
		"the name has passed on":          {spec: named(v1.Target{Name: "m-w-1", UID: "earlier"}), fails: "now another machine"},
		"another machine's UID":           {spec: named(v1.Target{Name: "m-w-1", UID: build.UID("w-2")}), fails: "now another machine"},
		"one unknown name":                {spec: named(v1.Target{Name: "w-1"}, v1.Target{Name: "w-9"}), fails: "near matches"},
		"a pool":                          {spec: v1.NodeRemovalSpec{Pool: &v1.Target{Name: "w"}}, want: "m-w-1 m-w-2"},
		"a pool made anew":                {spec: v1.NodeRemovalSpec{Pool: &v1.Target{Name: "w", UID: "earlier"}}, fails: "now another pool"},
		"an unknown pool":                 {spec: v1.NodeRemovalSpec{Pool: &v1.Target{Name: "gpu"}}, fails: "no pool is named"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture("stale-1 w-1 w-2", "", nil, func(s *fixture) { s.machine("stale-1").Node = "w-2" })
			machines, err := Targets(s.Cluster, &c.spec, s.Workload)
			var names []string
			for _, m := range machines {
				names = append(names, m.Name)
			}
			var bad *fleet.InputError
			if got := strings.Join(names, " "); got != c.want || errors.As(err, &bad) != (c.fails != "") || !strings.Contains(fmt.Sprint(err), c.fails) {
				t.Errorf("got %q and %v, want %q and %q", got, err, c.want, c.fails)
			}
		})
	}
}
