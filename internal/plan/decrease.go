package plan

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
)

// DecreaseTargetSize works out how to lower a pool's size by n and lose no node: by the
// machines that were never created, and then by removing those that have not joined.
func DecreaseTargetSize(in Input, pool *fleet.Pool, n int32) (missing int32, nodeless []*fleet.Machine, err error) {
	machines, reservations := in.Cluster.MachinesOf(pool.Name), Reservations(in.Removals, in.Cluster.Key)
	joined := func(m *fleet.Machine) bool { return !m.Provisioning || in.Workload.NodeOf(m.MachineRef) != nil }
	nodeless = slices.DeleteFunc(slices.Clone(machines), func(m *fleet.Machine) bool { return joined(m) || reservations[m.UID].Removal != "" })
	slices.SortStableFunc(nodeless, func(a, b *fleet.Machine) int { return a.Created.Compare(b.Created) })
	missing = min(max(pool.Desired-int32(len(machines)), 0), n)
	size := Settled(in.Removals, in.Cluster.Key, pool)
	lowest, _ := policy.Bounds(policy.Governing(in.Policies, in.Cluster.Key, pool), pool)

	switch {
	case pool.RollingOut || pool.LockedBy.UID != "":
		return 0, nil, fmt.Errorf("pool %s is rolling out or being lowered, so its machines cannot be counted", pool.Name)
	case int(n-missing) > len(nodeless):
		return 0, nil, fmt.Errorf("pool %s waits for only %s, so lowering it by %d would delete a node", pool.Name, text.Count(int(missing)+len(nodeless), "machine"), n)
	case size-n < ptr.Deref(lowest, 0):
		return 0, nil, fmt.Errorf("pool %s would go from %d to %d, below its minimum of %d", pool.Name, size, size-n, ptr.Deref(lowest, 0))
	case missing > 0 && pool.Count.Restores:
		return 0, nil, fmt.Errorf("%s owns %s and would restore it", pool.Count.Manager, pool.Count.Field)
	}
	// A missing machine may be created just as the size drops. The platform then picks one to delete, and it has to be that one.
	if i := slices.IndexFunc(machines, func(m *fleet.Machine) bool { return m.Mark != nil || (joined(m) && (m.Preferred || !m.Healthy)) }); i >= 0 && missing > 0 {
		return 0, nil, fmt.Errorf("%s is marked for deletion, of low priority or unhealthy, and could go in place of a machine that is just being created", fleet.DisplayName(machines[i].MachineRef))
	}
	return missing, nodeless[:n-missing], nil
}
