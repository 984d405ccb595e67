package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/workload"
)

func majority(members int32) int32 { return members/2 + 1 }

// membership counts etcd's members with and without those that go. A machine
// that has no node may be joining, so it counts as an unhealthy member unless it goes.
func membership(cluster *fleet.Cluster, snapshot *workload.Snapshot, goes func(*fleet.Machine) bool) (e v1.PlannedEtcd) {
	for _, m := range cluster.Machines {
		// A deleting member has left before the next one does.
		if !m.Has(v1.RoleEtcd) || m.Deleting || (m.Node == "" && goes(m)) {
			continue
		}
		var healthy int32
		if Healthy(m, snapshot) {
			healthy = 1
		}
		e.Members, e.Healthy = e.Members+1, e.Healthy+healthy
		if !goes(m) {
			e.MembersAfter, e.HealthyAfter = e.MembersAfter+1, e.HealthyAfter+healthy
		}
	}
	return e
}

func arithmetic(e v1.PlannedEtcd) string {
	return fmt.Sprintf("%s, %d healthy; this leaves %d of %d, and quorum needs %d",
		text.Count(e.Members, "member"), e.Healthy, e.HealthyAfter, e.MembersAfter, majority(e.MembersAfter))
}

// unhealthyReasons quotes the platform on the members that it calls unhealthy.
func unhealthyReasons(cluster *fleet.Cluster) string {
	var all []string
	for _, m := range cluster.Machines {
		if m.Has(v1.RoleEtcd) && m.Ailment != "" && !m.Deleting {
			all = append(all, fleet.DisplayName(m.MachineRef)+": "+m.Ailment)
		}
	}
	if len(all) == 0 {
		return ""
	}
	return " (" + text.List(all) + ")"
}

func (p *planner) guardEtcd() {
	isEtcd := func(m *fleet.Machine) bool { return m.Has(v1.RoleEtcd) }
	if !slices.ContainsFunc(p.Targets, isEtcd) {
		return
	}
	// A later batch of a replacement finds etcd no worse than the first did.
	first := p.firstBatchWith(v1.RoleEtcd)
	e := membership(p.Cluster, p.Workload, func(m *fleet.Machine) bool { return slices.Contains(first, m) || p.leavesRegardless(m) })
	p.plan.Etcd = &e
	for _, m := range p.Cluster.Machines {
		if isEtcd(m) && m.Ailment != "" && !m.Deleting {
			p.warn(v1.WarningEtcd, "etcd member %s is unhealthy: %s", fleet.DisplayName(m.MachineRef), m.Ailment)
		}
	}
	switch {
	case e.MembersAfter == 0:
		p.refuse(v1.GuardLastEtcd, "etcd has %s and this leaves none%s, which destroys cluster %s; add members first",
			text.Count(e.Members, "member"), p.alreadyLeaving(isEtcd), p.Cluster.Name)
	case e.Healthy < majority(e.Members):
		p.refuse(v1.GuardQuorum, "etcd has %s, %d healthy, and quorum needs %d; no member can leave until quorum is back%s",
			text.Count(e.Members, "member"), e.Healthy, majority(e.Members), unhealthyReasons(p.Cluster))
	case e.HealthyAfter < majority(e.MembersAfter):
		p.refuse(v1.GuardQuorum, "etcd has %s%s; fix or remove the unhealthy members first%s", arithmetic(e), p.alreadyLeaving(isEtcd), unhealthyReasons(p.Cluster))
	case e.MembersAfter == 1 && e.Members > 1:
		p.refuse(v1.GuardSingleEtcd, "etcd goes from %d members to 1%s, and then one failure loses the cluster; take a snapshot first", e.Members, p.alreadyLeaving(isEtcd))
	case e.MembersAfter%2 == 0 && p.Spec.Action.Shrinks():
		p.warn(v1.WarningEtcd, "etcd is left with %d members: an even count survives no more failures than %d would", e.MembersAfter, e.MembersAfter-1)
	}
}

// UnsafeNext says why some machines cannot be the next etcd members to leave,
// unhealthy ones first, if they cannot. The guards judge the end result of all
// removals; this judges one step on the way.
func UnsafeNext(cluster *fleet.Cluster, snapshot *workload.Snapshot, next ...types.UID) string {
	goes := func(m *fleet.Machine) bool { return slices.Contains(next, m.UID) }
	e := membership(cluster, snapshot, goes)
	leaving := slices.ContainsFunc(cluster.Machines, func(m *fleet.Machine) bool { return goes(m) && m.Has(v1.RoleEtcd) })
	if leaving && (e.Healthy < majority(e.Members) || e.HealthyAfter < majority(e.MembersAfter)) {
		return "etcd has " + arithmetic(e) + unhealthyReasons(cluster)
	}
	return ""
}
