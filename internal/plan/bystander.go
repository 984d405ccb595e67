package plan

import (
	"slices"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// guardBystander lets a pool that can overshoot make a replacement only while a surplus would cost a new machine.
func (p *planner) guardBystander() {
	overshoots := p.Cluster.Caveats.Overshoots
	if overshoots == "" {
		return
	}
	for _, planned := range p.plan.Pools {
		var preferred, unhealthy []string
		for _, m := range p.Cluster.MachinesOf(planned.Name) {
			switch {
			case m.Deleting:
			// Even a target: it could go before its own drain is done, or after a cancel.
			case m.Preferred && slices.ContainsFunc(p.Targets, func(t *fleet.Machine) bool { return t != m && t.Pool == m.Pool }):
				preferred = append(preferred, fleet.Label(m.MachineRef))
			case !m.Healthy && !m.Provisioning && !p.going(m):
				unhealthy = append(unhealthy, fleet.Label(m.MachineRef))
			}
		}
		if len(preferred) > 0 {
			p.refuse(v1.GuardBystander, "%s, and would pick %s for a low priority; reset that first (`nodeshed doctor --fix` clears a stale mark)", overshoots, text.List(preferred))
		}
		if len(unhealthy) > 0 {
			p.refuse(v1.GuardBystander, "%s, and could pick the unhealthy %s; mend that first, or replace it too", overshoots, text.List(unhealthy))
		}
	}
}
