package lifecycle

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Interest returns the changes in the workload cluster that a running removal must be woken for. That cluster must be in reach.
func Interest(o Observation) workload.Interest {
	d := newDecider(o)
	interest := workload.Interest{Nodes: sets.New[string](), ProviderIDs: sets.New[string](), Namespaces: sets.New[string]()}
	for _, t := range d.targets {
		interest.Nodes.Insert(t.Node)
		if t.NodeObject == nil && t.ProviderID != "" {
			interest.ProviderIDs.Insert(t.ProviderID)
		}
		for _, pod := range d.Workload.Pods[t.Node] {
			interest.Namespaces.Insert(pod.Namespace)
		}
	}
	// The health of these decides when a replacement is there, or the next machine may go.
	for _, m := range d.Cluster.Machines {
		sibling := takesTurns(d.spec) && slices.ContainsFunc(d.status.Pools, func(pool v1.PoolStatus) bool { return pool.Name == m.Pool })
		if sibling || slices.Contains(d.status.HealthyPeers, m.UID) {
			interest.Nodes.Insert(m.Node)
		}
	}
	return interest
}
