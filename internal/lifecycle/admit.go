package lifecycle

import (
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/gate"
)

// admit lets each machine that the gates and its pool's checks let through begin to leave service.
func (d *decider) admit() (action Action) {
	if d.Workload == nil && !d.clusterGoing() {
		return nil // with no Nodes in sight, the checks and maxUnavailable would let anything start
	}
	queued := d.where(d.needsAdmission)
	d.sortByUrgency(queued)
	checking := sets.New[string]()
	for _, t := range queued {
		wait := gate.MayDrain(d.view(), t.Candidate)
		if !wait.Waiting() {
			checking.Insert(t.Pool)
			var run Action
			run, wait = d.awaitChecks(t)
			if run != nil {
				return run
			}
		}
		switch {
		case wait.Waiting():
			t.wait(wait)
			d.wake(wait.Until)
		case !d.Locked:
			return Lock{}
		default:
			t.Admitted, action = true, d.save()
			d.restartChecks(t.Pool)
		}
	}
	for pool := range d.Memory.checks {
		if !checking.Has(pool) {
			d.restartChecks(pool)
		}
	}
	return action
}

// needsAdmission is false of a machine that is not drained, unless it is scheduled, or it is
// replaced: then its pool is a machine short until the new one is healthy.
func (d *decider) needsAdmission(t *target) bool {
	leavesService := t.NodeObject != nil && (t.settings.Drain || d.spec.Action == v1.ActionReplace)
	return t.Machine != nil && (leavesService || d.scheduled(t)) && t.reversible() && !gate.Admitted(t.MachineStatus) && d.stopping() == nil
}

// scheduled reports whether a gate or one of its pool's checks decides when a target starts.
func (d *decider) scheduled(t *target) bool {
	return gate.Scheduled(d.view(), t.Candidate) || len(d.checksOf(t)) > 0
}
