package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

// Choice is a machine picked for a scale-down.
type Choice struct {
	*fleet.Machine
	Why string

	// class ranks what matters more than zones and pods: lower goes first.
	class int
	zone  string
	pods  int32
}

const (
	classNoNode = iota
	classUnhealthy
	classOutdated
	classPlain
	classCaution
	classBlocked
	classRefused
)

// Choose picks the n machines of a pool that are cheapest to remove. It
// returns fewer if the rest are already going. in.Targets is ignored.
func Choose(in Input, pool string, n int) []Choice {
	claims := Claims(in.Removals, in.Cluster.Key)
	var candidates []Choice
	inZone := map[string]int{}
	for _, m := range in.Cluster.MachinesOf(pool) {
		if _, claimed := claims[m.UID]; !claimed && !m.Deleting {
			c := appraise(in, m)
			candidates = append(candidates, c)
			inZone[c.zone]++
		}
	}
	var chosen []Choice
	for len(chosen) < n && len(candidates) > 0 {
		slices.SortFunc(candidates, func(a, b Choice) int {
			return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(inZone[b.zone], inZone[a.zone]),
				cmp.Compare(a.pods, b.pods), a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
		})
		c := candidates[0]
		if c.class == classPlain && len(inZone) > 1 {
			c.Why += ", in the fullest zone (" + c.zone + ")"
		}
		chosen, candidates = append(chosen, c), candidates[1:]
		inZone[c.zone]--
	}
	return chosen
}

func appraise(in Input, m *fleet.Machine) Choice {
	c := Choice{Machine: m, class: classPlain, zone: m.Zone}
	var node *corev1.Node
	if in.World != nil {
		node = in.World.NodeOf(m.MachineRef)
	}
	blocked := false
	if node != nil {
		c.zone = cmp.Or(node.Labels[corev1.LabelTopologyZone], c.zone)
		tally := verdict.NewTally(in.World)
		for _, pod := range verdict.PodsOf(in.World, m, node) {
			if pod.Handling != verdict.Leave {
				c.pods++
				blocked = blocked || tally.Ask(pod).Answer >= verdict.Short
			}
		}
	}
	c.Why = text.Count(c.pods, "pod") + " to move"
	if in.World == nil {
		c.Why = "the oldest; pods not checked"
	}
	switch {
	case len(m.Objections) > 0, closedToScaleDown(in.Cluster, node):
		c.class, c.Why = classRefused, "no other is left"
	case (m.Node == "" || m.Provisioning) && node == nil:
		c.class, c.Why = classNoNode, "has no node"
	case !Healthy(m, in.World):
		c.class, c.Why = classUnhealthy, "is unhealthy"
	case blocked:
		c.class, c.Why = classBlocked, "every other is blocked too"
	case m.Caution != "":
		c.class = classCaution
	case m.Outdated:
		c.class, c.Why = classOutdated, "is outdated"
	}
	return c
}
