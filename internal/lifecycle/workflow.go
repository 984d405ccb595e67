package lifecycle

import (
	"slices"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// A step works on the machines that are ready for it. It returns an action if it needs one carried out or its change
// saved, and the next decision then starts from the first step again. It returns nil if it has nothing to do, has
// to wait, or has failed, so that one machine's wait or one step's error holds up no other.
type step func(*decider) Action

// drainSteps take a machine from Removing to the end of Detaching.
var drainSteps = []step{
	(*decider).observe,      // cancelled? deleted by someone else?
	(*decider).admit,        // as many as the gates let through
	(*decider).cordon,       // before any pod moves
	(*decider).startDrain,   // once load balancers have had their time
	(*decider).drain,        // evict, and escalate at the timeout
	(*decider).awaitVolumes, // until they have detached
}

// workflows has the steps of each action, for a removal that has been accepted.
var workflows = map[v1.Action][]step{
	v1.ActionDrain:      afterDrain((*decider).markDrained, (*decider).undo),
	v1.ActionRemove:     afterDrain((*decider).commit, (*decider).undo, (*decider).awaitDeletion),
	v1.ActionReplace:    afterDrain((*decider).commit, (*decider).undo, (*decider).awaitDeletion, (*decider).awaitReplacements),
	v1.ActionDeletePool: afterDrain((*decider).commit, (*decider).undo, (*decider).awaitDeletion, (*decider).deletePool),
	v1.ActionAdopt:      afterDrain((*decider).handBack, (*decider).undo, (*decider).awaitDeletion),
}

func afterDrain(steps ...step) []step {
	return slices.Concat(drainSteps, steps, []step{(*decider).finish})
}
