package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/workload"
)

func (p *planner) guard() {
	if p.Spec.Action == v1.ActionAdopt {
		p.guardAdoption()
		return
	}
	if _, err := labels.Parse(p.Spec.PodSelector); err != nil {
		p.refuse(v1.GuardInvalid, "spec.podSelector: %v", err)
	}
	p.guardInProgress()
	p.guardNodeConflict()
	if p.Spec.Action.Deletes() {
		p.guardPlatform()
		if p.Cluster.Access.Local && slices.ContainsFunc(p.plan.Refusals, func(r v1.Refusal) bool { return r.Guard == v1.GuardNoPool }) {
			return // the machine cannot be deleted at all, so what that would leave is beside the point
		}
		p.guardEtcd()
		p.guardLast(v1.RoleControlPlane, v1.GuardLastControlPlane)
		p.guardLast(v1.RoleWorker, v1.GuardLastWorker)
		p.guardUndrained()
	}
	if p.Spec.Action.Shrinks() {
		p.guardPools()
		p.guardScaleDownDisabled()
	}
	if p.Spec.Action == v1.ActionReplace {
		p.guardBystander()
	}
}

// guardAdoption keeps Adopt, which has no other guard, to deletions that are already under way.
func (p *planner) guardAdoption() {
	for _, t := range p.targets {
		if !t.Deleting || !t.PolicyAnnotations.Hook {
			p.refuse(v1.GuardUnsupported, "%s is not a deleting machine that a PoolPolicy holds, so there is nothing to adopt", fleet.DisplayName(t.MachineRef))
		}
	}
}

func (p *planner) guardInProgress() {
	if p.Cluster.Deleting {
		p.refuse(v1.GuardInProgress, "cluster %s is being deleted", p.Cluster.Name)
	}
	for _, t := range p.targets {
		switch reservation, reserved := p.reservations[t.UID]; {
		case reservation.InProcess:
			p.refuse(v1.GuardInProgress, "another `nodeshed drain` is draining %s; wait for it, or press Ctrl-C there", fleet.DisplayName(t.MachineRef))
		case reserved:
			p.refuse(v1.GuardInProgress, "%s is already in removal %s; see `nodeshed status %[2]s`", fleet.DisplayName(t.MachineRef), reservation.Removal)
		case t.Deleting:
			p.refuse(v1.GuardInProgress, "%s is already being deleted by someone else; wait until it is gone", fleet.DisplayName(t.MachineRef))
		case t.DisruptionReason != "":
			p.refuse(v1.GuardInProgress, "%s; wait until it is gone", t.DisruptionReason)
		}
	}
}

func (p *planner) guardNodeConflict() {
	byID := make(map[string][]*fleet.Machine, len(p.Cluster.Machines))
	for _, m := range p.Cluster.Machines {
		byID[m.ProviderID] = append(byID[m.ProviderID], m)
	}
	for _, t := range p.targets {
		if p.Workload != nil && p.Workload.Nodes[t.Node] != nil && !workload.Belongs(p.Workload.Nodes[t.Node], t.MachineRef) {
			p.refuse(v1.GuardNodeConflict, "machine %s claims node %s, which is now another VM (%s); deleting the machine would delete that VM's Node, so remove that one first",
				t.Name, t.Node, p.Workload.Nodes[t.Node].Spec.ProviderID)
		}
		for _, other := range byID[t.ProviderID] {
			if other != t.Machine && t.ProviderID != "" {
				p.refuse(v1.GuardNodeConflict, "machines %s and %s have the same provider ID, so deleting one would take both; find out which is stale", t.Name, other.Name)
				break // a refusal for each pair would be a million for a pool that shares one ID
			}
		}
	}
}

func (p *planner) guardPlatform() {
	for _, planned := range p.plan.Pools {
		if pool := p.Cluster.Pool(planned.Name); !pool.Change.Supported() && p.Cluster.Access.Local {
			p.refuse(v1.GuardNoPool, "%s", pool.Change.Reason())
			return
		} else if !pool.Change.Supported() {
			p.refuse(v1.GuardUnsupported, "%s", pool.Change.Reason())
		} else if !pool.Delete.Supported() && p.Spec.Action == v1.ActionDeletePool {
			p.refuse(v1.GuardUnsupported, "%s", pool.Delete.Reason())
		}
	}
	for _, t := range p.targets {
		if !p.Cluster.Change.Supported() {
			p.refuse(v1.GuardNoPool, "%s", p.Cluster.Change.Reason())
			continue
		}
		for _, o := range t.Objections {
			if applies := !o.OnlyShrinking || p.Spec.Action.Shrinks() || p.newFirst(t.Machine); applies && !p.Now.Before(o.NotBefore) {
				p.refuse(o.Guard, "%s", o.Message)
			}
		}
		if t.Caution != "" {
			p.warn(v1.WarningPlatform, "%s %s", fleet.DisplayName(t.MachineRef), t.Caution)
		}
		for _, warning := range t.Warnings {
			p.warn(v1.WarningPlatform, "%s %s", fleet.DisplayName(t.MachineRef), warning)
		}
	}
}

