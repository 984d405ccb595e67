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

// CheckIdentity is that of a snapshot of this connection, which also knows its cluster by any Node that it had when it last passed.
func (c *Conn) CheckIdentity(s *Snapshot, cluster *fleet.Cluster) error {
	err := s.CheckIdentity(cluster)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		if slices.ContainsFunc(cluster.Machines, func(m *fleet.Machine) bool { return s.NodeOf(m.MachineRef) != nil }) {
			c.known = s.Nodes
		}
		return nil
	}
	for name, node := range s.Nodes {
		if was := c.known[name]; was != nil && was.UID == node.UID {
			return nil
		}
	}
	return err
}
