package metrics

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

var (
	rotations       = perCluster("nodeshed_rotations", "NodeRotations on record, without dry runs.", "phase")
	rotatedMachines = perCluster("nodeshed_rotation_machines", "The machines of running rotations.", "pool", "state")
	extraMachines   = perCluster("nodeshed_rotation_extra_machines", "How far running rotations have a pool above its size.", "pool")
	rotationBlocked = perCluster("nodeshed_rotation_blocker_longest_seconds", "The age of the oldest blocker of a running rotation.", "cause")
	inMaintenance   = perCluster("nodeshed_maintenance_nodes", "Nodes that a drain has left cordoned.", "overdue")
)

// addRotations also counts the maintenances. Both go by their cluster, whichever operator has run the removals.
func (g gauges) addRotations(shard labels.Selector, clusters []*fleet.Cluster, records []v1.NodeRotation, now time.Time) {
	for _, c := range slices.DeleteFunc(slices.Clone(clusters), func(c *fleet.Cluster) bool { return !c.In(shard) }) {
		for i := range records {
			if r := &records[i]; r.Namespace == c.Namespace && r.Spec.Cluster == c.Name && !r.Spec.DryRun {
				g.addRotation(r, now)
			}
		}
		for _, m := range c.Machines {
			if m.Maintenance != nil && !m.Deleting {
				g.add(inMaintenance, 1, c.Namespace, c.Name, map[bool]string{true: "true", false: "false"}[m.Maintenance.Overdue])
			}
		}
	}
}

func (g gauges) addRotation(r *v1.NodeRotation, now time.Time) {
	g.add(rotations, 1, r.Namespace, r.Spec.Cluster, string(cmp.Or(r.Status.Phase, v1.PhasePending)))
	if r.Status.Phase != v1.PhaseRunning {
		return
	}
	for _, m := range r.Status.Machines {
		g.add(rotatedMachines, 1, r.Namespace, r.Spec.Cluster, m.Pool, string(m.State))
	}
	for _, pool := range r.Status.Pools {
		g.add(extraMachines, float64(pool.Surplus()), r.Namespace, r.Spec.Cluster, pool.Name)
	}
	for _, b := range r.Status.Blockers {
		g.raise(rotationBlocked, now.Sub(b.Since.Time).Seconds(), r.Namespace, r.Spec.Cluster, string(b.Cause))
	}
}
