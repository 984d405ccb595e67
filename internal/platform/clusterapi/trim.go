package clusterapi

import (
	"slices"

	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// machineConditions are those that a snapshot reads. A Machine has twice as many.
var machineConditions = []string{
	"Ready", "Available", "UpToDate", "Paused", "Deleting", "InfrastructureReady", "EtcdMemberHealthy", "EtcdPodHealthy", "APIServerPodHealthy",
	reconciledCondition,
}

const reconciledCondition = "Reconciled"

// Trim implements crd.Trimmer.
func (m *Machine) Trim() {
	crd.TrimMeta(&m.ObjectMeta)
	if m.Status.V1Beta2.List != nil {
		m.Status.List = slices.DeleteFunc(m.Status.List, func(c Condition) bool { return c.Type != reconciledCondition })
	}
	for _, conditions := range []*Conditions{&m.Status.Conditions, &m.Status.V1Beta2} {
		// Cloning lets go of the longer array.
		conditions.List = slices.Clone(slices.DeleteFunc(conditions.List, func(c Condition) bool { return !slices.Contains(machineConditions, c.Type) }))
		for i := range conditions.List {
			conditions.List[i].Since = ""
		}
	}
}

// Trim implements crd.Trimmer.
func (p *PoolObject) Trim() { crd.TrimMeta(&p.ObjectMeta) }

// Trim implements crd.Trimmer.
func (c *Cluster) Trim() { crd.TrimMeta(&c.ObjectMeta) }