// guardLast keeps one machine of a role, and a healthy one if there is one now.
func (p *planner) guardLast(role v1.Role, guard v1.Guard) {
	has := func(m *fleet.Machine) bool { return m.Has(role) }
	healthy := func(m *fleet.Machine) bool { return has(m) && Healthy(m, p.Workload) }
	advice := "add another first"
	if role == v1.RoleWorker && p.Cluster.NeedsWorker {
		advice = p.Cluster.Platform + " stops managing a cluster that has none, so add another first"
	}
	// Only the first batch with that role matters: every later one leaves at least its replacements.
	batch := p.firstBatchWith(role)
	inBatch := sets.New(batch...)
	staying := slices.DeleteFunc(slices.Clone(p.Cluster.Machines), func(m *fleet.Machine) bool { return inBatch.Has(m) || p.leavesRegardless(m) })
	switch {
	case len(batch) == 0:
	case count(staying, has) == 0:
		p.refuse(guard, "this leaves cluster %s no %s machine of the %d that it has%s; %s", p.Cluster.Name, role, count(p.Cluster.Machines, has), p.alreadyLeaving(has), advice)
	case count(staying, healthy) == 0 && count(batch, healthy) > 0:
		p.refuse(guard, "this leaves cluster %s %s, none of them healthy%s; fix one or %s", p.Cluster.Name, text.Count(count(staying, has), string(role)+" machine"), p.alreadyLeaving(has), advice)
	}
}

// alreadyLeaving names the machines that are going apart from this removal, to explain a sum.
func (p *planner) alreadyLeaving(matters func(*fleet.Machine) bool) volatile {
	var names []string
	for _, m := range p.Cluster.Machines {
		if matters(m) && p.going(m) && !p.isTarget(m) {
			names = append(names, fleet.DisplayName(m.MachineRef))
		}
	}
	if len(names) == 0 {
		return ""
	}
	return volatile(" (already going: " + text.List(names) + ")")
}

func (p *planner) guardPools() {
	for _, planned := range p.plan.Pools {
		pool := p.Cluster.Pool(planned.Name)
		inPool := func(m *fleet.Machine) bool { return m.Pool == pool.Name }
		if lowest, _ := policy.Bounds(p.policyOf(pool), pool); lowest != nil && planned.After < *lowest {
			p.refuse(v1.GuardPoolMinimum, "pool %s would go from %d to %d%s, below its minimum of %d; lower the minimum first",
				pool.Name, planned.Before, planned.After, p.alreadyLeaving(inPool), *lowest)
		}
		if pool.OddOnly && planned.After > 0 && (planned.After%2 == 0 || count(p.Targets, inPool)%2 != 0) {
			p.refuse(v1.GuardQuorum, "pool %s would go from %d to %d%s, and %s takes only odd sizes with stacked etcd; remove two at once, or use `nodeshed replace`",
				pool.Name, planned.Before, planned.After, p.alreadyLeaving(inPool), pool.Object.Kind)
		}
		if slack := pool.OutdatedSlack; slack != nil && count(p.Targets, func(m *fleet.Machine) bool { return inPool(m) && m.Outdated }) > *slack {
			p.refuse(v1.GuardRollout, "pool %s is rolling out and already has the new machines that replace these; at a size of %d it would delete one of those too; wait for the rollout, or roll it back",
				pool.Name, planned.After)
		}
		p.guardCountOwner(pool, planned.After)
	}
}

func (p *planner) guardCountOwner(pool *fleet.Pool, after int32) {
	if c := pool.Count; c.Restores {
		p.refuse(v1.GuardCountOwner, "%s owns %s and would restore it; in Git, leave that field out; or suspend the sync, waive this guard, and set it to %d there before you resume", c.Manager, c.Field, after)
	} else if c.Manager != "" {
		p.warn(v1.WarningCountOwner, "%s wrote %s; set it to %d there too, or its next run undoes this", c.Manager, c.Field, after)
	}
}

func (p *planner) guardScaleDownDisabled() {
	for _, t := range p.targets {
		if hasScaleDownDisabled(p.Cluster, t.node) {
			p.refuse(v1.GuardScaleDownDisabled, "node %s is annotated %s=true", t.node.Name, workload.ScaleDownDisabled)
		}
	}
}

// hasScaleDownDisabled is false where the platform or nodeshed has set the annotation, and no person.
func hasScaleDownDisabled(c *fleet.Cluster, node *corev1.Node) bool {
	return node != nil && node.Annotations[workload.ScaleDownDisabled] == "true" && node.Annotations[c.RolloutOptOut] != "true" && node.Annotations[workload.KeptBy] == ""
}

// guardUndrained refuses a drain setting that is inherited from the platform and would override a PDB.
func (p *planner) guardUndrained() {
	for _, t := range p.targets {
		var budgets []string
		for _, pod := range t.pods {
			if pod.Guarded() {
				budgets = append(budgets, pod.BudgetNames()...)
			}
		}
		slices.Sort(budgets)
		if inherited := t.settings.Inherited(); inherited != "" && len(budgets) > 0 {
			remedy := v1.Remedy{Kind: v1.RemedySetTimeout, Text: "choose with --drain-timeout (0s for none)"}
			if !t.settings.Drain {
				remedy = v1.Remedy{Kind: v1.RemedySetDrain, Text: "choose with --drain=true or --drain=false"}
			}
			problem := fmt.Sprintf("%s %s for %s, which would pass over budget %s", p.Cluster.Platform, inherited, t.node.Name, text.List(slices.Compact(budgets)))
			p.refuseWithRemedies(v1.GuardUndrained, problem, remedy.Text, remedy)
		}
	}
}
