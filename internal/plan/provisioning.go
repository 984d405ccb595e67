package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/placement"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/window"
)

// This file has what the plan says of a platform that adds nodes for Pending pods, and limits its own disruptions.

// provisionerOf names a pool that may add a node for a pod, if there is one.
func (p *planner) provisionerOf(pod *corev1.Pod) string {
	i := slices.IndexFunc(p.Cluster.Pools, func(pool *fleet.Pool) bool {
		return pool.MayAddNodeFor != nil && pool.MayAddNodeFor(pod, p.Workload.VolumesOf(pod))
	})
	if i < 0 {
		return ""
	}
	return p.Cluster.Pools[i].Name
}

// expectNewNode takes a pod that finds no room out of the guard on capacity, if a pool may add a node for it.
func (p *planner) expectNewNode(e *entry) {
	if e.room.Fate < placement.NeedsReplacement || e.room.HeldBack || e.volume != "" {
		return
	}
	e.provisioner = p.provisionerOf(e.Pod.Pod)
	if e.provisioner != "" {
		e.room = placement.Outlook{Why: e.room.Why, SurgeFails: e.room.SurgeFails}
	}
}

func (p *planner) warnOfProvisioning() {
	for _, planned := range p.plan.Pools {
		pool := p.Cluster.Pool(planned.Name)
		if pool.MayAddNodeFor != nil && p.Spec.Action.Deletes() {
			p.warn(v1.WarningPlatform, "pool %s has no fixed size: %s may add a node if pods need one, and adds none otherwise", pool.Name, p.Cluster.Platform)
		}
		if pool.NodeBudget != nil && p.Spec.Action.Deletes() {
			p.warnOfNodeBudget(pool)
		}
	}
	if p.Spec.Action != v1.ActionDrain {
		return
	}
	// A maintenance with no end is taken to last a day.
	end := p.Now.AddDate(0, 0, 1)
	if after := p.Spec.UncordonAfter; after != nil {
		end = p.Now.Add(after.Duration)
	}
	for _, t := range p.targets {
		if !t.Expires.IsZero() && t.Expires.Before(end) {
			p.warn(v1.WarningPlatform, "%s expires at %s, and %s deletes it then, drained or not", fleet.DisplayName(t.MachineRef), window.Moment(t.Expires), p.Cluster.Platform)
		}
	}
}

func (p *planner) warnOfNodeBudget(pool *fleet.Pool) {
	machines := p.Cluster.MachinesOf(pool.Name)
	taken := count(machines, func(m *fleet.Machine) bool { return p.isTarget(m) && Healthy(m, p.Workload) })
	allowed, until := pool.NodeBudget(p.Now, int(count(machines, (*fleet.Machine).Joined)))
	switch {
	case int(taken) <= allowed:
	case slices.Contains(p.Spec.Allow, v1.GuardNodeBudget):
		p.refuse(v1.GuardNodeBudget, "the machines of pool %s go whatever its disruption budget allows", pool.Name) // it shows as waived
	case allowed > 0:
		p.warn(v1.WarningPace, "the disruption budget of pool %s lets %s go at a time", pool.Name, text.Count(allowed, "node"))
	default:
		closed := "the disruption budget of pool " + pool.Name + " lets no node go"
		if !until.IsZero() {
			closed += " until " + window.Moment(until)
		}
		p.plan.Blocked = true
		p.warnWithRemedy(v1.WarningPace, closed, fleet.Manually("--allow "+string(v1.GuardNodeBudget)+" passes over it"))
	}
}
