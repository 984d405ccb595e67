package removal

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// simulation is a control plane in memory. It stands in for the reconciler's
// reads and writes, and leaves every decision to the reconciler's own gates.
type simulation struct {
	t        *rapid.T
	cluster  *fleet.Cluster
	world    *workload.Snapshot
	removals []*v1.NodeRemoval
	// down is the truth about health, which the gates see only through Machines and Nodes.
	down map[types.UID]bool
}

func (s *simulation) pass(r *v1.NodeRemoval) (*pass, []v1.NodeRemoval) {
	var peers []v1.NodeRemoval
	for _, other := range s.removals {
		if other != r {
			peers = append(peers, *other)
		}
	}
	p := &pass{NodeRemoval: r, cluster: s.cluster, world: s.world}
	p.match()
	for _, t := range p.targets {
		t.detached = t.State == v1.StateDetaching
	}
	return p, peers
}

func enter(state v1.State, targets ...*target) bool {
	for _, t := range targets {
		t.State = state
		t.History = append(t.History, v1.Transition{State: state, Time: metav1.NewMicroTime(metav1.Unix(1, 0).Time)})
	}
	return len(targets) > 0
}

// accept returns the guards' refusals, and starts the removal if there are none.
func (s *simulation) accept(spec v1.NodeRemovalSpec, machines []*fleet.Machine) []v1.Refusal {
	r := new(build.Running(fmt.Sprint("r", len(s.removals)), spec.Action, ""))
	r.Spec = spec
	p, peers := s.pass(r)
	made := plan.Make(plan.Input{Cluster: s.cluster, Spec: &r.Spec, Targets: machines, Workload: s.world, Removals: peers})
	if len(made.Refusals) > 0 {
		return made.Refusals
	}
	r.Status.Plan = made
	for _, m := range made.Machines {
		r.Status.Machines = append(r.Status.Machines, v1.MachineStatus{MachineRef: m.MachineRef, State: v1.StateRemoving,
			History: []v1.Transition{{State: v1.StateRemoving, Time: metav1.NewMicroTime(metav1.Unix(int64(len(s.removals)), 0).Time)}}})
	}
	for _, pool := range made.Pools {
		r.Status.Pools = append(r.Status.Pools, v1.PoolStatus{Name: pool.Name})
	}
	s.removals = append(s.removals, r)
	for _, m := range s.cluster.Machines {
		if s.takenBy(m) == nil && !s.down[m.UID] {
			r.Status.HealthyPeers = append(r.Status.HealthyPeers, m.UID)
		}
	}
	p.match()
	p.grantTurns(peers)
	enter(v1.StateCordoned, p.toCordon(v1.StateRemoving)...)
	return nil
}

func (s *simulation) takenBy(m *fleet.Machine) *v1.NodeRemoval {
	for _, r := range s.running() {
		if slices.ContainsFunc(r.Status.Machines, func(t v1.MachineStatus) bool { return t.UID == m.UID && t.State != v1.StateActive }) {
			return r
		}
	}
	return nil
}

func (s *simulation) running() []*v1.NodeRemoval {
	return slices.DeleteFunc(slices.Clone(s.removals), func(r *v1.NodeRemoval) bool { return r.Status.Phase.Finished() })
}

// step is a piece of a removal's work, and reports whether it did anything.
type step func(s *simulation, p *pass, peers []v1.NodeRemoval) bool

var simulatedSteps = []step{
	(*simulation).admit, (*simulation).drain, (*simulation).open, (*simulation).commit,
	(*simulation).destroy, (*simulation).replace, (*simulation).finish,
}

func (s *simulation) run(r *v1.NodeRemoval, do step) bool {
	p, peers := s.pass(r)
	return !r.Status.Phase.Finished() && do(s, p, peers)
}

// settle runs every removal for as long as any can move.
func (s *simulation) settle() {
	for moved := true; moved; {
		moved = false
		for _, r := range s.running() {
			for _, do := range simulatedSteps {
				moved = s.run(r, do) || moved
			}
		}
	}
}

func (s *simulation) admit(p *pass, peers []v1.NodeRemoval) (moved bool) {
	moved = p.grantTurns(peers)
	enter(v1.StateCordoned, p.toCordon(v1.StateRemoving)...)
	return enter(v1.StateDraining, slices.DeleteFunc(p.working(v1.StateCordoned), func(t *target) bool { return !t.Admitted })...) || moved
}

func (s *simulation) drain(p *pass, _ []v1.NodeRemoval) bool {
	draining := p.working(v1.StateDraining)
	return enter(v1.StateDetaching, draining[:min(len(draining), 1)]...)
}

