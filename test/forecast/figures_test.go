package forecast

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// verdicts leaves out OperatorMoves, since these clusters run no operator.
var verdicts = []v1.Verdict{v1.VerdictMoves, v1.VerdictWaits, v1.VerdictGoesDown, v1.VerdictUnschedulable, v1.VerdictUnknown,
	v1.VerdictLost, v1.VerdictBlocked, v1.VerdictNever, v1.VerdictForced, v1.VerdictStays}

// figures add up the drains. Their pods are those that had to leave a target, so none is a DaemonSet's.
type figures struct {
	drains, pods int
	called       map[v1.Verdict]int
	traits       map[string]int

	stranded, leftThoughHeld int
	unschedulable, unknown   outcome

	serving, calledDown, downAsCalled, downUnforeseen int

	stalled, stalledAsBlocked, stalledUnforeseen, lostToKubectl, finishedThoughBlocked int

	refused int
	gaps    []time.Duration
}

func newFigures() *figures { return &figures{called: map[v1.Verdict]int{}, traits: map[string]int{}} }

func ones(is bool) int {
	if is {
		return 1
	}
	return 0
}

func (o *outcome) add(more outcome) {
	o.pending, o.stayed, o.placed = o.pending+more.pending, o.stayed+more.stayed, o.placed+more.placed
}

func (all *figures) add(tr *trial) {
	all.drains++
	all.stalled += ones(tr.stalled)
	all.stalledAsBlocked += ones(tr.stalled && tr.plan.Blocked)
	all.stalledUnforeseen += ones(tr.stalledUnforeseen())
	all.lostToKubectl += ones(tr.lostToKubectl())
	all.finishedThoughBlocked += ones(!tr.stalled && tr.plan.Blocked)
	for trait, is := range tr.traits() {
		all.traits[trait] += ones(is)
	}
	for _, f := range tr.fates {
		for verdict, n := range f.called {
			all.called[verdict] += n
		}
		unschedulable, unknown := f.doubted()
		all.unschedulable.add(unschedulable)
		all.unknown.add(unknown)
		all.pods += f.onTargets
		all.stranded += f.stranded()
		all.leftThoughHeld += f.leftThoughHeld()
		all.serving += ones(f.serves() && f.onTargets > 0)
		all.calledDown += ones(f.serves() && f.calledDown)
		all.downAsCalled += ones(f.wentDown && f.calledDown)
		all.downUnforeseen += ones(f.wentDown && !f.calledDown)
	}
}

// addEvictions fails the test for each blocked pod that was asked for too often.
func (all *figures) addEvictions(t *testing.T, tr *trial, evictions []rig.Write) {
	for pod, refusals := range tr.refusals(evictions) {
		between := gaps(refusals)
		all.refused, all.gaps = all.refused+len(refusals), append(all.gaps, between...)
		if len(between) > 0 && slices.Min(between) < evictionGap {
			t.Errorf("%s was refused eviction at intervals of %v\n%s", pod, between, tr)
		}
	}
}

func (all *figures) percent(pods int) float64 { return 100 * float64(pods) / float64(max(1, all.pods)) }

// judge holds a run to what only a large one can show.
func (all *figures) judge(t *testing.T) {
	if share := all.percent(all.unschedulable.placed); share > mostWronglyUnschedulable {
		t.Errorf("%.1f%% of the pods were called Unschedulable and got a node; the limit is %d%%", share, mostWronglyUnschedulable)
	}
	if share := all.percent(all.called[v1.VerdictUnknown]); share > mostUnknown {
		t.Errorf("%.1f%% of the pods were called Unknown; the limit is %d%%", share, mostUnknown)
	}
	seen := maps.Clone(all.traits)
	seen["a stall"], seen["a refused eviction"], seen["downtime"] = all.stalled, all.refused, all.downAsCalled+all.downUnforeseen
	for _, verdict := range verdicts {
		seen["the verdict "+string(verdict)] = all.called[verdict]
	}
	for _, what := range slices.Sorted(maps.Keys(seen)) {
		if seen[what] == 0 {
			t.Errorf("no case had %s, so the run shows nothing about it", what)
		}
	}
}

// String is Markdown, for docs/internals/reliability.md.
func (all *figures) String() string {
	var b strings.Builder
	row := func(what string, figure, limit any) { fmt.Fprintf(&b, "| %s | %v | %v |\n", what, figure, limit) }
	share := func(pods int) string { return fmt.Sprintf("%d (%.1f%%)", pods, all.percent(pods)) }
	each := func(counts ...any) string {
		return strings.TrimSuffix(fmt.Sprintf(strings.Repeat("%v; ", len(counts)), counts...), "; ")
	}
	shortest := "none"
	if len(all.gaps) > 0 {
		shortest = fmt.Sprintf("%.1f s", slices.Min(all.gaps).Seconds())
	}
	b.WriteString("| What | Result | Limit |\n| --- | --- | --- |\n")
	row("Drains; pods that had to leave", each(all.drains, all.pods), "")
	row("Pods forecast to move that stayed Pending", all.stranded, 0)
	row("Pods called `Unschedulable` that got a node", share(all.unschedulable.placed), fmt.Sprint(mostWronglyUnschedulable, "%"))
	row("Those that stayed Pending; were never evicted", each(all.unschedulable.pending, all.unschedulable.stayed), "")
	row("Pods called `Unknown`", share(all.called[v1.VerdictUnknown]), fmt.Sprint(mostUnknown, "%"))
	row("Those that got a node; stayed Pending; were never evicted", each(all.unknown.placed, all.unknown.pending, all.unknown.stayed), "")
	row("Pods called `Blocked` or `Never` that left", all.leftThoughHeld, "")
	row("Deployments and StatefulSets on the targets; forecast to go down; of those, went down", each(all.serving, all.calledDown, all.downAsCalled), "")
	row("Went down unforeseen", all.downUnforeseen, 0)
	row("Drains that stalled; of those, forecast to block", each(all.stalled, all.stalledAsBlocked), "")
	row("Stalled with no block and no `Unknown` in the plan", all.stalledUnforeseen, 0)
	row("Stalled where `kubectl drain` then emptied a node", all.lostToKubectl, 0)
	row("Forecast to block, and finished", all.finishedThoughBlocked, "")
	row("Refused evictions; the shortest time between two for one pod", each(all.refused, shortest), fmt.Sprint("at least ", evictionGap.Seconds(), " s"))

	b.WriteString("\n| Verdict | Pods |\n| --- | --- |\n")
	for _, verdict := range verdicts {
		fmt.Fprintf(&b, "| `%s` | %d |\n", verdict, all.called[verdict])
	}
	b.WriteString("\n| Trait | Drains |\n| --- | --- |\n")
	for _, trait := range slices.Sorted(maps.Keys(all.traits)) {
		fmt.Fprintf(&b, "| %s | %d |\n", trait, all.traits[trait])
	}
	return b.String()
}
