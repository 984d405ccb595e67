package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// DefaultStaleAfter is how long a deletion mark may wait for its scale-down.
const DefaultStaleAfter = 5 * time.Minute

const autoscalerTaint = "ToBeDeletedByClusterAutoscaler"

// WhyMarkStays says why a machine's deletion mark may still be meant. It is empty if the mark is provably stale.
func WhyMarkStays(in Input, m *fleet.Machine, now time.Time, staleAfter time.Duration) string {
	pool, within := in.Cluster.Pool(m.Pool), text.Duration(staleAfter)
	switch {
	case pool == nil:
		return "the machine belongs to no pool"
	case m.Mark.Since.IsZero():
		return "nothing tells when it was written"
	case now.Sub(m.Mark.Since) < staleAfter:
		return "it was written within the last " + within
	case now.Sub(pool.Resized) < staleAfter:
		return "the pool's size was written within the last " + within
	case pool.Resizing, pool.RollingOut, pool.LockedBy.UID != "", lowering(in.Removals, in.Cluster.Key, pool):
		return "the pool's size is changing"
	case in.Workload == nil:
		return "its node could not be read"
	}
	if node := in.Workload.NodeOf(m.MachineRef); node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == autoscalerTaint }) {
		return "an autoscaler is removing its node"
	}
	return ""
}

func lowering(removals []v1.NodeRemoval, cluster fleet.Key, pool *fleet.Pool) bool {
	return Settled(removals, cluster, pool) < pool.Desired
}
