package lifecycle

import (
	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/gate"
)

// undo gives back each machine of a stopping removal that is not past its point of no return.
func (d *decider) undo() Action {
	if d.stopping() == nil || (!d.Connected && !d.clusterGoing()) {
		return nil
	}
	targets := d.where(func(t *target) bool {
		undoable := t.reversible() || t.State == v1.StateDrained || d.leavesWithCluster(t)
		return undoable && !gate.InCommit(d.status, t.UID)
	})
	switch result := d.Results.Undo; {
	case len(targets) == 0:
		return nil
	case result == nil:
		return d.undoOf(targets)
	case d.failed(result.Err):
		return nil
	default:
		return d.move(v1.StateActive, result.covered(targets)...)
	}
}

func (d *decider) undoOf(targets []*target) Undo {
	undo := Undo{Machines: uids(targets), Leaving: leavingNodes(d.Removal)}
	for _, t := range targets {
		if t.Node != "" && d.nodesRemain() {
			// A node that someone else is deleting must take no new pods.
			undo.Restore = append(undo.Restore, NodeRestore{Node: t.Node, KeepCordon: d.taken(t)})
		}
		switch {
		case d.clusterGoing() || t.NodeObject == nil:
		case t.State == v1.StateRemoving:
			undo.Uncordoned = append(undo.Uncordoned, t.Node)
		case t.State == v1.StateDraining && t.Machine != nil && t.settings.Surge:
			undo.Surging = append(undo.Surging, d.verdictNode(t, t.NodeObject))
		}
	}
	return undo
}
