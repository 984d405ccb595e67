// Package rotation decides what a NodeRotation does next. It is pure, as package lifecycle is for a removal.
//
// A rotation deletes nothing itself. It grows a pool, and creates the NodeRemovals that take the old
// machines. Start at Decide, whose steps list the order. internal/controller/rotation does the I/O.
package rotation

import (
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Observation is everything that a decision depends on. Decide modifies none of it.
type Observation struct {
	// Rotation has the status of the last Decision.
	Rotation *v1.NodeRotation
	Now      time.Time
	// Err is set if the management cluster could not be read. The decision then only reports that.
	Err error

	// Own are the removals of status.removals that exist, by name. They are read before all else.
	Own map[string]*v1.NodeRemoval
	// Removals are the namespace's unfinished ones.
	Removals []v1.NodeRemoval
	// Cluster is nil if it is gone. Fresh is set if it, Policies and Removals were read past the caches, after the last Grow.
	Cluster  *fleet.Cluster
	Policies []v1.PoolPolicy
	Fresh    bool
	// Workload is nil while the workload cluster is out of reach, and Unreachable says why, once that is known.
	Workload    *workload.Snapshot
	Unreachable error

	// Others are the namespace's other rotations, Rehearsals the dry runs, and Permissions its authors'. Review reads them.
	Others      []v1.NodeRotation
	Rehearsals  verdict.Rehearsals
	Permissions policy.Answers
	// Unvouched says why a policy would refuse its removals, if one would.
	Unvouched string
	// Results are those of this reconcile's actions, by their keys.
	Results map[string]Result
}

// Decision is what follows from an Observation. Its status is saved before its action is carried out.
type Decision struct {
	Status v1.NodeRotationStatus
	Events []Event
	// Action is nil at the end of a reconcile.
	Action Action
	WakeAt time.Time
	// Err has the failures that call for another try.
	Err error
}

// Event is a Kubernetes Event on the rotation.
type Event struct{ Type, Reason, Message string }

// steps are those of a rotation that has been accepted. Each returns an action if it needs one
// carried out or its change saved, and the next decision then starts from the first step again.
var steps = []func(*decider) Action{
	(*decider).reviewEdit,     // who made it, and may they?
	(*decider).observe,        // cancelled? resumed? machines deleted by someone else?
	(*decider).followRemovals, // create them, cancel them, and record how they end
	(*decider).grow,           // write the growth that the status has recorded
	(*decider).trackExtra,     // which machines that has brought
	(*decider).markNodes,      // pods avoid the old nodes, and autoscalers the new ones
	(*decider).removeBatch,    // once its new machines are ready
	(*decider).takeBack,       // the new machines that no old one makes way for
	(*decider).startBatch,     // in a window, and as many as the pace allows
	(*decider).finish,
}

// Decide returns a rotation's next status, and the next thing to do for it.
func Decide(o Observation) Decision {
	d := newDecider(o)
	action := d.run()
	if action == nil {
		d.report()
	}
	d.summarize()
	return Decision{Status: *d.status, Events: d.events, Action: action, WakeAt: d.wakeAt, Err: d.err}
}

func (d *decider) run() Action {
	switch {
	case d.status.Phase.Finished(), d.failed(d.Err):
		return nil
	case d.status.Phase != v1.PhaseRunning:
		return d.accept()
	}
	for _, step := range steps {
		// After a failure, no later step may take an earlier one for done.
		if action := step(d); action != nil || d.err != nil {
			return action
		}
	}
	return nil
}
