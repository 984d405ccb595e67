package gate

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

// maxUnavailable keeps a pool's usable machines at its size less the removal's limit, whatever has taken the others down.
func maxUnavailable(v View, c Candidate) fleet.Wait {
	limit, pool := v.Removal.Spec.MaxUnavailable, v.Cluster.Pool(c.Pool)
	if limit == nil || pool == nil || !plan.Usable(c.Machine, v.Workload) {
		return fleet.Wait{}
	}
	// An admitted machine is down already, although the cache may not show its cordon yet.
	admitted := sets.New[types.UID]()
	var removals []v1.NodeRemoval
	for _, r := range v.Running() {
		removals = append(removals, *r)
		for i := range r.Status.Machines {
			if m := &r.Status.Machines[i]; Admitted(m) && m.State != v1.StateActive {
				admitted.Insert(m.UID)
			}
		}
	}
	var staying int32
	var leaving, down []string
	for _, m := range v.Cluster.MachinesOf(pool.Name) {
		switch name := fleet.DisplayName(m.MachineRef); {
		case admitted.Has(m.UID):
			leaving = append(leaving, name)
		case !plan.Usable(m, v.Workload):
			down = append(down, name)
		case m.UID != c.UID:
			staying++
		}
	}
	size := plan.Settled(removals, v.Cluster.Key, pool)
	switch {
	case staying >= size-*limit:
		return fleet.Wait{}
	case len(leaving) > 0 && len(down) == 0:
		return fleet.Wait{For: fmt.Sprintf("waiting for %s: maxUnavailable is %d", text.List(leaving), *limit)}
	}
	return Unavailable(pool.Name, staying, size, *limit, down)
}

// Unavailable is the blocker of a machine whose pool would be left with too few usable ones.
func Unavailable(pool string, left, size, limit int32, down []string) fleet.Wait {
	wait := fleet.Wait{Cause: v1.CauseUnavailable, Object: pool,
		For: strings.TrimSuffix(fmt.Sprintf("pool %s would have %d usable machines at a size of %d, and maxUnavailable is %d; down already: %s",
			pool, left, size, limit, text.List(down)), "; down already: "),
		Remedies: v1.Remedies{fleet.ByWaiting("wait until the pool has its machines back")}}
	if len(down) > 0 {
		wait.Remedies = append(wait.Remedies, fleet.ByReplacing("", down[0]))
	}
	wait.Remedies = append(wait.Remedies, fleet.Manually("raise spec.maxUnavailable"))
	return wait
}
