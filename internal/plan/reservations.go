package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Reservation is a running removal's hold on a machine.
type Reservation struct {
	Removal string
	Action  v1.Action
	State   v1.State
	// Queued is set while the machine waits for its turn, untouched.
	Queued bool
	// InProcess is set if the removal runs in a command's own process.
	InProcess bool
}

// ReservationsByMachine maps a machine's UID to its reservation.
type ReservationsByMachine map[types.UID]Reservation

// Reservations returns the machines of a cluster that removals are working on.
func Reservations(removals []v1.NodeRemoval, cluster fleet.Key) ReservationsByMachine {
	reservations := ReservationsByMachine{}
	for i := range removals {
		r := &removals[i]
		if !runsIn(r, cluster) {
			continue
		}
		for _, m := range r.Status.Machines {
			if m.State.InFlight() || m.State == v1.StateDrained {
				reservations[m.UID] = Reservation{Removal: r.Name, Action: r.Spec.Action, State: m.State, InProcess: fleet.InProcess(r.UID),
					Queued: m.State == v1.StateRemoving && !m.Admitted && !inCommit(r, m.UID)}
			}
		}
	}
	return reservations
}

// Settled returns a pool's size once the removals in flight are done.
func Settled(removals []v1.NodeRemoval, cluster fleet.Key, pool *fleet.Pool) int32 {
	// A guest learns of its host's decrement a moment after the host has recorded it.
	settled := sets.New[types.UID]()
	for i := range removals {
		if c := commitIn(&removals[i], pool); c != nil && c.Settled && runsIn(&removals[i], cluster) {
			for _, g := range c.Guests {
				if g.Deleted {
					settled.Insert(g.UID)
				}
			}
		}
	}
	size := pool.Desired
	for i := range removals {
		if r := &removals[i]; runsIn(r, cluster) && r.Spec.Action.Shrinks() {
			size -= owed(r, pool, settled)
		}
	}
	return max(size, 0)
}

// owed is how much a removal has yet to take off a pool's size. The marker that is written with a decrement tells of
// it until the removal has recorded it. A host's marker includes its guests, which still count, so a host can owe less than nothing.
func owed(r *v1.NodeRemoval, pool *fleet.Pool, settled sets.Set[types.UID]) int32 {
	var open []types.UID
	var lowered, guests int32
	if c := commitIn(r, pool); c != nil && !c.Settled {
		open, lowered, guests = c.Machines, pool.Lowered[r.UID], int32(len(c.Guests))
	}
	return max(count(r.Status.Machines, func(m v1.MachineStatus) bool {
		return m.Pool == pool.Name && !settled.Has(m.UID) && (m.State.Reversible() || slices.Contains(open, m.UID))
	})-lowered, -guests)
}

func commitIn(r *v1.NodeRemoval, pool *fleet.Pool) *v1.Commit {
	if i := slices.IndexFunc(r.Status.Pools, func(p v1.PoolStatus) bool { return p.Name == pool.Name }); i >= 0 {
		return r.Status.Pools[i].Commit
	}
	return nil
}

func runsIn(r *v1.NodeRemoval, cluster fleet.Key) bool {
	return r.Namespace == cluster.Namespace && r.Spec.Cluster == cluster.Name && r.Status.Phase == v1.PhaseRunning
}

func inCommit(r *v1.NodeRemoval, uid types.UID) bool {
	return slices.ContainsFunc(r.Status.Pools, func(p v1.PoolStatus) bool { return p.Commit != nil && slices.Contains(p.Commit.Machines, uid) })
}
