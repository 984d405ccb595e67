package removal

import (
	"cmp"
	"slices"
	"strings"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

// awaitVitalTurn lets a cluster's etcd and control-plane machines go one at a
// time, in an order that keeps quorum, with the rest healthy again in between.
func (p *pass) awaitVitalTurn(t *target, peers []v1.NodeRemoval) fleet.Wait {
	if p.Spec.Action == v1.ActionAdopt {
		return p.awaitAdoptedTurn(t)
	}
	if !fleet.IsControlPlaneOrEtcd(t.roles) || !p.Spec.Action.Deletes() {
		return fleet.Wait{}
	}
	if ahead := p.vitalAhead(t, peers); ahead != "" {
		return oneAtATime(ahead)
	}
	if len(p.in(v1.StateDeleting, v1.StateDeleted)) > 0 {
		if wait := p.awaitHealthyPeers(peers); wait.Waiting() {
			return wait
		}
	}
	// Once it has the turn, or with no other member that could safely go, waiting would not help: the guard refuses it.
	group := p.groupOf(t)
	hasTurn := len(p.where(func(o *target) bool { return slices.Contains(group, o.UID) && busy(p.NodeRemoval, o.MachineStatus) })) > 0
	if hasTurn || plan.UnsafeNext(p.cluster, p.world, group...) == "" {
		return fleet.Wait{}
	}
	for _, r := range p.running(peers) {
		for i := range r.Status.Machines {
			other := &r.Status.Machines[i]
			if r.Spec.Action.Deletes() && other.State.Reversible() && slices.Contains(rolesOf(&r.Status, i), v1.RoleEtcd) &&
				plan.UnsafeNext(p.cluster, p.world, p.groupIn(r, other)...) == "" {
				return fleet.Wait{For: "waiting for " + fleet.DisplayName(other.MachineRef) + " to go first, which keeps quorum"}
			}
		}
	}
	return fleet.Wait{}
}

func oneAtATime(ahead string) fleet.Wait {
	return fleet.Wait{For: "waiting for " + ahead + ": control-plane and etcd machines go one at a time"}
}

// busy reports whether a machine holds its cluster's turn.
func busy(r *v1.NodeRemoval, m *v1.MachineStatus) bool {
	return (hadTurn(m) && m.State.Reversible()) || m.State == v1.StateDeleting || inCommit(&r.Status, m.UID) || awaitsReplacement(r, m)
}

// vitalAhead names a vital machine, outside the target's group, that is on its way out or back.
func (p *pass) vitalAhead(t *target, peers []v1.NodeRemoval) string {
	group := p.groupOf(t)
	for _, m := range p.cluster.Machines {
		if m.Deleting && fleet.IsControlPlaneOrEtcd(m.Roles) && !slices.Contains(group, m.UID) {
			return fleet.DisplayName(m.MachineRef)
		}
	}
	for _, r := range p.running(peers) {
		for i, m := range r.Status.Machines {
			// The target may itself be the replacement that has failed to come up.
			mayBeTheCause := r.UID != p.UID && m.State == v1.StateDeleted && m.Pool == t.Pool && t.machine != nil && !plan.Healthy(t.machine, p.world)
			if busy(r, &m) && !mayBeTheCause && r.Spec.Action.Deletes() && fleet.IsControlPlaneOrEtcd(rolesOf(&r.Status, i)) && !slices.Contains(group, m.UID) {
				return fleet.DisplayName(m.MachineRef)
			}
		}
	}
	return ""
}

// awaitHealthyPeers leaves out a peer that another removal takes, as that one is waiting for us.
func (p *pass) awaitHealthyPeers(peers []v1.NodeRemoval) fleet.Wait {
	claims := plan.Claims(peers, p.cluster.Key)
	var unwell []string
	var ailment string
	for _, uid := range p.Status.HealthyPeers {
		if m := p.cluster.Machine(uid); m != nil && !plan.Healthy(m, p.world) && !claims[uid].Action.Deletes() {
			unwell, ailment = append(unwell, fleet.DisplayName(m.MachineRef)), cmp.Or(ailment, m.Ailment)
		}
	}
	if len(unwell) == 0 {
		return fleet.Wait{}
	}
	return fleet.Wait{Cause: v1.CauseControlPlane, Object: p.Spec.Cluster,
		For:      strings.TrimSuffix(text.List(unwell)+" must be healthy again before the next control-plane machine goes: "+ailment, ": "),
		Remedies: v1.Remedies{fleet.ByWaiting("wait for it, or mend it"), fleet.ByReplacing("", unwell[0])}}
}

// rolesOf returns the roles that a removal's ith machine had on acceptance.
func rolesOf(status *v1.NodeRemovalStatus, i int) []v1.Role { return plannedAs(status, i).Roles }

func plannedAs(status *v1.NodeRemovalStatus, i int) v1.PlannedMachine {
	if status.Plan == nil || i >= len(status.Plan.Machines) {
		return v1.PlannedMachine{}
	}
	return status.Plan.Machines[i]
}
