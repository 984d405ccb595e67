package plan

import (
	"fmt"
	"slices"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// bystanders says which of a pool's machines a surplus would cost before a new one, if the pool can overshoot as it grows.
func (p *planner) bystanders(pool string) (risks []string) {
	overshoots := p.Cluster.Caveats.Overshoots
	if overshoots == "" {
		return nil
	}
	var preferred, unhealthy []string
	for _, m := range p.Cluster.MachinesOf(pool) {
		// A target is at risk too, unless it is the only one: it could be deleted before its drain is done, or after a cancel.
		alone := p.isTarget(m) && !slices.ContainsFunc(p.Targets, func(t *fleet.Machine) bool { return t != m && t.Pool == m.Pool })
		switch {
		case m.Deleting:
		case m.Preferred && !alone:
			preferred = append(preferred, fleet.DisplayName(m.MachineRef))
		case !m.Healthy && !m.Provisioning && !p.going(m) && !p.waiting.Has(m):
			unhealthy = append(unhealthy, fleet.DisplayName(m.MachineRef))
		}
	}
	if len(preferred) > 0 {
		risks = append(risks, fmt.Sprintf("%s, and would pick %s for a low priority; reset that first (`nodeshed doctor --fix` clears a stale mark)", overshoots, text.List(preferred)))
	}
	if len(unhealthy) > 0 {
		risks = append(risks, fmt.Sprintf("%s, and could pick the unhealthy %s; fix that first, or replace it too", overshoots, text.List(unhealthy)))
	}
	return risks
}

// guardBystander lets a pool make a replacement only while a surplus would cost a new machine.
func (p *planner) guardBystander() {
	for _, pool := range p.plan.Pools {
		for _, risk := range p.bystanders(pool.Name) {
			p.refuse(v1.GuardBystander, "%s", risk)
		}
	}
}
