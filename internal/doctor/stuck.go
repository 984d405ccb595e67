package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

func (e *exam) stuckMachines() {
	for _, m := range e.Cluster.Machines {
		if age := e.now.Sub(m.DeletingSince); m.Deleting && age >= e.staleAfter {
			why := m.Waiting.For
			if m.Held || m.Standing.Hook {
				why = "nodeshed holds it"
			}
			e.report(Finding{Check: CheckStuck, Object: "machine " + m.Name, Remedy: m.Waiting.Remedy,
				Message: fmt.Sprintf("has been deleting for %s: %s", duration.HumanDuration(age), why)})
		}
	}
}

// stuckRemovals also tells of the operator's own missing permissions, which show only in its work.
func (e *exam) stuckRemovals() {
	for i := range e.Removals {
		r := &e.Removals[i]
		if r.Namespace != e.Cluster.Namespace || r.Spec.Cluster != e.Cluster.Name || r.Status.Phase.Finished() {
			continue
		}
		f := Finding{Check: CheckStuck, Object: "removal " + r.Name, Remedy: fmt.Sprintf("nodeshed status %s -n %s", r.Name, r.Namespace)}
		if strings.Contains(r.Status.Message, " is forbidden: ") {
			f.Check, f.Message = CheckPermission, "the operator lacks a permission: "+r.Status.Message
		}
		for _, m := range r.Status.Machines {
			for _, b := range m.Blockers {
				if age := e.now.Sub(b.Since.Time); age >= e.staleAfter {
					f.Message = cmp.Or(f.Message, fmt.Sprintf("%s has been blocked for %s: %s", fleet.Label(m.MachineRef), duration.HumanDuration(age), b.Message))
				}
			}
		}
		if f.Message != "" {
			e.report(f)
		}
	}
}

// budgets finds those that would block the drain of any of the cluster's machines for good.
func (e *exam) budgets() {
	if e.World == nil {
		return
	}
	found := map[string]Finding{}
	for _, m := range e.Cluster.Machines {
		node := e.World.NodeOf(m.MachineRef)
		if node == nil {
			continue
		}
		for _, pod := range verdict.PodsOf(e.World, m, node) {
			if pod.Handling != verdict.Evict {
				continue
			}
			ruling, budgets := verdict.NewTally(e.World).Ask(pod), "budget "+strings.Join(pod.BudgetNames(), ", ")
			if _, known := found[budgets]; ruling.Answer == verdict.Never && !known {
				if verdict.SurgeFor(e.World, pod).Declined == "" {
					ruling.Fix += "; or drain with --surge"
				}
				found[budgets] = Finding{Check: CheckBudget, Object: budgets, Remedy: ruling.Fix,
					Message: fmt.Sprintf("pod %s on %s cannot be evicted: %s", pod.ID(), node.Name, ruling.Why)}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		e.report(found[name])
	}
}
