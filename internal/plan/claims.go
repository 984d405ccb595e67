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
	// Counted is set once the machine has come off its pool's size.
	Counted bool
}

// ClaimsByMachine is by the machines' UIDs.
type ClaimsByMachine map[types.UID]Claim

// Claims returns the machines of a cluster that removals are working on.
func Claims(removals []v1.NodeRemoval, cluster fleet.Key) ClaimsByMachine {
	claims := ClaimsByMachine{}
	for i := range removals {
		r := &removals[i]
		if r.Namespace != cluster.Namespace || r.Spec.Cluster != cluster.Name || r.Status.Phase != v1.PhaseRunning {
			continue
		}
		for _, m := range r.Status.Machines {
			unsettled := slices.ContainsFunc(r.Status.Pools, func(p v1.PoolStatus) bool {
				return p.Commit != nil && !p.Commit.Settled && slices.Contains(p.Commit.Machines, m.UID)
			})
			if m.State.InFlight() || m.State == v1.StateDrained {
				claims[m.UID] = Claim{Removal: r.Name, Action: r.Spec.Action, State: m.State, Counted: m.State == v1.StateDeleting && !unsettled}
			}
		}
	}
	return claims
}

// Owed returns how much the removals in flight have yet to take off a pool's size.
// Between a decrement and its record it is too high, which errs towards refusing.
func Owed(claims ClaimsByMachine, cluster *fleet.Cluster, pool string) int32 {
	return count(cluster.Machines, func(m *fleet.Machine) bool {
		claim := claims[m.UID]
		return m.Pool == pool && claim.Action.Shrinks() && !claim.Counted
	})
}
