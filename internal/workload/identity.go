package workload

import (
	"fmt"
	"slices"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// CheckIdentity fails if the snapshot is of another cluster, in which every one of these machines would look empty.
func (s *Snapshot) CheckIdentity(c *fleet.Cluster) error {
	joined := func(m *fleet.Machine) bool { return m.Joined() && !m.Deleting }
	switch {
	case !slices.ContainsFunc(c.Machines, joined):
	case slices.ContainsFunc(c.Machines, func(m *fleet.Machine) bool { return s.NodeOf(m.MachineRef) != nil }):
	case len(s.Nodes) == 0 && !slices.ContainsFunc(c.Machines, func(m *fleet.Machine) bool { return m.Healthy }):
		// It has lost all its Nodes, and its platform agrees.
	default:
		return fmt.Errorf("the connection leads to a cluster that has none of its nodes, such as %s", c.Machines[slices.IndexFunc(c.Machines, joined)].Node)
	}
	return nil
}
