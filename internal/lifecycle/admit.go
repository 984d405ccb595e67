package lifecycle

import (
	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/gate"
)

// admit lets each machine that the gates let through begin to leave service.
func (d *decider) admit() (action Action) {
	queued := d.where(d.needsAdmission)
	d.sortByUrgency(queued)
	for _, t := range queued {
		wait := gate.MayDrain(d.view(), t.Candidate)
		switch {
		case wait.Waiting():
			t.wait(wait)
		case !d.Locked:
			return Lock{}
		default:
			t.Admitted, action = true, d.save()
		}
	}
	return action
}

// needsAdmission is false of a machine that is not drained, unless it is replaced: then its pool is a machine short until the new one is healthy.
func (d *decider) needsAdmission(t *target) bool {
	leavesService := t.Machine != nil && t.NodeObject != nil && (t.settings.Drain || d.spec.Action == v1.ActionReplace)
	return leavesService && t.reversible() && !gate.Admitted(t.MachineStatus) && d.stopping() == nil
}
