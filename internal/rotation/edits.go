package rotation

import (
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/policy"
)

// holdEdit keeps the decision to the terms in force while an edit awaits its review.
func (d *decider) holdEdit() {
	d.edit = audit.Unreviewed(&d.status.Trail, d.status.Plan, d.Rotation.Generation, d.status.ObservedGeneration, audit.RotationTerms(d.spec), d.spec.Authors)
	if d.edit != nil {
		audit.HoldRotation(d.spec, d.edit.Before)
	}
}

// reviewEdit puts an edit in force, or takes it back if a policy restricts it and its authors lack the permission.
func (d *decider) reviewEdit() Action {
	edit, trail := d.edit, &d.status.Trail
	// A review that keeps failing must not keep a cancel from the running removal.
	failing := d.Results[Revert{}.Key()].Err != nil || d.Results[Authorize{}.Key()].Err != nil
	if edit == nil || (failing && d.cancelled()) {
		return nil
	}
	if edit.Refused(trail) {
		action, _ := d.once(Revert{Terms: edit.Before})
		return action
	}
	if needs := d.editNeeds(); len(needs) > 0 {
		ask := Authorize{Signers: edit.Signers, Permissions: needs}
		if action, done := d.once(ask); !done {
			return action
		}
		if why := d.Results[ask.Key()].Answers.Denial(needs); why != "" {
			d.event(corev1.EventTypeWarning, "EditRefused", edit.Refuse(trail, why, d.Now))
			d.keepHalted()
			return Continue{}
		}
	}
	if words := edit.Permit(trail, d.Now); words != "" {
		d.event(corev1.EventTypeNormal, "Edited", words)
	} else {
		d.keepHalted()
	}
	return Continue{}
}

// keepHalted is for a generation that changes nothing, and so is no reason to try again.
func (d *decider) keepHalted() {
	if halt := d.status.Halt; halt != nil {
		halt.Generation = d.Rotation.Generation
	}
}

func (d *decider) editNeeds() []policy.Permission {
	if d.Cluster == nil {
		return nil
	}
	request := policy.Request{Action: v1.ActionReplace, Terms: d.edit.After, Before: &d.edit.Before}
	for _, m := range d.status.Machines {
		if machine := d.machines[m.UID]; machine != nil {
			request.Machines = append(request.Machines, machine)
		}
	}
	return request.Needs(d.Policies, d.Cluster)
}
