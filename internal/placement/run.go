package placement

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/nodeshed/nodeshed/internal/workload"
)

// tactic is how a run orders the pods, and picks among the nodes that can take one.
type tactic int

const (
	// bestFit places the hardest pods first and keeps large gaps open. It finds room if that is at all easy to find.
	bestFit tactic = iota
	// leastAllocated is the scheduler's default preference.
	leastAllocated
	// anyNode stands for the scheduler's other scores.
	anyNode
)

func tacticOf(run int) tactic {
	switch {
	case run == 0:
		return bestFit
	case run%2 == 1:
		return leastAllocated
	}
	return anyNode
}

type nodeState int

const (
	open nodeState = iota
	cordoned
	absent
)

// outcome is what became of a pod in one run.
type outcome struct {
	fate             Fate
	why              string
	stalls, heldBack bool
}

// progress is where a pod stands in a run.
type progress struct {
	*pod
	outcome
	// at is none while it waits for a node, and once it is gone for good.
	at      int
	pending bool
	// created is set once a pending pod exists.
	created bool
	// refund is what its Budget gets when it is placed.
	refund int
	// triedAt is the count of changes when it last found no node.
	triedAt int
	placed  int
	// late is set while it lets all others go first.
	late bool
}

// run plays the scenario once.
type run struct {
	*model
	tactic  tactic
	random  *rand.Rand
	holding bool
	// slow lets pods be late, which they can be while delaying is set. yielded is set once another plan's pod was.
	slow, delaying, yielded bool

	states  []nodeState
	free    []int64
	counts  [][]int32
	allowed map[*Budget]int
	pods    []*progress
	shortOf []string
	// changes counts every event, and gains only those that make room.
	changes, gains int
}

func newRun(m *model, t tactic, random *rand.Rand) *run {
	r := &run{model: m, tactic: t, random: random, states: make([]nodeState, len(m.nodes)), free: slices.Clone(m.free), allowed: map[*Budget]int{}, changes: 1, gains: 1}
	for i, n := range m.nodes {
		if n.joinsLater {
			r.states[i] = absent
		}
	}
	for _, g := range m.groups {
		r.counts = append(r.counts, slices.Clone(g.counts))
	}
	for _, name := range m.resources {
		r.shortOf = append(r.shortOf, "short of "+string(name))
	}
	for _, p := range m.pods {
		r.pods = append(r.pods, &progress{pod: p, at: p.from, pending: p.Waiting, created: p.Pod.Spec.NodeName == ""})
		if p.Budget != nil {
			r.allowed[p.Budget] = p.Budget.Allowed
		}
	}
	return r
}

func (r *run) room(node int) []int64 {
	return r.free[node*len(r.resources) : (node+1)*len(r.resources)]
}

func (r *run) play() []outcome {
	for _, batch := range r.Batches {
		r.empty(batch)
	}
	r.settle()
	r.mark(NoRoom)
	outcomes := make([]outcome, len(r.Moves))
	for i := range outcomes {
		outcomes[i] = r.pods[i].outcome
	}
	return outcomes
}

// empty plays one batch: its nodes are cordoned together, and each goes as soon as it is empty.
func (r *run) empty(batch []Target) {
	for _, t := range batch {
		r.states[r.index[t.Node]] = cordoned
		if t.NewFirst {
			r.addSuccessor(r.index[t.Node])
		}
	}
	r.changes++
	r.startSurges()
	if r.slow {
		r.settleWithoutSome()
	}
	r.settleSurges()
	for gone := r.emptied(batch); len(gone) > 0; gone = r.emptied(batch) {
		r.mark(Delayed)
		for _, node := range gone {
			r.states[node] = absent
		}
		r.changes++
		r.settle()
		r.join(gone)
	}
	r.markStuck()
}

// settleWithoutSome lets the drain run ahead of pods that can be late: the scheduler backs off from
// one that it has turned away, and only a ReplicaSet replaces a pod at once.
func (r *run) settleWithoutSome() {
	r.delaying = true
	for _, p := range r.pods[:len(r.Moves)] {
		if p.pending {
			r.mayDelay(p)
		}
	}
	r.settleSurges()
	for _, p := range r.pods {
		p.late = false
	}
	r.delaying = false
}

func (r *run) mayDelay(p *progress) {
	if r.delaying && !p.surge && r.random.IntN(2) == 0 {
		p.late, r.yielded = true, r.yielded || p.Foreign
	}
}

func (r *run) settleSurges() {
	r.settle()
	for r.giveUpSurge() {
		r.settle()
	}
}

// join adds the nodes that replace these.
func (r *run) join(gone []int) {
	gone = slices.DeleteFunc(gone, func(node int) bool { return len(r.nodes[node].successors) == 0 || r.nodes[node].newFirst })
	if len(gone) == 0 {
		return
	}
	r.mark(NeedsReplacement)
	for _, node := range gone {
		r.addSuccessor(node)
	}
	r.settle()
}

func (r *run) addSuccessor(node int) {
	choices := r.nodes[node].successors
	if r.tactic == bestFit {
		choices = choices[:1]
	}
	r.states[choices[r.random.IntN(len(choices))]] = open
	r.changes, r.gains = r.changes+1, r.gains+1
}

