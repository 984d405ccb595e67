package plan

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestWhyMarkStays(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	ago := func(d time.Duration) time.Time { return now.Add(-d) }
	tainted := func(node, key string) objects {
		return objects{build.Node(node, func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: key}} })}
	}
	for name, c := range map[string]struct {
		more   objects
		change func(*fixture)
		says   string
	}{
		"an old mark in a quiet pool":    {},
		"exactly as old as the limit":    {change: func(s *fixture) { s.machine("w-1").Mark.Since = ago(DefaultStaleAfter) }},
		"another taint":                  {more: tainted("w-1", "DeletionCandidateOfClusterAutoscaler")},
		"another node is picked":         {more: tainted("w-2", autoscalerTaint)},
		"no node":                        {change: func(s *fixture) { delete(s.Workload.Nodes, "w-1") }},
		"a removal in another pool":      {change: inFlight(v1.ActionRemove, "x-1")},
		"a replacement lowers no size":   {change: inFlight(v1.ActionReplace, "w-2")},
		"a second too new":               {change: func(s *fixture) { s.machine("w-1").Mark.Since = ago(DefaultStaleAfter - time.Second) }, says: "it was written within"},
		"from a clock that is ahead":     {change: func(s *fixture) { s.machine("w-1").Mark.Since = now.Add(time.Hour) }, says: "it was written within"},
		"undated":                        {change: func(s *fixture) { s.machine("w-1").Mark.Since = time.Time{} }, says: "nothing tells"},
		"no pool":                        {change: func(s *fixture) { s.machine("w-1").Pool = "" }, says: "no pool"},
		"the size has just been written": {change: func(s *fixture) { s.Cluster.Pool("w").Resized = ago(time.Minute) }, says: "size was written"},
		"the size is on its way":         {change: func(s *fixture) { s.Cluster.Pool("w").Resizing = true }, says: "changing"},
		"a rollout":                      {change: func(s *fixture) { s.Cluster.Pool("w").RollingOut = true }, says: "changing"},
		"a commit":                       {change: func(s *fixture) { s.Cluster.Pool("w").LockedBy.UID = "r" }, says: "changing"},
		"a decrement in flight":          {change: inFlight(v1.ActionRemove, "w-2"), says: "changing"},
		"an unreachable cluster":         {change: func(s *fixture) { s.Workload = nil }, says: "could not be read"},
		"its node is picked":             {more: tainted("w-1", autoscalerTaint), says: "an autoscaler"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture("w-1 w-2 x-1", "", c.more, nil)
			m := s.machine("w-1")
			m.Mark, s.Cluster.Pool("w").Resized = &fleet.Mark{Since: ago(time.Hour)}, ago(time.Hour)
			if c.change != nil {
				c.change(s)
			}
			if got := WhyMarkStays(s.Input, m, now, DefaultStaleAfter); !strings.Contains(got, c.says) || c.says == "" && got != "" {
				t.Errorf("got %q, want %q", got, c.says)
			}
		})
	}
}
