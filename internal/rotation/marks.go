package rotation

import (
	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
)

// markNodes begins with the first batch, so a rotation that waits for its first window changes nothing.
func (d *decider) markNodes() Action {
	if d.status.Batches == 0 || d.stopping() != nil || d.Workload == nil {
		return nil
	}
	missing := filter(d.marks(), func(m NodeMark) bool { return !m.Mark.On(d.Workload.Nodes[m.Node]) })
	if len(missing) == 0 {
		return nil
	}
	action, _ := d.once(MarkNodes{missing})
	return action
}

// marks has pods avoid the nodes that are still to go, so that each pod moves once.
// And it keeps autoscalers from the extra nodes, which are empty until their batch starts.
func (d *decider) marks() (marks []NodeMark) {
	for _, m := range d.in(v1.RotationQueued, v1.RotationWaiting, v1.RotationRemoving) {
		if node := d.nodeOf(m.MachineRef); node != "" {
			marks = append(marks, NodeMark{node, drain.Avoid(d.Rotation.UID)})
		}
	}
	for _, pool := range d.status.Pools {
		marks = append(marks, d.keeps(pool.Extra)...)
	}
	return marks
}

func (d *decider) keeps(extra []v1.MachineRef) (marks []NodeMark) {
	for _, m := range extra {
		if node := d.nodeOf(m); node != "" {
			marks = append(marks, NodeMark{node, drain.Keep(d.Rotation.UID)})
		}
	}
	return marks
}

// nodeOf is empty for a machine that has no Node, or is being deleted.
func (d *decider) nodeOf(ref v1.MachineRef) string {
	if m := d.living(ref.UID); m != nil && d.Workload != nil {
		if node := d.Workload.NodeOf(m.MachineRef); node != nil {
			return node.Name
		}
	}
	return ""
}

// unmark reports whether some marks are off their nodes. A cluster that is going needs none taken off.
func (d *decider) unmark(marks []NodeMark) (action Action, done bool) {
	switch {
	case d.clusterGoing():
		return nil, true
	case d.Workload == nil:
		return nil, false
	case len(marks) == 0:
		return nil, true
	}
	return d.once(UnmarkNodes{marks})
}
