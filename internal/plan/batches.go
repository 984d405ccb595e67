package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Urgency orders the machines that take turns. Unhealthy ones go first, as that helps quorum, and those with side effects last.
func Urgency(m *fleet.Machine, snapshot *workload.Snapshot) int {
	switch {
	case !Healthy(m, snapshot):
		return 0
	case m.Caution == "":
		return 1
	}
	return 2
}

// batches returns the targets that are out of service together. A replacement takes as many at a time
// as maxParallel allows, and one control-plane or etcd machine. Any other action cordons them all at once.
func (p *planner) batches() [][]*fleet.Machine {
	if p.rotation != nil {
		return p.rotation.batches
	}
	if p.Spec.Action != v1.ActionReplace {
		return [][]*fleet.Machine{p.Targets}
	}
	queue := slices.Clone(p.Targets)
	slices.SortStableFunc(queue, func(a, b *fleet.Machine) int { return cmp.Compare(Urgency(a, p.Workload), Urgency(b, p.Workload)) })
	var batches [][]*fleet.Machine
	ahead, controlPlaneAhead := map[string]int{}, 0
	for _, m := range queue {
		index := 0
		if limit := policy.MaxParallel(p.policyOf(p.Cluster.Pool(m.Pool)), p.Spec.Allow); fleet.IsControlPlaneOrEtcd(m.Roles) {
			index, controlPlaneAhead = controlPlaneAhead, controlPlaneAhead+1
		} else if limit != nil {
			index = ahead[m.Pool] / int(*limit)
		}
		ahead[m.Pool]++
		for len(batches) <= index {
			batches = append(batches, nil)
		}
		batches[index] = append(batches[index], m)
	}
	return batches
}

// firstBatchWith leaves out the machines whose replacements join first, since the cluster is never without those.
func (p *planner) firstBatchWith(role v1.Role) []*fleet.Machine {
	for _, batch := range p.batches() {
		batch = slices.DeleteFunc(slices.Clone(batch), p.newFirst)
		if slices.ContainsFunc(batch, func(m *fleet.Machine) bool { return m.Has(role) }) {
			return batch
		}
	}
	return nil
}

// queuedReplacements returns the machines that other replacements have yet to start on. Those stay in service, and come back
// one batch at a time, so no sum counts them. Only the next of each control-plane or etcd role counts against a removal, as it must still be able to go.
func (p *planner) queuedReplacements() sets.Set[*fleet.Machine] {
	waiting := sets.New[*fleet.Machine]()
	for _, m := range p.Cluster.Machines {
		if c := p.reservations[m.UID]; c.Action == v1.ActionReplace && c.Queued {
			waiting.Insert(m)
		}
	}
	if len(waiting) > 0 && p.Spec.Action.Shrinks() {
		waiting.Delete(NextReplaced(p.Cluster, p.Workload, p.reservations)...)
	}
	return waiting
}

// NextReplaced returns the queued etcd machine, and the control-plane one, that are to be replaced next.
func NextReplaced(cluster *fleet.Cluster, snapshot *workload.Snapshot, reservations ReservationsByMachine) (next []*fleet.Machine) {
	for _, role := range []v1.Role{v1.RoleEtcd, v1.RoleControlPlane} {
		if m := nextWithRole(cluster, snapshot, reservations, role); m != nil {
			next = append(next, m)
		}
	}
	return next
}

// nextWithRole is nil while the replacement of another machine with that role has started.
func nextWithRole(cluster *fleet.Cluster, snapshot *workload.Snapshot, reservations ReservationsByMachine, role v1.Role) (next *fleet.Machine) {
	for _, m := range cluster.Machines {
		switch c := reservations[m.UID]; {
		case c.Action != v1.ActionReplace || !m.Has(role):
		case !c.Queued:
			return nil
		case next == nil || Urgency(m, snapshot) < Urgency(next, snapshot):
			next = m
		}
	}
	return next
}
