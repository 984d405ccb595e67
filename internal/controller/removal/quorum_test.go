package removal

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/workload"
)

type census struct{ all, up int }

func (c census) quorate() bool { return 2*c.up > c.all }

func (s *simulation) census(role v1.Role, without func(*fleet.Machine) bool) (c census) {
	for _, m := range s.cluster.Machines {
		if slices.Contains(m.Roles, role) && !without(m) {
			c.all++
			if !s.down[m.UID] {
				c.up++
			}
		}
	}
	return c
}

// allows is the oracle: the documented rules, with none of the guards' code.
func (s *simulation) allows(spec v1.NodeRemovalSpec, targets []*fleet.Machine) bool {
	if slices.ContainsFunc(targets, func(m *fleet.Machine) bool { return s.takenBy(m) != nil }) {
		return false
	}
	spared, goes := s.atOnce(v1.RoleEtcd, spec, targets)
	if s.census(v1.RoleEtcd, spared).all > 0 {
		// Changing the membership takes a quorum too.
		now, left := s.census(v1.RoleEtcd, func(m *fleet.Machine) bool { return m.Deleting }), s.census(v1.RoleEtcd, goes)
		if !now.quorate() || !left.quorate() || left.all == 1 && !slices.Contains(spec.Allow, v1.GuardSingleEtcd) {
			return false
		}
	}
	spared, goes = s.atOnce(v1.RoleControlPlane, spec, targets)
	taken, left := s.census(v1.RoleControlPlane, spared), s.census(v1.RoleControlPlane, goes)
	if taken.all > 0 && left.all == 0 || taken.up > 0 && left.up == 0 {
		return false
	}
	// A KubeadmControlPlane's size is always odd, so it shrinks in pairs.
	return s.cluster.Pool("kubeadm") == nil || spec.Action == v1.ActionReplace || len(targets)%2 == 0
}

// atOnce says which machines of a role a request leaves alone, and which are missing at the worst moment.
// Replaced machines come back, so of those only one is missing at a time, an unhealthy one first.
func (s *simulation) atOnce(role v1.Role, spec v1.NodeRemovalSpec, targets []*fleet.Machine) (spared, goes func(*fleet.Machine) bool) {
	next := func(machines []*fleet.Machine) []*fleet.Machine {
		machines = slices.DeleteFunc(slices.Clone(machines), func(m *fleet.Machine) bool { return !m.Has(role) })
		if i := max(slices.IndexFunc(machines, func(m *fleet.Machine) bool { return s.down[m.UID] }), 0); len(machines) > 0 {
			return machines[i : i+1]
		}
		return nil
	}
	var missing, queued []*fleet.Machine
	replacing := spec.Action == v1.ActionReplace
	if replacing {
		targets = next(targets)
	}
	for _, m := range s.cluster.Machines {
		r := s.takenBy(m)
		switch {
		case r == nil:
		case r.Spec.Action != v1.ActionReplace:
			missing = append(missing, m)
		case slices.ContainsFunc(r.Status.Machines, func(t v1.MachineStatus) bool { return t.UID == m.UID && t.Admitted }):
			missing, replacing = append(missing, m), replacing || m.Has(role)
		default:
			queued = append(queued, m)
		}
	}
	if !replacing {
		missing = append(missing, next(queued)...)
	}
	spared = func(m *fleet.Machine) bool { return !slices.Contains(targets, m) }
	return spared, func(m *fleet.Machine) bool { return !spared(m) || slices.Contains(missing, m) }
}

func newSimulation(t *rapid.T) *simulation {
	var nodes []string
	add := func(pool string, sizes ...int) {
		for i := range rapid.SampledFrom(sizes).Draw(t, pool) {
			nodes = append(nodes, fmt.Sprint(pool, "-", i))
		}
	}
	if rapid.Bool().Draw(t, "stacked") {
		add("kubeadm", 5, 7, 3, 1)
	} else {
		add("etcd", 5, 3, 4, 7, 6, 2, 1)
		add("cp", 2, 3, 1)
	}
	s := &simulation{t: t, cluster: build.Cluster(strings.Join(nodes, " ")), world: workload.NewSnapshot(), down: map[types.UID]bool{}}
	for _, node := range nodes {
		s.world.Nodes[node] = build.Node(node)
	}
	for range rapid.IntRange(0, 3).Draw(t, "failures") {
		s.fail()
	}
	return s
}

