package plan

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/workload"
)

type objects = []runtime.Object

// fixture is an Input that a test case can change.
type fixture struct{ Input }

// newFixture asks to remove some nodes of a build.Cluster. A Node among the objects replaces the plain one.
func newFixture(machines, targets string, more objects, change func(*fixture)) *fixture {
	s := &fixture{Input{Cluster: build.Cluster(machines), Spec: &v1.NodeRemovalSpec{Action: v1.ActionRemove}}}
	var all objects
	for _, m := range s.Cluster.Machines {
		all = append(all, build.Node(m.Node))
	}
	s.Workload = workload.NewSnapshot(append(all, more...)...)
	for node := range strings.FieldsSeq(targets) {
		s.Targets = append(s.Targets, s.machine(node))
	}
	if change != nil {
		change(s)
	}
	return s
}

func (s *fixture) machine(node string) *fleet.Machine { return s.Cluster.Machine(build.UID(node)) }

func inFlight(action v1.Action, nodes ...string) func(*fixture) {
	return func(s *fixture) {
		s.Removals = append(s.Removals, build.Running("other", action, v1.StateDraining, nodes...))
	}
}

func acting(action v1.Action) func(*fixture) { return func(s *fixture) { s.Spec.Action = action } }

func both(a, b func(*fixture)) func(*fixture) { return func(s *fixture) { a(s); b(s) } }

func optedOut(n *corev1.Node) {
	n.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
}

// expectRefusal wants exactly one refusal, or none if guard is empty.
func expectRefusal(t *testing.T, p *v1.Plan, guard v1.Guard, says string) {
	t.Helper()
	if guard == "" && len(p.Refusals) == 0 {
		return
	}
	if len(p.Refusals) != 1 || p.Refusals[0].Guard != guard || !strings.Contains(p.Refusals[0].Message, says) {
		t.Fatalf("refusals are %+v, want guard %q saying %q", p.Refusals, guard, says)
	}
}

// expectWarning wants a warning that says something, or none if that is empty.
func expectWarning(t *testing.T, p *v1.Plan, says string) {
	t.Helper()
	if all := strings.Join(p.Warnings, "\n"); !strings.Contains(all, says) || says == "" && all != "" {
		t.Errorf("warnings are %q, want %q", p.Warnings, says)
	}
}