func (r *run) emptied(batch []Target) (nodes []int) {
	occupied := make([]bool, len(r.nodes))
	for _, p := range r.pods {
		if p.at != none {
			occupied[p.at] = true
		}
	}
	for _, t := range batch {
		if node := r.index[t.Node]; t.Deleted && r.states[node] == cordoned && !occupied[node] {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// mark gives a fate to the pods that wait for a node, unless they have a worse one.
func (r *run) mark(fate Fate) {
	for _, p := range r.pods {
		if p.pending && p.fate < fate {
			p.fate, p.why, p.heldBack = fate, r.whyNot(p, fate), r.heldBackBy(p) != nil
		}
	}
}

// heldBackBy returns a pod that must have a node before this one's StatefulSet creates it, or nil.
func (r *run) heldBackBy(p *progress) *progress {
	for _, i := range p.after {
		if r.pods[i].pending && !p.created {
			return r.pods[i]
		}
	}
	return nil
}

// whyNot keeps the first run's words, since finding them costs as much as placing the pod.
func (r *run) whyNot(p *progress, fate Fate) string {
	if earlier := r.heldBackBy(p); earlier != nil {
		return "its StatefulSet does not create it while " + earlier.Pod.Name + " has no node"
	}
	if p.reasons[fate] == "" {
		p.reasons[fate] = r.explain(p.pod)
	}
	return p.reasons[fate]
}

func (r *run) due(p *progress) bool {
	return p.at != none && r.states[p.at] == cordoned && (!r.holding || !p.Held)
}

// markStuck is for the pods that a budget still holds when nothing more happens.
func (r *run) markStuck() {
	ahead := map[*Budget]*progress{}
	for _, p := range r.pods {
		if p.pending && p.Budget != nil {
			ahead[p.Budget] = p
		}
	}
	for _, p := range r.pods {
		waitsFor := ahead[p.Budget]
		if !r.due(p) || waitsFor == nil {
			continue
		}
		p.stalls, p.fate, p.why = true, max(p.fate, Stuck), r.whyNot(waitsFor, Stuck)
		if waitsFor.surge {
			p.fate = NoRoom
		}
	}
}

// settle evicts and places pods until no more can be.
func (r *run) settle() {
	for before := 0; before != r.changes; {
		before = r.changes
		queue := r.queue()
		// A drain sends its evictions together, but the scheduler may be quicker.
		interleaved := r.tactic != bestFit && r.random.IntN(2) == 0
		for _, p := range queue {
			if r.due(p) && r.mayEvict(p, queue) {
				r.evict(p)
			}
			if interleaved && (p.Foreign || r.random.IntN(2) == 0) {
				r.schedule(p)
			}
		}
		for _, p := range queue {
			r.schedule(p)
		}
		r.endSurges()
	}
}

// queue returns the pods that have something to do, other plans' first.
func (r *run) queue() (queue []*progress) {
	for _, p := range r.pods {
		if p.pending || r.due(p) {
			queue = append(queue, p)
		}
	}
	if r.tactic == bestFit {
		slices.SortStableFunc(queue, func(a, b *progress) int {
			return cmp.Or(cmp.Compare(a.choices, b.choices), cmp.Compare(b.needs[0], a.needs[0]), cmp.Compare(b.needs[1], a.needs[1]))
		})
	} else {
		r.random.Shuffle(len(queue), func(i, j int) { queue[i], queue[j] = queue[j], queue[i] })
	}
	rank := func(p *progress) int {
		if p.Foreign {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(queue, func(a, b *progress) int { return rank(a) - rank(b) })
	return queue
}

// mayEvict lets recreated pods through a budget first, as the drain does.
func (r *run) mayEvict(p *progress, queue []*progress) bool {
	if p.Budget == nil {
		return true
	}
	return r.allowed[p.Budget] > 0 && (p.Recreated || !slices.ContainsFunc(queue, func(other *progress) bool {
		return other.Budget == p.Budget && other.Recreated && r.due(other)
	}))
}

func (r *run) evict(p *progress) {
	r.shift(p, -1)
	p.at, p.pending, p.created, p.triedAt = none, p.Recreated, false, 0
	if r.delaying && !workload.ControlledBy(p.Pod, "ReplicaSet") {
		r.mayDelay(p)
	}
	if p.Budget != nil {
		r.allowed[p.Budget]--
		p.refund = 1
	}
}

// shift adds a pod to its node, or takes it off.
func (r *run) shift(p *progress, by int32) {
	for i, amount := range p.needs {
		r.room(p.at)[i] -= int64(by) * amount
	}
	for _, g := range p.groups {
		r.counts[g][p.at] += by
	}
	r.changes++
}

func (r *run) schedule(p *progress) {
	// Without rules, only more room can change the answer.
	clock := r.changes
	if len(p.rules) == 0 {
		clock = r.gains
	}
	if !p.pending || p.late || p.triedAt == clock || r.heldBackBy(p) != nil {
		return
	}
	p.created = true
	best, lowest, refuses := none, 0.0, r.filter(p.pod)
	for node := range r.nodes {
		if !r.takesPods(node) || refuses(node) != "" {
			continue
		}
		if cost := r.cost(node); best == none || cost < lowest {
			best, lowest = node, cost
		}
	}
	if best == none {
		p.triedAt = clock
		r.mayDelay(p)
		return
	}
	p.at, p.pending, p.placed = best, false, r.changes
	r.shift(p, 1)
	if p.Budget != nil {
		r.allowed[p.Budget] += p.refund
	}
	p.refund = 0
}

func (r *run) cost(node int) float64 {
	switch room := r.room(node); r.tactic {
	case bestFit:
		return float64(room[0])
	case leastAllocated:
		size := r.nodes[node].size
		// The noise breaks ties, as the scheduler does.
		return r.random.Float64()/100 - float64(room[0])/size[0] - float64(room[1])/size[1]
	}
	return r.random.Float64()
}
