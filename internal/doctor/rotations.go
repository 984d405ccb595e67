package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// leftByRotations finds the markers and the marks of rotations that were deleted by force, or whose cluster has moved.
func (e *exam) leftByRotations(rotations []v1.NodeRotation) {
	running := func(uid types.UID) bool {
		return slices.ContainsFunc(rotations, func(r v1.NodeRotation) bool { return r.UID == uid && !r.Status.Phase.Finished() })
	}
	for _, pool := range e.Cluster.Pools {
		for _, uid := range slices.DeleteFunc(slices.Sorted(slices.Values(pool.GrownBy)), running) {
			order := &fleet.Growth{Rotation: fleet.Owner{UID: uid}, Cluster: e.Cluster.Key, Pool: pool.Object}
			e.report(Finding{Check: CheckLeftover, Object: "pool " + pool.Name, Repair: "take the marker of rotation " + string(uid) + " off",
				Message:  fmt.Sprintf("was grown by rotation %s, which is gone or has ended, so its size of %d may be too high", uid, pool.Desired),
				Remedies: manually("if it is, nodeshed scale " + pool.Name + " --to SIZE"),
				repair:   retryWrite(func(ctx context.Context) error { return e.Cluster.Driver.ReleaseGrowth(ctx, order) })})
		}
	}
	if e.Workload == nil {
		return
	}
	for _, m := range e.Cluster.Machines {
		node := e.Workload.NodeOf(m.MachineRef)
		if node == nil || m.Deleting {
			continue
		}
		marks := drain.MarksOn(node)
		for _, uid := range slices.DeleteFunc(slices.Sorted(maps.Keys(marks)), running) {
			e.report(Finding{Check: CheckLeftover, Object: "node " + node.Name, Message: "is marked by rotation " + string(uid) + ", which is gone or has ended",
				Repair: "take the mark of rotation " + string(uid) + " off",
				repair: retryWrite(func(ctx context.Context) error { return drain.Take(ctx, e.api, node.Name, marks[uid]) })})
		}
	}
}

func (e *exam) stuckRotations(rotations []v1.NodeRotation) {
	for i := range rotations {
		r := &rotations[i]
		if r.Spec.Cluster != e.Cluster.Name || len(r.Status.Blockers) == 0 {
			continue
		}
		if b := r.Status.Blockers[0]; e.now.Sub(b.Since.Time) >= e.staleAfter {
			e.report(Finding{Check: CheckStuck, Object: "rotation " + r.Name, Remedies: b.Remedies,
				Message: fmt.Sprintf("has been blocked for %s: %s", duration.HumanDuration(e.now.Sub(b.Since.Time)), b.Message)})
		}
	}
}

// maintenances reports those that are overdue. When nodeshed is leaving, it ends them all, and the nodes stay cordoned.
func (e *exam) maintenances() {
	for _, m := range e.Cluster.Machines {
		switch {
		case m.Maintenance == nil, m.Deleting:
		case e.final:
			e.report(Finding{Check: CheckLeftover, Object: "machine " + m.Name, Message: "is kept from health checks for a maintenance", Repair: "take that off",
				repair: retryWrite(func(ctx context.Context) error {
					return e.Cluster.Driver.SetMaintenance(ctx, e.Cluster.Key, m.MachineRef, m.Maintenance, nil)
				})})
		case !e.installed && e.uncordoned(m):
			e.report(Finding{Check: CheckLeftover, Object: "node " + m.Node, Message: "is uncordoned, and still kept from " + e.Cluster.Platform + " for a maintenance", Repair: "end the maintenance",
				repair: retryWrite(func(ctx context.Context) error {
					return e.Cluster.Driver.SetMaintenance(ctx, e.Cluster.Key, m.MachineRef, m.Maintenance, nil)
				})})
		case m.Maintenance.Overdue:
			e.report(Finding{Check: CheckStuck, Object: "node " + m.Node, Message: "was " + drain.Describe(m.Maintenance) + "; no health check replaces it meanwhile",
				Remedies: v1.Remedies{fleet.Manually("bring it back, and it is uncordoned"), fleet.ByReplacing("", m.Name)}})
		}
		if e.Workload == nil || m.Deleting {
			continue
		}
		if node := e.Workload.NodeOf(m.MachineRef); node != nil && drain.InMaintenance(node) && (m.Maintenance == nil || e.final) {
			e.report(Finding{Check: CheckLeftover, Object: "node " + node.Name, Message: "is kept from autoscalers for a maintenance that has ended", Repair: "take that off",
				repair: retryWrite(func(ctx context.Context) error { return drain.EndMaintenance(ctx, e.api, node) })})
		}
	}
}

func (e *exam) uncordoned(m *fleet.Machine) bool {
	if e.Workload == nil {
		return false
	}
	node := e.Workload.NodeOf(m.MachineRef)
	return node != nil && !node.Spec.Unschedulable
}
