package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Targets returns the machines that a spec names, each once.
func Targets(cluster *fleet.Cluster, spec *v1.NodeRemovalSpec, snapshot *workload.Snapshot) ([]*fleet.Machine, error) {
	if !cluster.Change.Supported() && len(cluster.Machines) == 0 {
		return nil, fleet.BadInput("%s", cluster.Change.Reason())
	}
	if spec.Pool != nil {
		return poolTargets(cluster, spec.Pool, spec.PoolMachines)
	}
	index := fleet.NewIndex(cluster)
	index.ProviderIDOf = func(_ *fleet.Cluster, node string) string {
		if snapshot == nil || snapshot.Nodes[node] == nil {
			return ""
		}
		return snapshot.Nodes[node].Spec.ProviderID
	}
	var machines []*fleet.Machine
	for _, t := range spec.Targets {
		m := cluster.Machine(t.UID)
		if m == nil || m.Name != t.Name {
			found, err := index.Find(t.Name)
			if err != nil {
				return nil, err
			}
			m = found.Machine
		}
		if t.UID != "" && t.UID != m.UID {
			return nil, fleet.BadInput("%q is now another machine than the one with UID %s; plan again", t.Name, t.UID)
		}
		if !slices.Contains(machines, m) {
			machines = append(machines, m)
		}
	}
	return machines, nil
}

func poolTargets(cluster *fleet.Cluster, named *v1.Target, known []types.UID) ([]*fleet.Machine, error) {
	_, pool, err := fleet.FindPool([]*fleet.Cluster{cluster}, named.Name)
	switch {
	case err != nil:
		return nil, err
	case pool.Name != named.Name:
		return nil, fleet.BadInput("no pool is named %q; near matches: %s", named.Name, pool.Name)
	case named.UID != "" && named.UID != pool.Object.UID:
		return nil, fleet.BadInput("%q is now another pool than the one with UID %s; plan again", named.Name, named.UID)
	}
	machines := cluster.MachinesOf(pool.Name)
	if len(machines) > v1.MaxTargets {
		return nil, fleet.BadInput("pool %s has %d machines, and one removal takes at most %d; scale it down first", pool.Name, len(machines), v1.MaxTargets)
	}
	if i := slices.IndexFunc(machines, func(m *fleet.Machine) bool { return !slices.Contains(known, m.UID) }); known != nil && i >= 0 {
		return nil, fleet.BadInput("pool %s has gained %s since it was planned; plan again", pool.Name, fleet.DisplayName(machines[i].MachineRef))
	}
	return machines, nil
}
