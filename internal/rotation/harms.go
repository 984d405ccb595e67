package rotation

import (
	"fmt"
	"maps"
	"slices"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

// unforeseen returns the harms of removing some machines now that the rotation's plan did not show. Days may have passed since.
func (d *decider) unforeseen(machines []v1.MachineRef) map[string]string {
	in := d.input()
	in.Spec = &v1.NodeRemovalSpec{Action: v1.ActionRemove, Drain: d.spec.Drain, Allow: d.spec.Allow, Protect: d.spec.Protect}
	for _, m := range machines {
		in.Targets = append(in.Targets, d.living(m.UID))
	}
	harms := plan.Harms(plan.Make(in))
	for _, hash := range d.status.Foreseen {
		delete(harms, hash)
	}
	return harms
}

// haltBefore stops the rotation until a resume accepts some harms.
func (d *decider) haltBefore(harms map[string]string, doing, pool string, otherwise v1.Remedy) Action {
	return d.halt(fleet.Wait{Cause: v1.CauseUnforeseen, Object: pool,
		For:      fmt.Sprintf("%s would now %s, which the plan did not show", doing, text.List(slices.Sorted(maps.Values(harms)))),
		Remedies: v1.Remedies{d.byResuming("move it or accept that, then "), otherwise}}, slices.Sorted(maps.Keys(harms))...)
}
