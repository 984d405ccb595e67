package lifecycle

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
)

// holdEdit keeps the decision to the terms in force while an edit awaits its review.
func (d *decider) holdEdit() {
	d.edit = audit.Unreviewed(&d.status.Trail, d.status.Plan, d.Removal.Generation, d.status.ObservedGeneration, audit.RemovalTerms(d.spec), d.spec.Authors)
	if d.edit != nil {
		audit.HoldRemoval(d.spec, d.edit.Before)
	}
}

// reviewEdit puts an edit in force, or takes it back if a policy restricts it and its authors lack the permission.
// It reports whether the other steps may run. Until it has an answer they do so only to cancel, since the edit may be meant to prevent something.
func (d *decider) reviewEdit() (action Action, reviewed bool) {
	edit, trail := d.edit, &d.status.Trail
	if edit == nil {
		return nil, true
	}
	if edit.Refused(trail) {
		if d.Results.Revert == nil {
			return Revert{Terms: edit.Before}, false
		}
		d.failed(d.Results.Revert.Err)
		return nil, true
	}
	needs := d.editNeeds()
	if result := d.Results.Authorize; len(needs) > 0 {
		if result == nil {
			return Authorize{Signers: edit.Signers, Permissions: needs}, false
		}
		if d.failed(result.Err) {
			return nil, d.cancelled()
		}
		if why := result.Answers.Denial(needs); why != "" {
			d.event(corev1.EventTypeWarning, "EditRefused", edit.Refuse(trail, why, d.Now))
			return d.save(), false
		}
	}
	if words := edit.Permit(trail, d.Now); words != "" {
		d.event(corev1.EventTypeNormal, "Edited", words)
	}
	return d.save(), false
}

func (d *decider) editNeeds() []policy.Permission {
	if d.Cluster == nil {
		return nil
	}
	request := plan.RequestOf(d.Cluster, d.spec, nil)
	request.Terms, request.Before = d.edit.After, &d.edit.Before
	for _, t := range d.targets {
		if t.Machine != nil {
			request.Machines = append(request.Machines, t.Machine)
		}
	}
	return request.Needs(d.Policies, d.Cluster)
}
