package placement

import (
	"cmp"
	"slices"
)

// Spare returns how many of some nodes can be emptied, in their order, before a pod finds no other.
// moves are those of their pods that need a node. Among several nodes, a pod that can run only where it is counts against none.
// It packs in one pass, so a cleverer packing may empty more.
func Spare(ix *Index, nodes []string, moves []Move) int {
	targets := make([]Target, len(nodes))
	for i, name := range nodes {
		targets[i].Node = name
	}
	r := newRun(newModel(Scenario{Index: ix, Batches: [][]Target{targets}, Moves: moves}), bestFit, nil)

	// The nodes that stay longest are filled first, so that few pods move twice.
	var destinations []int
	for at, n := range r.nodes {
		if !n.target {
			destinations = append(destinations, at)
		}
	}
	for _, name := range slices.Backward(nodes) {
		destinations = append(destinations, r.index[name])
	}
	residents := map[int][]*progress{}
	for _, p := range r.pods {
		if len(nodes) == 1 || p.choices > 1 || p.access[p.at] != 0 {
			residents[p.at] = append(residents[p.at], p)
		}
	}

	for emptied, name := range nodes {
		at := r.index[name]
		r.states[at] = cordoned
		slices.SortStableFunc(residents[at], func(a, b *progress) int {
			return cmp.Or(cmp.Compare(a.choices, b.choices), cmp.Compare(b.needs[0], a.needs[0]), cmp.Compare(b.needs[1], a.needs[1]))
		})
		for _, p := range residents[at] {
			r.shift(p, -1)
			refuses := r.filter(p.pod)
			i := slices.IndexFunc(destinations, func(node int) bool { return r.takesPods(node) && refuses(node) == "" })
			if i < 0 {
				return emptied
			}
			p.at = destinations[i]
			r.shift(p, 1)
			residents[p.at] = append(residents[p.at], p)
		}
	}
	return len(nodes)
}
