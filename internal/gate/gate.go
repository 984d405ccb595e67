// Package gate answers one question, as pure functions: may this machine go on now?
//
// A guard (package plan) refuses a removal. A gate only makes one of its machines wait.
// To add a gate, write a Gate and list it in beforeDrain or beforeDelete. If it decides when
// a machine may start, as a window does, add its condition to Scheduled too.
package gate

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Gate returns what a machine has to wait for, or the zero Wait.
type Gate func(View, Candidate) fleet.Wait

var (
	// beforeDrain must all be open before a machine is admitted, which is when it begins to leave service.
	beforeDrain = []Gate{inWindow, maxParallel, controlPlaneOrder, maxUnavailable, nodeBudget}
	// beforeDelete must all be open before a batch is deleted. They are asked of its first machine only, and again on fresh state.
	beforeDelete = []Gate{controlPlaneOrder}
)

// Scheduled reports whether a gate decides when a machine may start, which may be days away. Such a machine is
// not cordoned until its removal starts, and must pass beforeDrain even if it has no Node or its drain is off.
func Scheduled(v View, c Candidate) bool {
	spec := &v.Removal.Spec
	budgeted := v.Cluster != nil && UnderNodeBudget(spec, v.Cluster.Pool(c.Pool))
	return budgeted || len(spec.Windows) > 0 || spec.MaxUnavailable != nil
}

// View is the cluster as one removal sees it. A gate only reads it.
type View struct {
	Removal *v1.NodeRemoval
	// Peers are the namespace's other removals.
	Peers []v1.NodeRemoval
	// Cluster is nil if it is gone, and Workload while the workload cluster is out of reach.
	Cluster  *fleet.Cluster
	Workload *workload.Snapshot
	Policies []v1.PoolPolicy
	Now      time.Time
}

// Candidate is one of the removal's machines.
type Candidate struct {
	*v1.MachineStatus
	// Roles are those that it had on acceptance.
	Roles []v1.Role
	// Machine and NodeObject are nil if they are gone.
	Machine    *fleet.Machine
	NodeObject *corev1.Node
}

// MayDrain returns what keeps a machine from being admitted. Before it admits one,
// the caller holds the cluster's lock, or two removals could both take the last slot.
func MayDrain(v View, c Candidate) fleet.Wait { return firstClosed(beforeDrain, v, c) }

// MayDelete returns what keeps a drained machine from being deleted.
func MayDelete(v View, c Candidate) fleet.Wait { return firstClosed(beforeDelete, v, c) }

func firstClosed(gates []Gate, v View, c Candidate) fleet.Wait {
	for _, gate := range gates {
		if wait := gate(v, c); wait.Waiting() {
			return wait
		}
	}
	return fleet.Wait{}
}

// Running returns the cluster's running removals, this one first.
func (v View) Running() []*v1.NodeRemoval {
	running := []*v1.NodeRemoval{v.Removal}
	for i := range v.Peers {
		if r := &v.Peers[i]; r.Spec.Cluster == v.Removal.Spec.Cluster && r.Status.Phase == v1.PhaseRunning {
			running = append(running, r)
		}
	}
	return running
}

// AtomicBatch returns the machines of a removal that must be deleted in one commit with m, itself included.
func (v View) AtomicBatch(r *v1.NodeRemoval, m *v1.MachineStatus) []types.UID {
	if pool := v.Cluster.Pool(m.Pool); pool == nil || !pool.AtomicBatch || !r.Spec.Action.Shrinks() {
		return []types.UID{m.UID}
	}
	var batch []types.UID
	for i := range r.Status.Machines {
		if other := &r.Status.Machines[i]; other.Pool == m.Pool {
			batch = append(batch, other.UID)
		}
	}
	return batch
}

// Admitted reports whether a machine has passed the gates before its drain. Older records lack the field, so their history counts too.
func Admitted(m *v1.MachineStatus) bool { return m.Admitted || !m.Since(v1.StateDraining).IsZero() }

// InCommit reports whether a machine is in an open commit of its removal.
func InCommit(status *v1.NodeRemovalStatus, uid types.UID) bool {
	return slices.ContainsFunc(status.Pools, func(pool v1.PoolStatus) bool {
		return pool.Commit != nil && slices.Contains(pool.Commit.Machines, uid)
	})
}

// AwaitsReplacement reports whether a machine is past its point of no return, and its pool has yet to make up for it.
func AwaitsReplacement(r *v1.NodeRemoval, m *v1.MachineStatus) bool {
	deleted := m.State == v1.StateDeleting || m.State == v1.StateDeleted
	return r.Spec.Action == v1.ActionReplace && deleted && m.Replacement == ""
}

// Planned returns a removal's ith machine as it was on acceptance.
func Planned(status *v1.NodeRemovalStatus, i int) v1.PlannedMachine {
	if status.Plan == nil || i >= len(status.Plan.Machines) {
		return v1.PlannedMachine{}
	}
	return status.Plan.Machines[i]
}
