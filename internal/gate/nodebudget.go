package gate

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/window"
)

// UnderNodeBudget reports whether the platform's own limit on disrupted nodes holds for a removal in a pool, which may be nil.
// It does not for a drain, which kubectl would carry out whatever that limit.
func UnderNodeBudget(spec *v1.NodeRemovalSpec, pool *fleet.Pool) bool {
	return pool != nil && pool.NodeBudget != nil && spec.Action.Deletes() && !slices.Contains(spec.Allow, v1.GuardNodeBudget)
}

// nodeBudget counts as the platform does: nodes that are going or not ready use the budget up, whatever the cause.
func nodeBudget(v View, c Candidate) fleet.Wait {
	pool := v.Cluster.Pool(c.Pool)
	if !UnderNodeBudget(&v.Removal.Spec, pool) || !plan.Healthy(c.Machine, v.Workload) {
		return fleet.Wait{}
	}
	admitted := sets.New[types.UID]()
	for _, r := range v.Running() {
		for i := range r.Status.Machines {
			if m := &r.Status.Machines[i]; Admitted(m) && m.State != v1.StateActive && r.Spec.Action.Deletes() {
				admitted.Insert(m.UID)
			}
		}
	}
	var nodes int
	var going, down []string
	for _, m := range v.Cluster.MachinesOf(pool.Name) {
		if !m.Joined() || m.Initializing {
			continue
		}
		nodes++
		if m.Deleting || admitted.Has(m.UID) {
			going = append(going, m.Node)
		} else if !plan.Healthy(m, v.Workload) {
			down = append(down, m.Node)
		}
	}

	allowed, until := pool.NodeBudget(v.Now, nodes)
	wait := fleet.Wait{Until: until, For: fmt.Sprintf("the disruption budget of pool %s lets %s go at a time", pool.Name, text.Count(allowed, "node"))}
	if !until.IsZero() {
		wait.For += ", until " + window.Moment(until)
	}
	switch {
	case len(going)+len(down) < allowed:
		return fleet.Wait{}
	case len(down) < allowed:
		wait.For = "waiting for " + text.List(going) + ": " + wait.For
		return wait
	case allowed > 0:
		wait.For += "; not ready already: " + text.List(down)
	}
	wait.Cause, wait.Object = v1.CauseNodeBudget, pool.Name
	wait.Remedies = v1.Remedies{fleet.ByWaiting("wait until it has room"),
		fleet.Manually(fmt.Sprintf("nodeshed edit %s -n %s --allow %s", v.Removal.Name, v.Removal.Namespace, v1.GuardNodeBudget))}
	return wait
}
