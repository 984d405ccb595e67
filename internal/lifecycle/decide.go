// Package lifecycle decides what a NodeRemoval does next. It is pure: it makes no request, and reads no clock.
//
// Start at Decide. transitions.go has the states that a machine goes through, and workflow.go the steps of each
// action. The controller (internal/controller/removal) observes, calls Decide, saves the status, carries out the
// one Action, and calls Decide again with its result, until a Decision has no Action.
package lifecycle

import (
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// ResyncEvery is how often the controller decides on a removal although no watch has fired.
const ResyncEvery = 30 * time.Second

// Observation is everything that a decision depends on. Decide modifies none of it.
type Observation struct {
	// Removal has the status of the last Decision, whether or not that was saved.
	Removal *v1.NodeRemoval
	Now     time.Time
	// Err is set if the management cluster could not be read. The decision then only reports that.
	Err error

	// Cluster is nil if it is gone. Fresh is set once it and Policies have been read past the caches, since the removal asked for that.
	Cluster  *fleet.Cluster
	Policies []v1.PoolPolicy
	Fresh    bool
	// Peers are the namespace's other removals, less those that ended before this one began.
	Peers []v1.NodeRemoval
	// Locked is set if Peers were read under the cluster's lock, which is held until the status is saved.
	Locked bool

	// Workload is nil while the workload cluster is out of reach, and Unreachable says why, once that is known.
	Workload    *workload.Snapshot
	Unreachable error
	// Connected is set if requests can be sent to it. A connection can outlast a Cluster that has moved away.
	Connected bool
	// Evicted are the pods that this process has made leave, and EvictedBefore counts those of earlier leaders.
	Evicted       []string
	EvictedBefore int32

	// Memory is that of the last Decision.
	Memory Memory
	// Results are those of this reconcile's actions.
	Results Results
}

// Decision is what follows from an Observation.
type Decision struct {
	Status v1.NodeRemovalStatus
	// Save is set if Status must be written before the next request is sent. Without it, Status has only news for people.
	Save bool
	// Events are recorded with the next status that is saved.
	Events []Event
	// Action is what to do next. It is nil at the end of a reconcile.
	Action Action
	// WakeAt is the next deadline, if there is one.
	WakeAt time.Time
	// Parked is set if no change of the platform's concerns the removal until another removal's commit moves on.
	Parked bool
	Memory Memory
	// Err has the failures that call for another try.
	Err error
}

// Decide returns a removal's next status, and the next thing to do for it.
func Decide(o Observation) Decision {
	d := newDecider(o)
	action := d.runWorkflow()
	if action == nil {
		d.report()
	}
	d.summarize()
	return Decision{Status: *d.status, Save: d.mustSave, Events: d.events, Action: action, WakeAt: d.wakeAt,
		Parked: action == nil && d.parked(), Memory: d.Memory, Err: d.err}
}

// runWorkflow returns the first action that a step asks for.
func (d *decider) runWorkflow() Action {
	switch {
	case d.status.Phase.Finished(), d.failed(d.Err):
		return nil
	case d.status.Phase != v1.PhaseRunning:
		return d.accept()
	}
	if action, reviewed := d.reviewEdit(); !reviewed {
		return action
	}
	for _, step := range workflows[d.spec.Action] {
		if action := step(d); action != nil {
			return action
		}
	}
	return nil
}
