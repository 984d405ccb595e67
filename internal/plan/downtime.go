package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/placement"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// findDowntime marks the workloads that serve now, and for which nothing keeps a replica ready throughout.
func (p *planner) findDowntime(entries []*entry) {
	// Another replacement's next machine may have its turn at any moment.
	unsafe := p.leaving.Clone()
	for m := range p.waiting {
		unsafe.Insert(m.Node)
	}
	availability, acrossBatches := verdict.NewAvailability(p.Workload, unsafe), p.protectedAcrossBatches(entries)
	// A budget counts a skipped pod as healthy until it dies with its machine, so it guarantees nothing then.
	skipped := sets.New[workload.Owner]()
	for _, e := range entries {
		if e.Serving() && e.Handling == verdict.Leave {
			skipped.Insert(e.owner)
		}
	}
	atRisk, kept := sets.New[workload.Owner](), sets.New[workload.Owner]()
	for _, e := range entries {
		if !e.Serving() || e.completes() || availability.ReadyElsewhere(e.owner) {
			continue
		}
		atRisk.Insert(e.owner)
		if acrossBatches.Has(e.owner) || p.keepsOne(e, !skipped.Has(e.owner) && availability.BudgetKeepsOne(e.Pod)) {
			kept.Insert(e.owner)
		}
	}
	for owner := range atRisk.Difference(kept) {
		p.plan.Downtime = append(p.plan.Downtime, owner.String())
	}
	slices.Sort(p.plan.Downtime)
	for _, e := range entries {
		e.down = atRisk.Has(e.owner) && !kept.Has(e.owner) && workload.Live(e.Pod.Pod)
	}
}

// protectedAcrossBatches returns the workloads that a replacement keeps up because downtime is protected: their replicas
// go in different batches, and the drain does not evict the last until an earlier one is ready again.
func (p *planner) protectedAcrossBatches(entries []*entry) sets.Set[workload.Owner] {
	if p.Spec.Action != v1.ActionReplace || slices.Contains(p.Spec.Allow, v1.GuardDowntime) {
		return nil
	}
	batchOf := map[*fleet.Machine]int{}
	for index, batch := range p.batches() {
		for _, m := range batch {
			batchOf[m] = index
		}
	}
	spanning, unheld, firstSeen := sets.New[workload.Owner](), sets.New[workload.Owner](), map[workload.Owner]int{}
	for _, e := range entries {
		s := e.target.settings
		if !e.Serving() {
			continue
		}
		if !e.needsRoom() || e.forced() || (s.Timeout > 0 && s.OnTimeout != v1.OnTimeoutCancel) || !p.protects(e.target, v1.ProtectDowntime) {
			unheld.Insert(e.owner)
		}
		if index, seen := firstSeen[e.owner]; !seen {
			firstSeen[e.owner] = batchOf[e.target.Machine]
		} else if index != batchOf[e.target.Machine] {
			spanning.Insert(e.owner)
		}
	}
	return spanning.Difference(unheld)
}

// keepsOne reports whether a ready pod stays ready until another has taken over.
func (p *planner) keepsOne(e *entry, budgetDoes bool) bool {
	s := e.target.settings
	mayBlock := e.held() || e.Handling == verdict.Await || e.room.Fate >= placement.Unsure
	overridden := s.Timeout > 0 && s.OnTimeout != v1.OnTimeoutCancel && mayBlock
	switch {
	case e.Handling == verdict.Leave, e.Handling == verdict.Returns && p.Spec.Action == v1.ActionDrain:
		return p.Spec.Action == v1.ActionDrain
	case e.forced(), overridden:
		return false
	case e.surged():
		return !e.room.SurgeFails
	case e.operator.Part != verdict.NoPart:
		return e.held() || !e.operator.Downtime
	}
	// Only a budget that is closed for good holds a pod for good. One that is merely used up was open to the pods before it.
	return budgetDoes || (e.ruling.Answer == verdict.Never && e.ruling.Closed)
}

// guardProtections refuses the downtime and the losses that the removal, or a pool's policy, protects against.
func (p *planner) guardProtections(entries []*entry) {
	down, losing := sets.New[string](), sets.New[string]()
	for _, e := range entries {
		if e.down && p.protects(e.target, v1.ProtectDowntime) {
			down.Insert(e.owner.String())
		}
		if p.losesData(e) && p.protects(e.target, v1.ProtectLocalData) {
			losing.Insert("the " + e.Scratch() + " data of " + e.owner.String())
		}
	}
	for i := range p.targets {
		t := &p.targets[i]
		if !p.protects(t, v1.ProtectLocalData) {
			continue
		}
		for _, v := range p.destroyedWith(t) {
			losing.Insert("volume " + v.Name + " of claim " + workload.ClaimName(v.PersistentVolume))
		}
	}
	if len(down) > 0 {
		p.refuseWithRemedies(v1.GuardDowntime, text.List(sets.List(down))+" would have no ready replica", "have one ready on another node, or give --surge for a Deployment",
			fleet.Manually("have one ready on another node"), v1.Remedy{Kind: v1.RemedySurge, Text: "give --surge for a Deployment"})
	}
	if len(losing) > 0 {
		p.refuse(v1.GuardLocalData, "this loses %s; move the data first", text.List(sets.List(losing)))
	}
}

func (p *planner) protects(t *target, what v1.Protection) bool {
	return policy.Protects(p.Spec, p.policyOf(p.Cluster.Pool(t.Pool)), what)
}

// ShownDown returns the workloads that a stored plan says go down. Both of its lists may have been cut, at different lengths.
func ShownDown(stored *v1.Plan) sets.Set[string] {
	if stored == nil {
		return nil
	}
	down := sets.New(stored.Downtime...)
	for _, w := range stored.Workloads {
		if w.Down {
			down.Insert(workload.Owner{Kind: w.Kind, NamespacedName: types.NamespacedName{Namespace: w.Namespace, Name: w.Name}}.String())
		}
	}
	return down
}