func (s *simulation) open(p *pass, peers []v1.NodeRemoval) (moved bool) {
	ready := p.where(func(t *target) bool { return p.ready(t) && !t.machine.Deleting && !inCommit(&p.Status, t.UID) })
	p.sortByUrgency(ready)
	for i := range p.Status.Pools {
		pool := &p.Status.Pools[i]
		if batch := p.batch(pool, slices.DeleteFunc(slices.Clone(ready), func(t *target) bool { return t.Pool != pool.Name }), peers); len(batch) > 0 {
			pool.Commit, moved = &v1.Commit{Machines: uids(batch)}, true
		}
	}
	return moved
}

func (s *simulation) commit(p *pass, peers []v1.NodeRemoval) (moved bool) {
	for i := range p.Status.Pools {
		if pool := &p.Status.Pools[i]; pool.Commit != nil {
			moved = s.advance(p, pool, peers) || moved
		}
	}
	return moved
}

// advance asks what permit and next ask, and deletes as the platforms do.
func (s *simulation) advance(p *pass, pool *v1.PoolStatus, peers []v1.NodeRemoval) bool {
	var batch []*target
	for _, uid := range pool.Commit.Machines {
		batch = append(batch, p.where(func(t *target) bool { return t.UID == uid })...)
	}
	if pool.Commit.Settled {
		i := slices.IndexFunc(batch, func(t *target) bool { return t.machine != nil && !t.machine.Deleting })
		switch {
		case i < 0:
			pool.Commit = nil
		case batch[i-1].machine != nil, p.awaitHealthyPeers(peers).Waiting(), plan.UnsafeNext(s.cluster, s.world, batch[i].UID) != "":
			return false
		default:
			s.delete(batch[i].machine)
		}
		return true
	}
	if p.stopping() != nil {
		pool.Commit = nil
		return true
	}
	if p.awaitVitalTurn(batch[0], peers).Waiting() {
		return false
	}
	if refusal := p.recheck(batch, peers, nil); refusal != nil {
		p.setCondition(v1.ConditionStopping, metav1.ConditionTrue, reasonRefused, string(refusal.Guard)+": "+refusal.Message)
		return true
	}
	for i, t := range batch {
		if i == 0 || !s.cluster.Pool(pool.Name).AtomicBatch {
			s.delete(t.machine)
		}
		if p.Spec.Action.Shrinks() {
			s.cluster.Pool(pool.Name).Desired--
		}
	}
	pool.Commit.Settled = true
	return enter(v1.StateDeleting, batch...)
}

// delete is the point of no return, and the referee of it.
func (s *simulation) delete(m *fleet.Machine) {
	s.t.Logf("deleting %s", m.Node)
	if i := slices.IndexFunc(s.cluster.Machines, func(o *fleet.Machine) bool { return o.Deleting }); i >= 0 {
		s.t.Fatalf("%s is deleted while %s is still going", m.Node, s.cluster.Machines[i].Node)
	}
	before := s.census(v1.RoleEtcd, func(*fleet.Machine) bool { return false })
	m.Deleting = true
	after := s.census(v1.RoleEtcd, func(o *fleet.Machine) bool { return o == m })
	if m.Has(v1.RoleEtcd) && (!before.quorate() || !after.quorate()) {
		s.t.Fatalf("deleting %s takes etcd from %+v to %+v", m.Node, before, after)
	}
	if m.Has(v1.RoleControlPlane) && s.census(v1.RoleControlPlane, func(o *fleet.Machine) bool { return o == m }).all == 0 {
		s.t.Fatalf("%s was the last control-plane machine", m.Node)
	}
}

func (s *simulation) destroy(p *pass, _ []v1.NodeRemoval) bool {
	gone := p.where(func(t *target) bool { return t.machine != nil && t.machine.Deleting })
	for _, t := range gone {
		s.cluster.Machines = slices.DeleteFunc(s.cluster.Machines, func(m *fleet.Machine) bool { return m == t.machine })
		delete(s.world.Nodes, t.Node)
	}
	return enter(v1.StateDeleted, gone...)
}

func (s *simulation) replace(p *pass, _ []v1.NodeRemoval) (moved bool) {
	for _, t := range p.where(p.unreplaced) {
		m := build.Machine(t.Node + "r")
		s.cluster.Machines, s.world.Nodes[m.Node] = append(s.cluster.Machines, m), build.Node(m.Node)
		t.Replacement, moved = m.Name, true
	}
	return moved
}

func (s *simulation) finish(p *pass, _ []v1.NodeRemoval) (moved bool) {
	stop := p.stopping()
	if stop != nil {
		moved = enter(v1.StateActive, p.where(func(t *target) bool { return t.State.Reversible() && !inCommit(&p.Status, t.UID) })...)
	}
	if len(p.where(func(t *target) bool {
		return t.State.InFlight() || inCommit(&p.Status, t.UID) || stop == nil && p.unreplaced(t)
	})) > 0 {
		return moved
	}
	p.Status.Phase = v1.PhaseSucceeded
	if stop != nil {
		p.Status.Phase, p.Status.Message = v1.Phase(stop.Reason), stop.Message
	}
	return true
}
