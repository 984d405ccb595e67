package plan

import (
	"fmt"
	"slices"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
)

// RequestOf returns a new removal as restrictions see it.
func RequestOf(c *fleet.Cluster, spec *v1.NodeRemovalSpec, machines []*fleet.Machine) policy.Request {
	r := policy.Request{Action: spec.Action, Machines: machines, Terms: v1.Terms{Drain: spec.Drain, Allow: spec.Allow}}
	if spec.Pool != nil {
		r.Pool = c.Pool(spec.Pool.Name)
	}
	// Someone else is deleting the machine already, and a refusal would only leave it hooked.
	r.Unavoidable = spec.Action == v1.ActionAdopt
	return r
}

// RotationRequest is RequestOf for a rotation.
func RotationRequest(spec *v1.NodeRotationSpec, machines []*fleet.Machine) policy.Request {
	return policy.Request{Action: v1.ActionReplace, Machines: machines, Terms: v1.Terms{Drain: spec.Drain, Allow: spec.Allow}}
}

func (p *planner) guardRestricted() {
	if p.Permissions == nil {
		return
	}
	request := RequestOf(p.Cluster, p.Spec, p.Targets)
	for _, needed := range request.Needs(p.Policies, p.Cluster) {
		if why := p.Permissions.Denial([]policy.Permission{needed}); why != "" {
			p.refuse(v1.GuardRestricted, "%s", why)
		}
	}
	for _, permission := range request.Restrictions(p.Policies, p.Cluster) {
		if p.Permissions[permission] != "" && !slices.Contains(p.plan.Forbidden, permission.Restriction) {
			p.plan.Forbidden = append(p.plan.Forbidden, permission.Restriction)
		}
	}
}

// RefuseUncordon returns a refusal if a running removal or a deletion holds one of the machines.
func RefuseUncordon(reservations ReservationsByMachine, machines []*fleet.Machine) *v1.Refusal {
	for _, m := range machines {
		why, name := "", fleet.DisplayName(m.MachineRef)
		if reservation, reserved := reservations[m.UID]; reservation.InProcess {
			why = "another `nodeshed drain` is draining " + name + "; Ctrl-C there uncordons it"
		} else if reserved {
			why = fmt.Sprintf("%s is in removal %s; `nodeshed cancel %[2]s` uncordons it", name, reservation.Removal)
		} else if m.Deleting {
			why = name + " is being deleted"
		}
		if why != "" {
			return &v1.Refusal{Guard: v1.GuardInProgress, Message: why}
		}
	}
	return nil
}
