package gate

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

// controlPlaneOrder lets a cluster's etcd and control-plane machines go one at a
// time, in an order that keeps quorum, with the rest healthy again in between.
func controlPlaneOrder(v View, c Candidate) fleet.Wait {
	switch action := v.Removal.Spec.Action; {
	case !fleet.IsControlPlaneOrEtcd(c.Roles):
		return fleet.Wait{}
	case action == v1.ActionAdopt:
		return adoptedOrder(v, c)
	case !action.Deletes():
		return fleet.Wait{}
	}
	batch := v.AtomicBatch(v.Removal, c.MachineStatus)
	if ahead := memberAhead(v, c, batch); ahead != "" {
		return oneAtATime(ahead)
	}
	ours := v.Removal.Status.Machines
	if slices.ContainsFunc(ours, func(m v1.MachineStatus) bool { return m.State == v1.StateDeleting || m.State == v1.StateDeleted }) {
		if wait := membersHealthy(v); wait.Waiting() {
			return wait
		}
	}
	// Once the batch is under way, waiting would not help: the quorum guard refuses it if it is unsafe.
	if slices.ContainsFunc(ours, func(m v1.MachineStatus) bool { return slices.Contains(batch, m.UID) && underWay(v.Removal, &m) }) {
		return fleet.Wait{}
	}
	return saferMemberFirst(v, batch)
}

// MayDeleteNext is asked before each later machine of an atomic batch. Those are past their point of no return, so they can only wait.
func MayDeleteNext(v View, uid types.UID) fleet.Wait {
	if wait := membersHealthy(v); wait.Waiting() {
		return wait
	}
	if unsafe := plan.UnsafeNext(v.Cluster, v.Workload, uid); unsafe != "" {
		return fleet.Wait{Cause: v1.CauseControlPlane, Object: v.Removal.Spec.Cluster, For: unsafe, Remedies: v1.Remedies{fleet.Manually("fix the unhealthy members")}}
	}
	return fleet.Wait{}
}

func oneAtATime(ahead string) fleet.Wait {
	return fleet.Wait{For: "waiting for " + ahead + ": control-plane and etcd machines go one at a time"}
}

// underWay reports whether a machine is out of service, or is about to be, and has not been made up for.
func underWay(r *v1.NodeRemoval, m *v1.MachineStatus) bool {
	return (Admitted(m) && m.State.Reversible()) || m.State == v1.StateDeleting || InCommit(&r.Status, m.UID) || AwaitsReplacement(r, m)
}

// memberAhead names an etcd or control-plane machine, outside the batch, that is on its way out or back.
func memberAhead(v View, c Candidate, batch []types.UID) string {
	for _, m := range v.Cluster.Machines {
		if m.Deleting && fleet.IsControlPlaneOrEtcd(m.Roles) && !slices.Contains(batch, m.UID) {
			return fleet.DisplayName(m.MachineRef)
		}
	}
	unhealthy := c.Machine != nil && !plan.Healthy(c.Machine, v.Workload)
	for _, r := range v.Running() {
		for i, m := range r.Status.Machines {
			member := r.Spec.Action.Deletes() && fleet.IsControlPlaneOrEtcd(Planned(&r.Status, i).Roles)
			// The candidate may itself be the replacement that has failed to come up.
			mayBeTheCause := r.UID != v.Removal.UID && m.State == v1.StateDeleted && m.Pool == c.Pool && unhealthy && quorumHolds(v, batch)
			if member && underWay(r, &m) && !mayBeTheCause && !slices.Contains(batch, m.UID) && !winsTieBreak(v, batch, r, &m) {
				return fleet.DisplayName(m.MachineRef)
			}
		}
	}
	return ""
}

// quorumHolds reports whether the quorum guard would pass a batch now. A replacement that is still joining counts against it.
func quorumHolds(v View, batch []types.UID) bool {
	if !slices.ContainsFunc(v.Cluster.Machines, func(m *fleet.Machine) bool { return m.Has(v1.RoleEtcd) && slices.Contains(batch, m.UID) }) {
		return true
	}
	leaving := slices.Clone(batch)
	for _, r := range v.Running() {
		for _, m := range r.Status.Machines {
			if r.Spec.Action.Shrinks() && m.State.InFlight() {
				leaving = append(leaving, m.UID)
			}
		}
	}
	// The guard counts the next members to be replaced against a removal too.
	if v.Removal.Spec.Action.Shrinks() {
		for _, m := range plan.NextReplaced(v.Cluster, v.Workload, plan.Reservations(v.Peers, v.Cluster.Key)) {
			leaving = append(leaving, m.UID)
		}
	}
	return plan.UnsafeNext(v.Cluster, v.Workload, batch...) == "" && plan.UnsafeNext(v.Cluster, v.Workload, leaving...) == ""
}

