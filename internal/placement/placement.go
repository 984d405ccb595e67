// Package placement foresees where the scheduler can put the pods that a drain evicts.
//
// The scheduler's filters are modelled, but its scores and the order of its queue are
// not. So a drain is played many times, and a pod fits only if it does in every run.
package placement

import (
	"cmp"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeshed/nodeshed/internal/workload"
)

// Scenario is a drain to play.
type Scenario struct {
	*Index
	// Batches are emptied one after another.
	Batches [][]Target
	Moves   []Move
	// Quick plays only the few runs that decide whether the pods can fit at all.
	Quick bool
}

// Target is a node that is cordoned and emptied.
type Target struct {
	Node string
	// Deleted is set if the node goes once it is empty, and Replaced if one like it then joins.
	Deleted, Replaced bool
	// NewFirst is set if that one joins before this one is cordoned.
	NewFirst bool
	// Alternatives are nodes in the pool's other zones. The one that joins may be like any of those instead.
	Alternatives []string
}

// Move is a pod that leaves a target, or that needs a node already.
type Move struct {
	Pod *corev1.Pod
	// Waiting is set if the pod is unscheduled, or terminating with its successor still to come.
	Waiting bool
	// Recreated is set if another pod takes its place.
	Recreated bool
	// Foreign is set for a pod that is not the plan's own. Those are placed first.
	Foreign bool
	// Unjudged is set if nobody reads its outlook, so that it matters only for the room that it takes.
	Unjudged bool
	// Held is set if its eviction is blocked. Runs are played both with and without it leaving.
	Held bool
	// Budget, if any, paces its eviction.
	Budget *Budget
}

// Budget is a PodDisruptionBudget, or a surge. Each eviction takes one of Allowed, and its replacement gives that back.
type Budget struct {
	Allowed int
	// Surge pods start before any eviction, and each adds Credit to Allowed. As many are taken away at the end.
	Surge, Credit int
	// Optional is set if the evictions go ahead when a surge's pod finds no node.
	Optional bool
}

// Fate is what becomes of a Move. Greater is worse.
type Fate int

const (
	// Fits means that the pod finds a node in every run, or needs none.
	Fits Fate = iota
	// Delayed means that it may find one only once an emptied node is deleted.
	Delayed
	// NeedsReplacement means that it finds one only when its batch's replacements have joined, even in the best run.
	NeedsReplacement
	// Unsure means that it finds one in some runs, and not in others.
	Unsure
	// Stuck means that it is not evicted, since the pods ahead of it in its Budget find no node.
	Stuck
	// NoRoom means that it finds none, even in the best run.
	NoRoom
)

// Outlook is a Move's fate.
type Outlook struct {
	// Best is its fate in the best run, which Fate can be worse than.
	Fate, Best Fate
	// Why says what keeps it off the nodes that stay.
	Why string
	// Stalls is set if it stays on its node in the best run, so that the drain does not end.
	Stalls bool
	// HeldBack is set if it lacks no room, but its StatefulSet does not create it.
	HeldBack bool
	// SurgeFails is set if, in some run, its Budget's optional surge finds no node.
	SurgeFails bool
	// Tied is set if its selectors and volumes match only targets.
	Tied bool
}

const (
	// effort is how many times a forecast may try a pod on a node, which decides its number of runs.
	effort = 1_200_000
	// overhead is what a run spends on a pod apart from that, in tries.
	overhead             = 30
	fewestRuns, mostRuns = 3, 800
)

// Foresee returns the outlook of each of the scenario's moves. The same scenario gives the same answer.
func Foresee(s Scenario) []Outlook {
	outlooks := make([]Outlook, len(s.Moves))
	if !slices.ContainsFunc(s.Moves, func(m Move) bool { return m.Recreated }) {
		return outlooks
	}
	if m := newModel(s); !m.ample() {
		m.playAll(outlooks)
	}
	return outlooks
}

func (m *model) playAll(outlooks []Outlook) {
	s := m.Scenario
	count := min(max(effort/(len(s.Moves)*(len(m.nodes)+overhead)), fewestRuns), mostRuns)
	anyHeld := slices.ContainsFunc(s.Moves, func(m Move) bool { return m.Held })
	var runs [][]outcome
	best := 0
	for i := range count {
		r := newRun(m, tacticOf(i), rand.New(rand.NewPCG(uint64(i), 0)))
		r.holding = anyHeld && !s.Quick && i%4 >= 2
		r.slow = i%8 >= 4
		runs = append(runs, r.play())
		if !r.holding && !r.yielded && m.failures(runs[i]) < m.failures(runs[best]) {
			best = i
		}
		if s.Quick && m.unbeatable(runs[best]) {
			break
		}
	}
	for i, o := range runs[best] {
		outlooks[i] = Outlook{Fate: o.fate, Best: o.fate, HeldBack: o.heldBack, Why: o.why, Stalls: o.stalls, Tied: m.pods[i].tied, SurgeFails: m.failedSurges[m.pods[i].Budget]}
	}
	m.doubt(outlooks, runs)
}

// failures counts the plan's own pods that a run left without a node. It goes by the others' only in a tie.
func (m *model) failures(outcomes []outcome) (n int) {
	for i, o := range outcomes {
		switch {
		case o.fate < NeedsReplacement:
		case m.pods[i].Foreign:
			n++
		case o.fate == NeedsReplacement:
			n += len(outcomes)
		default:
			n += 2 * len(outcomes)
		}
	}
	return n
}

// doubt marks the pods that did worse in another run. A ReplicaSet's pods are alike, so only their number matters.
func (m *model) doubt(outlooks []Outlook, runs [][]outcome) {
	alike := map[types.UID][]int{}
	for i := range outlooks {
		pod := m.pods[i].Pod
		class := pod.UID
		if workload.ControlledBy(pod, "ReplicaSet") {
			class = metav1.GetControllerOfNoCopy(pod).UID
		}
		alike[class] = append(alike[class], i)
	}
	for _, members := range alike {
		for _, level := range []Fate{Unsure, Delayed} {
			worst, why := worstOf(members, runs, level)
			// Those that are marked already come first, and count towards the number.
			slices.SortStableFunc(members, func(a, b int) int { return cmp.Compare(outlooks[b].Fate, outlooks[a].Fate) })
			for _, i := range members[:worst] {
				if outlooks[i].Fate < level {
					outlooks[i].Fate, outlooks[i].Why = level, why
				}
			}
		}
	}
}

// worstOf returns the most of these pods that fared as badly as level in any one run, and why.
func worstOf(members []int, runs [][]outcome, level Fate) (most int, why string) {
	for _, outcomes := range runs {
		n, reason := 0, ""
		for _, i := range members {
			if outcomes[i].fate >= level {
				n, reason = n+1, cmp.Or(reason, outcomes[i].why)
			}
		}
		if n > most {
			most, why = n, reason
		}
	}
	return most, why
}

// unbeatable reports whether a run has failed only pods that no node which stays could take, in any order.
func (m *model) unbeatable(outcomes []outcome) bool {
	for i, o := range outcomes {
		if o.fate >= NeedsReplacement && (o.fate != NoRoom || !m.pods[i].tied) {
			return false
		}
	}
	return true
}
