package forecast

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

const (
	// The limits on pods that are wrongly called Unschedulable, and on those called Unknown, in percent.
	// The second keeps a plan from passing by hedging. These clusters are so tight that about a tenth of the pods depend on the order.
	mostWronglyUnschedulable, mostUnknown = 2, 15
	// evictionGap is the least time between two requests for a pod that stays blocked.
	evictionGap = 5 * time.Second
)

// mismatches are the rules that this drain breaks by itself.
func (tr *trial) mismatches() (broken []string) {
	report := func(format string, args ...any) { broken = append(broken, fmt.Sprintf(format, args...)) }
	for _, f := range tr.fates {
		if planned := sum(f.called); f.Kind != daemonSet && planned != f.onTargets {
			report("%s has %d pods on the targets, and %d in the plan", f.Name, f.onTargets, planned)
		}
		if n := f.stranded(); n > 0 {
			report("%s: %d forecast to move, and Pending", f.Name, n)
		}
		if f.wentDown && !f.calledDown {
			report("%s had no ready pod, and was not forecast to go down", f.Name)
		}
	}
	if tr.stalledUnforeseen() {
		report("the drain stalled, and the plan was not blocked and called nothing Unknown")
	}
	if tr.lostToKubectl() {
		report("the drain stalled, and kubectl drain then emptied %v", tr.emptiedByKubectl)
	}
	return broken
}

func (tr *trial) wronglyUnschedulable() (pods int) {
	for _, f := range tr.fates {
		unschedulable, _ := f.doubted()
		pods += unschedulable.placed
	}
	return pods
}

func sum[K comparable](counts map[K]int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func (tr *trial) stalledUnforeseen() bool {
	return tr.stalled && !tr.plan.Blocked && !slices.ContainsFunc(tr.fates, func(f fate) bool { return f.called[v1.VerdictUnknown] > 0 })
}

// lostToKubectl excuses a node that waited for its turn behind one that kubectl could not empty either.
func (tr *trial) lostToKubectl() bool {
	return len(tr.emptiedByKubectl) > 0 && (tr.MaxParallel == 0 || len(tr.emptiedByKubectl) == len(tr.after.occupied(tr.targets)))
}

// refusals returns when the API server refused the drain's evictions, by pod.
// Those from before the cordon are a plan's dry runs.
func (tr *trial) refusals(evictions []rig.Write) map[string][]time.Time {
	began := time.Now()
	for _, m := range tr.removal.Status.Machines {
		if at := m.Since(v1.StateCordoned); !at.IsZero() && at.Before(began) {
			began = at
		}
	}
	refused := map[string][]time.Time{}
	for _, w := range evictions {
		if code := w.ResponseStatus.Code; w.Ours() && strings.HasPrefix(w.ObjectRef.Name, tr.prefix()) &&
			w.Time.After(began) && w.Time.Before(tr.ended) && (code == 429 || code == 500) {
			refused[w.ObjectRef.Name] = append(refused[w.ObjectRef.Name], w.Time)
		}
	}
	return refused
}

// gaps are the times between one refusal and the next. An eviction that succeeds may follow at once.
func gaps(refusals []time.Time) (between []time.Duration) {
	slices.SortFunc(refusals, time.Time.Compare)
	for i := 1; i < len(refusals); i++ {
		between = append(between, refusals[i].Sub(refusals[i-1]))
	}
	return between
}
