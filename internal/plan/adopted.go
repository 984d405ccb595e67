package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// serving reports whether a member works. The platform calls none ready once it is deleting, although our hook keeps it running.
func serving(m *fleet.Machine, snapshot *workload.Snapshot) bool {
	if !m.Deleting {
		return Healthy(m, snapshot)
	}
	if snapshot == nil {
		return true
	}
	node := snapshot.NodeOf(m.MachineRef)
	return node != nil && workload.Readiness(node) == corev1.ConditionTrue
}

// NextAdopted returns the deleting etcd or control-plane machine whose turn it is: one that our hook
// no longer holds, else a dead one, else the one deleted first.
func NextAdopted(c *fleet.Cluster, snapshot *workload.Snapshot) *fleet.Machine {
	// A removal that holds a machine is itself waiting for the others.
	deleting := slices.DeleteFunc(slices.Clone(c.Machines), func(m *fleet.Machine) bool { return !m.Deleting || !fleet.IsControlPlaneOrEtcd(m.Roles) || m.Held })
	if len(deleting) == 0 {
		return nil
	}
	rank := func(m *fleet.Machine) int {
		switch pool := c.Pool(m.Pool); {
		case pool != nil && pool.AtomicBatch:
			// A KubeadmControlPlane finishes only its oldest deletion, so any other order waits for ever.
		case !m.PolicyAnnotations.Hook:
			return 0
		case !serving(m, snapshot):
			return 1
		}
		return 2
	}
	return slices.MinFunc(deleting, func(a, b *fleet.Machine) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.DeletingSince.Compare(b.DeletingSince), cmp.Compare(a.Name, b.Name))
	})
}

// NoHealthyMemberStays reports whether no healthy etcd member is to stay. Letting even one go is then a step towards losing the cluster.
// One that looks dead is no exception: its disk may have the last copy of the data.
func NoHealthyMemberStays(c *fleet.Cluster, snapshot *workload.Snapshot, going *fleet.Machine) bool {
	return going.Has(v1.RoleEtcd) && !slices.ContainsFunc(c.Machines, func(m *fleet.Machine) bool { return m.Has(v1.RoleEtcd) && Healthy(m, snapshot) })
}

// UnsafeAdopted says what letting an adopted machine go would cost its cluster, if anything.
func UnsafeAdopted(c *fleet.Cluster, snapshot *workload.Snapshot, going *fleet.Machine) string {
	if !serving(going, snapshot) {
		return ""
	}
	present := slices.DeleteFunc(slices.Clone(c.Machines), func(m *fleet.Machine) bool { return m.Deleting && !m.PolicyAnnotations.Hook })
	var e v1.PlannedEtcd
	e.Members = count(present, func(m *fleet.Machine) bool { return m.Has(v1.RoleEtcd) })
	e.Healthy = count(present, func(m *fleet.Machine) bool { return m.Has(v1.RoleEtcd) && serving(m, snapshot) })
	e.MembersAfter, e.HealthyAfter = e.Members-1, e.Healthy-1
	switch {
	case going.Has(v1.RoleEtcd) && e.HealthyAfter < majority(e.MembersAfter):
		return "quorum is at stake: etcd has " + arithmetic(e) + unhealthyReasons(c)
	case going.Has(v1.RoleControlPlane) && count(present, func(m *fleet.Machine) bool { return m.Has(v1.RoleControlPlane) && serving(m, snapshot) }) == 1:
		return "it is the last healthy control-plane machine of cluster " + c.Name
	}
	return ""
}