func (s *simulation) anyMachine() *fleet.Machine {
	return s.cluster.Machines[rapid.IntRange(0, len(s.cluster.Machines)-1).Draw(s.t, "machine")]
}

// fail takes a machine down, in a way that either its platform or its Node is first to show.
func (s *simulation) fail() {
	m := s.anyMachine()
	s.t.Logf("%s fails", m.Node)
	s.down[m.UID] = true
	if rapid.Bool().Draw(s.t, "seen by its node") {
		build.Unreachable(s.world.Nodes[m.Node])
	} else {
		m.Healthy = false
	}
}

func (s *simulation) mend(m *fleet.Machine) {
	s.t.Logf("%s is well", m.Node)
	s.down[m.UID], m.Healthy, s.world.Nodes[m.Node] = false, true, build.Node(m.Node)
}

// request holds the guards to the oracle on a random request.
func (s *simulation) request(waive bool) {
	spec := v1.NodeRemovalSpec{Cluster: s.cluster.Name, Action: rapid.SampledFrom([]v1.Action{v1.ActionRemove, v1.ActionReplace}).Draw(s.t, "action")}
	spec.Drain.Enabled = new(rapid.Bool().Draw(s.t, "drain"))
	if waive {
		spec.Allow = []v1.Guard{v1.GuardSingleEtcd}
	}
	var targets []*fleet.Machine
	var names []string
	for range rapid.IntRange(1, 4).Draw(s.t, "targets") {
		if m := s.anyMachine(); !slices.Contains(targets, m) {
			targets, names = append(targets, m), append(names, m.Node)
		}
	}
	allowed := s.allows(spec, targets)
	refusals := s.accept(spec, targets)
	s.t.Logf("request to %s %v, drain %t, waiving %v: refusals %v", spec.Action, names, *spec.Drain.Enabled, spec.Allow, refusals)
	if allowed != (len(refusals) == 0) {
		s.t.Fatalf("the rules allow it: %t", allowed)
	}
}

func (s *simulation) withAnyRemoval(do func(*v1.NodeRemoval)) {
	if running := s.running(); len(running) > 0 {
		do(running[rapid.IntRange(0, len(running)-1).Draw(s.t, "removal")])
	}
}

// work runs some of one removal's steps, so that anything can happen between any two.
func (s *simulation) work() {
	s.withAnyRemoval(func(r *v1.NodeRemoval) {
		from := rapid.IntRange(0, len(simulatedSteps)-1).Draw(s.t, "from")
		for _, do := range simulatedSteps[from:rapid.IntRange(from+1, len(simulatedSteps)).Draw(s.t, "to")] {
			s.run(r, do)
		}
	})
}

func (s *simulation) cancel() {
	s.withAnyRemoval(func(r *v1.NodeRemoval) {
		s.t.Logf("%s is cancelled", r.Name)
		if p, _ := s.pass(r); p.stopping() == nil {
			p.setCondition(v1.ConditionStopping, metav1.ConditionTrue, reasonCancelled, "cancelled")
		}
	})
}

func (s *simulation) interleave(events ...func()) {
	for range 5 * rapid.IntRange(1, 8).Draw(s.t, "length") {
		events[rapid.IntRange(0, len(events)-1).Draw(s.t, "event")]()
	}
	s.settle()
}

func TestNoDeletionLosesQuorumOrOverlapsAnother(t *testing.T) {
	build.Check(t, 1000, func(t *rapid.T) {
		s := newSimulation(t)
		request := func() { s.request(rapid.Bool().Draw(t, "waive")) }
		s.interleave(request, s.work, s.work, s.work, s.fail, func() { s.mend(s.anyMachine()) }, s.cancel)

		// Whatever happened, nothing waits for ever once all are well again.
		for _, m := range s.cluster.Machines {
			s.mend(m)
		}
		s.settle()
		if stuck := s.running(); len(stuck) > 0 {
			t.Fatalf("%s is stuck: %+v", stuck[0].Name, stuck[0].Status.Machines)
		}
	})
}

func TestUndisturbedRemovalsAllSucceed(t *testing.T) {
	build.Check(t, 1000, func(t *rapid.T) {
		s := newSimulation(t)
		s.interleave(func() { s.request(rapid.Bool().Draw(t, "waive")) }, s.work, s.work)
		for _, r := range s.removals {
			if r.Status.Phase != v1.PhaseSucceeded {
				t.Fatalf("%s is %s: %s\n%+v", r.Name, r.Status.Phase, r.Status.Message, r.Status.Machines)
			}
		}
	})
}
