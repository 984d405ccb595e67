package model

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// tally counts what happened, over all episodes.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string, n int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[what] += n
	return t.counts[what]
}

func (t *tally) String() string {
	var out strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&out, "\n%8d %s", t.counts[what], what)
	}
	return out.String()
}

const accepted = "removals accepted"

// TestCampaign plays one episode for each seed from -seed on. With -removals=1, it plays a failed seed again.
func TestCampaign(t *testing.T) {
	var report tally
	var played, failed atomic.Uint64
	var lanes sync.WaitGroup
	began := time.Now()
	// Stopping short of the timeout keeps the figures, which a panic would lose.
	deadline, limited := t.Deadline()
	inTime := func() bool { return !limited || time.Until(deadline) > 20*time.Second }
	for range min(runtime.GOMAXPROCS(0), *removals) {
		lanes.Go(func() {
			for report.add(accepted, 0) < *removals && failed.Load() < 20 && inTime() {
				seed := *seed + (played.Add(1)-1)**stride
				if problems, story := play(t, seed, &report); problems != "" {
					if failed.Add(1) > 1 {
						story = ""
					}
					t.Errorf("-seed=%d: %s\n%s", seed, problems, story)
				}
			}
		})
	}
	lanes.Wait()
	all := report.add(accepted, 0)
	t.Logf("%d episodes from seed %d, in %s%s", played.Load(), *seed, time.Since(began).Round(time.Second), &report)
	if all < *removals {
		t.Errorf("it stopped after %d removals", all)
	}
	// Doing nothing would break no rule.
	if removed := report.add("VMs removed by nodeshed", 0) + report.add("VMs rotated by nodeshed", 0); all > 20 && removed < all/2 {
		t.Errorf("%d removals took only %d machines", all, removed)
	}
}

// play returns what went wrong in a seed's episode, and then its timeline too.
func play(t *testing.T, seed uint64, report *tally) (problems, story string) {
	episode(t, seed, report, func(w *world) {
		verdict := w.judge()
		if len(verdict.Breaches)+len(w.problems) > 0 {
			problems, story = fmt.Sprintf("on %s, %v %q", w.platform, verdict.Breaches, w.problems), w.story()
		}
		for _, r := range w.record.Removals {
			if end := meta.FindStatusCondition(r.Status.Conditions, v1.ConditionFinished); end == nil || len(r.Status.Machines) == 0 {
				report.add("requests that were not accepted", 1)
			} else {
				report.add(accepted, 1)
				report.add(accepted+" on "+string(w.platform), 1)
				report.add(fmt.Sprintf("%s, and %s: %s", accepted, r.Status.Phase, end.Reason), 1)
			}
		}
		for _, r := range w.record.Rotations {
			report.add(fmt.Sprintf("rotations on %s", w.platform), 1)
			report.add(fmt.Sprintf("rotations that ended as %s", r.Status.Phase), 1)
		}
		for what, n := range map[string]int{"rotated by nodeshed": verdict.Rotated, "removed by nodeshed": verdict.Removed, "replaced by nodeshed": verdict.Replaced, "deleted by a rival": verdict.RivalDeleted,
			"scaled down by a rival": verdict.ScaledDown, "rolled out": verdict.RolledOut, "of MCM's own surplus": verdict.Surplus} {
			report.add("VMs "+what, n)
		}
	})
	return problems, story
}

// episode sets a seed's world going, and leaves the rest to then.
func episode(t *testing.T, seed uint64, report *tally, then func(*world)) {
	kind := episodes[seed%uint64(len(episodes))]
	simulate(t, kind.on, seed, func(_ *testing.T, w *world) {
		kind.script(w)
		w.plague(faultsLast, func(fault string) { report.add("faults: "+fault, 1) })
		then(w)
	})
}

// TestASeedReplaysExactly compares every write, with its time and its body, and the ledger.
func TestASeedReplaysExactly(t *testing.T) {
	t.Parallel()
	storyOf := func(seed uint64) (lines []string) {
		episode(t, seed, &tally{}, func(w *world) {
			// Reconciles are most likely to race at a start, when all of them wait for the same caches.
			for at := time.Second; at < faultsLast; at += time.Second {
				w.after(at, func() { w.crash(0) })
			}
			w.judge()
			lines = strings.Split(w.story(), "\n")
		})
		return lines
	}
	for n := range uint64(max(*removals/500, 3)) {
		first, second := storyOf(*seed+n), storyOf(*seed+n)
		for i := range min(len(first), len(second)) {
			if first[i] != second[i] {
				t.Errorf("-seed=%d goes two ways after\n%s\n\n%s\n%s", *seed+n, strings.Join(first[max(i-5, 0):i], "\n"), first[i], second[i])
				break
			}
		}
	}
	if slices.Equal(storyOf(*seed), storyOf(*seed+uint64(len(episodes)))) {
		t.Error("two seeds tell the same story")
	}
}
