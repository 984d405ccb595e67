package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Claim is a running removal's hold on a machine.
type Claim struct {
	Removal string
	Action  v1.Action
	State   v1.State
	// Queued is set while the machine waits for its turn, untouched.
	Queued bool
}

// ClaimsByMachine maps a machine's UID to its claim.
type ClaimsByMachine map[types.UID]Claim

// Claims returns the machines of a cluster that removals are working on.
func Claims(removals []v1.NodeRemoval, cluster fleet.Key) ClaimsByMachine {
	claims := ClaimsByMachine{}
	for i := range removals {
		r := &removals[i]
		if !runsIn(r, cluster) {
			continue
		}
		for _, m := range r.Status.Machines {
			if m.State.InFlight() || m.State == v1.StateDrained {
				claims[m.UID] = Claim{Removal: r.Name, Action: r.Spec.Action, State: m.State, Queued: m.State == v1.StateRemoving && !m.Admitted && !inCommit(r, m.UID)}
			}
		}
	}
	return claims
}

// Settled returns a pool's size once the removals in flight are done.
func Settled(removals []v1.NodeRemoval, cluster fleet.Key, pool *fleet.Pool) int32 {
	size := pool.Desired
	for i := range removals {
		if r := &removals[i]; runsIn(r, cluster) && r.Spec.Action.Shrinks() {
			size -= pendingDecrement(r, pool)
		}
	}
	return max(size, 0)
}

// pendingDecrement is how much a removal has yet to take off a pool's size. The marker that is
// written with a decrement tells of it until the removal has recorded it.
func pendingDecrement(r *v1.NodeRemoval, pool *fleet.Pool) int32 {
	var open []types.UID
	var lowered int32
	for _, p := range r.Status.Pools {
		if p.Name == pool.Name && p.Commit != nil && !p.Commit.Settled {
			open, lowered = p.Commit.Machines, pool.Lowered[r.UID]
		}
	}
	return max(count(r.Status.Machines, func(m v1.MachineStatus) bool {
		return m.Pool == pool.Name && (m.State.Reversible() || slices.Contains(open, m.UID))
	})-lowered, 0)
}

func runsIn(r *v1.NodeRemoval, cluster fleet.Key) bool {
	return r.Namespace == cluster.Namespace && r.Spec.Cluster == cluster.Name && r.Status.Phase == v1.PhaseRunning
}

func inCommit(r *v1.NodeRemoval, uid types.UID) bool {
	return slices.ContainsFunc(r.Status.Pools, func(p v1.PoolStatus) bool { return p.Commit != nil && slices.Contains(p.Commit.Machines, uid) })
}
