package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Choice is a machine picked for a scale-down.
type Choice struct {
	*fleet.Machine
	Why string

	// class ranks what matters more than zones and pods: lower goes first.
	class int
	zone  string
	pods  int32
	// triedWith is how many machines had been chosen when it was last planned together with them.
	triedWith int
	harm      harm
}

const (
	classNoNode = iota
	classUnhealthy
	classOutdated
	classPlain
	classLosesPods
	classGoesDown
	classCaution
	classBlocked
	classNoRoom
	classLosesVolume
	classRefused
)

// maxTrials bounds the full forecasts that one choice may cost.
const maxTrials = 24

// Choose picks the n machines of a pool that are cheapest to remove. It
// returns fewer if the rest are already going. in.Targets is ignored.
func Choose(in Input, pool string, n int) []Choice {
	spec := *cmp.Or(in.Spec, &v1.NodeRemovalSpec{})
	spec.Action, spec.Allow, in.Spec, in.Targets = v1.ActionRemove, nil, &spec, nil
	base := newPlanner(in, true)
	var candidates []Choice
	inZone := map[string]int{}
	for _, m := range in.Cluster.MachinesOf(pool) {
		if _, reserved := base.reservations[m.UID]; !reserved && !m.Deleting {
			c := base.classify(m)
			candidates = append(candidates, c)
			inZone[c.zone]++
		}
	}
	var chosen []Choice
	for trials, before := 0, (harm{}); len(chosen) < n && len(candidates) > 0; {
		slices.SortFunc(candidates, func(a, b Choice) int {
			return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(inZone[b.zone], inZone[a.zone]),
				cmp.Compare(a.pods, b.pods), a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
		})
		c := &candidates[0]
		if in.Workload != nil && trials < maxTrials && c.triedWith < len(chosen) && c.class >= classPlain {
			trials++
			c.try(in, chosen, before)
			continue
		}
		if c.class == classPlain && len(inZone) > 1 {
			c.Why += ", in the fullest zone (" + c.zone + ")"
		}
		inZone[c.zone]--
		before, in.Targets = before.worst(c.harm), append(in.Targets, c.Machine)
		chosen, candidates = append(chosen, *c), candidates[1:]
	}
	return chosen
}

// harm counts a plan's workloads that find no room, and those that go down.
type harm struct{ homeless, down int }

func (h harm) worst(o harm) harm { return harm{max(h.homeless, o.homeless), max(h.down, o.down)} }

// try plans a candidate together with the machines that are chosen, and demotes it for any harm that it adds.
func (c *Choice) try(in Input, chosen []Choice, before harm) {
	in.Targets = append(slices.Clone(in.Targets), c.Machine)
	made := makePlan(in, true)
	c.triedWith = len(chosen)
	c.harm = harm{int(count(made.Refusals, func(r v1.Refusal) bool { return r.Guard == v1.GuardCapacity })), len(made.Downtime)}
	switch {
	case c.harm.homeless > before.homeless && c.class < classNoRoom:
		c.class, c.Why = classNoRoom, "no other leaves enough room either"
	case c.harm.down > before.down && c.class < classGoesDown:
		c.class, c.Why = classGoesDown, whyDown
	}
}

const whyDown = "no other can go without downtime or worse"

// classify judges a machine on its own, by the forecast's verdicts short of placement.
func (p *planner) classify(m *fleet.Machine) Choice {
	c := Choice{Machine: m, class: classPlain, zone: zoneOf(m, p.Workload), triedWith: -1, Why: "the oldest; pods not checked"}
	var node *corev1.Node
	var entries []*entry
	losesVolume := false
	if p.Workload != nil {
		p = p.only(m)
		entries = p.entries()
		p.findDowntime(entries)
		node, losesVolume = p.targets[0].node, len(p.destroyedWith(&p.targets[0])) > 0
		c.pods = count(entries, func(e *entry) bool { return e.Handling != verdict.Leave && e.Handling != verdict.Stop })
		c.Why = text.Count(c.pods, "pod") + " to move"
	}
	costly := func(e *entry) bool {
		return p.leaves(e) && workload.Live(e.Pod.Pod) && (e.Loss(p.Workload, p.leaving) != "" || verdict.DoNotDisrupt(e.Pod.Pod, p.Now) != "")
	}
	switch {
	case len(m.Objections) > 0, hasScaleDownDisabled(p.Cluster, node):
		c.class, c.Why = classRefused, "no other is left"
	case (m.Node == "" || m.Provisioning) && node == nil:
		c.class, c.Why = classNoNode, "has no node"
	case losesVolume:
		c.class, c.Why = classLosesVolume, "every other holds a local volume too"
	case !Healthy(m, p.Workload):
		c.class, c.Why = classUnhealthy, "is unhealthy"
	case slices.ContainsFunc(entries, (*entry).held):
		c.class, c.Why = classBlocked, "every other is blocked too"
	case m.Caution != "":
		c.class = classCaution
	case m.Outdated:
		c.class, c.Why = classOutdated, "is outdated"
	case len(p.plan.Downtime) > 0:
		c.class, c.Why = classGoesDown, whyDown
	case slices.ContainsFunc(entries, costly):
		c.class = classLosesPods
	}
	return c
}
