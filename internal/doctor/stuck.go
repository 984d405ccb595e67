package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/duration"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

func (e *exam) stuckMachines() {
	for _, m := range e.Cluster.Machines {
		if age := e.now.Sub(m.DeletingSince); m.Deleting && age >= e.staleAfter {
			why := m.Waiting.For
			if m.Held || m.PolicyAnnotations.Hook {
				why = "nodeshed holds it"
			}
			e.report(Finding{Check: CheckStuck, Object: "machine " + m.Name, Remedies: m.Waiting.Remedies,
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
		f := Finding{Check: CheckStuck, Object: "removal " + r.Name, Remedies: manually(fmt.Sprintf("nodeshed status %s -n %s", r.Name, r.Namespace))}
		if r.Status.Forbidden {
			f.Check, f.Message = CheckPermission, "the operator lacks a permission: "+r.Status.Message
		}
		for _, m := range r.Status.Machines {
			for _, b := range m.Blockers {
				if age := e.now.Sub(b.Since.Time); age >= e.staleAfter {
					f.Message = cmp.Or(f.Message, fmt.Sprintf("%s has been blocked for %s: %s", fleet.DisplayName(m.MachineRef), duration.HumanDuration(age), b.Message))
				}
			}
		}
		if f.Message != "" {
			e.report(f)
		}
	}
}

func (e *exam) failedMachines() {
	for _, m := range e.Cluster.Machines {
		if m.Failure != nil && !m.Deleting {
			e.report(Finding{Check: CheckStuck, Object: "machine " + m.Name, Message: "cannot be provisioned: " + text.Clip(m.Failure.Reason(), 500),
				Remedies: v1.Remedies{fleet.Manually("fix what the provider reports"), fleet.ByReplacing("to try a new machine, ", m.Name)}})
		}
	}
}

// budgets finds what would block the drain of any of the cluster's machines for good, by the plan's own verdicts.
func (e *exam) budgets(ctx context.Context) {
	if e.Workload == nil {
		return
	}
	in := e.Input
	in.Rehearsals = drain.Rehearse(ctx, e.api, e.Workload, e.Cluster.Machines)
	found := map[string]Finding{}
	for _, pod := range plan.NeverEvicted(in) {
		object := "budget " + strings.Join(pod.Budgets, ", ")
		if len(pod.Budgets) == 0 {
			object = pod.Owner.String()
		}
		if _, known := found[object]; !known {
			found[object] = Finding{Check: CheckBudget, Object: object, Remedies: pod.Remedies, Message: fmt.Sprintf("pod %s on %s cannot be evicted: %s", pod.ID, pod.Node, pod.Why)}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		e.report(found[name])
	}
}