// winsTieBreak breaks the tie when two removals both have a member under way, or each would wait for the other for ever. That
// happens when an admission lands without a reply, and the cache lacks it while the other removal is admitted. Neither
// deletes unseen: each saves its commit before it reads its peers past the cache, and nothing goes before a commit.
func winsTieBreak(v View, batch []types.UID, other *v1.NodeRemoval, m *v1.MachineStatus) bool {
	if !m.State.Reversible() || InCommit(&other.Status, m.UID) {
		return false
	}
	return slices.ContainsFunc(v.Removal.Status.Machines, func(ours v1.MachineStatus) bool {
		first := Admitted(&ours) && v.Removal.Name < other.Name
		return slices.Contains(batch, ours.UID) && (first || InCommit(&v.Removal.Status, ours.UID))
	})
}

// saferMemberFirst holds a batch that would cost quorum, for as long as some removal has a member that would not.
func saferMemberFirst(v View, batch []types.UID) fleet.Wait {
	if plan.UnsafeNext(v.Cluster, v.Workload, batch...) == "" {
		return fleet.Wait{}
	}
	for _, r := range v.Running() {
		for i := range r.Status.Machines {
			other := &r.Status.Machines[i]
			leaving := r.Spec.Action.Deletes() && other.State.Reversible() && slices.Contains(Planned(&r.Status, i).Roles, v1.RoleEtcd)
			if leaving && plan.UnsafeNext(v.Cluster, v.Workload, v.AtomicBatch(r, other)...) == "" {
				return fleet.Wait{For: "waiting for " + fleet.DisplayName(other.MachineRef) + " to go first, which keeps quorum"}
			}
		}
	}
	return fleet.Wait{}
}

// membersHealthy waits for the members that were healthy on acceptance. It leaves out one that another removal takes, as that is waiting for us.
func membersHealthy(v View) fleet.Wait {
	reservations := plan.Reservations(v.Peers, v.Cluster.Key)
	var unhealthy []string
	var reason string
	for _, uid := range v.Removal.Status.HealthyPeers {
		if m := v.Cluster.Machine(uid); m != nil && !plan.Healthy(m, v.Workload) && !reservations[uid].Action.Deletes() {
			unhealthy, reason = append(unhealthy, fleet.DisplayName(m.MachineRef)), cmp.Or(reason, m.Ailment)
		}
	}
	if len(unhealthy) == 0 {
		return fleet.Wait{}
	}
	return fleet.Wait{Cause: v1.CauseControlPlane, Object: v.Removal.Spec.Cluster,
		For:      strings.TrimSuffix(text.List(unhealthy)+" must be healthy again before the next control-plane machine goes: "+reason, ": "),
		Remedies: v1.Remedies{fleet.ByWaiting("wait for it, or fix it"), fleet.ByReplacing("", unhealthy[0])}}
}

// adoptedOrder lets the members that others delete go one at a time, and none that the cluster needs.
func adoptedOrder(v View, c Candidate) fleet.Wait {
	if v.Cluster == nil || v.Cluster.Deleting || c.Machine == nil {
		return fleet.Wait{}
	}
	hold := func(why string) fleet.Wait {
		return fleet.Wait{Cause: v1.CauseControlPlane, Object: v.Cluster.Name, For: why,
			Remedies: v1.Remedies{fleet.Manually("take an etcd snapshot, and wait for other members to be healthy"),
				fleet.Manually("to let it go all the same, " + c.Machine.Unhook)}}
	}
	if plan.NoHealthyMemberStays(v.Cluster, v.Workload, c.Machine) {
		return hold("quorum is at stake: every etcd member is unhealthy or being deleted, and cluster " + v.Cluster.Name + " is lost with the last")
	}
	if next := plan.NextAdopted(v.Cluster, v.Workload); next != nil && next != c.Machine {
		return oneAtATime(fleet.DisplayName(next.MachineRef))
	}
	if unsafe := plan.UnsafeAdopted(v.Cluster, v.Workload, c.Machine); unsafe != "" {
		return hold(unsafe)
	}
	return fleet.Wait{}
}
