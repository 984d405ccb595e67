package model

import (
	"net/http"
	"slices"
	"testing"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// TestRemovalsShareACommitWhateverFollowsAWrite asks for four machines one by one, while the first commit is slow.
func TestRemovalsShareACommitWhateverFollowsAWrite(t *testing.T) {
	for _, on := range []platform{clusterAPI, rancher, gardener} {
		t.Run(string(on), func(t *testing.T) {
			t.Parallel()
			writes, shared := tryShared(t, on, func(*world, *request, int, []string) {})
			if !shared {
				t.Fatal("no commit had guests")
			}
			happenings := map[string]func(*world, *request, []string){
				"a cancel of a guest":            func(w *world, _ *request, names []string) { w.cancel(names[3]) },
				"a cancel of the host":           func(w *world, _ *request, names []string) { w.cancel(names[1]) },
				"a cancel of a guest, and crash": func(w *world, _ *request, names []string) { w.cancel(names[3]); w.crash(time.Second) },
			}
			for name, mishap := range mishaps {
				happenings[name] = func(w *world, r *request, _ []string) { mishap(w, r) }
			}
			step := writes / 2
			if *full {
				step = 1
			}
			for name, happen := range happenings {
				t.Run(name, func(t *testing.T) {
					for nth := step; nth <= writes && !t.Failed(); nth += step {
						tryShared(t, on, func(w *world, r *request, n int, names []string) {
							if n == nth {
								happen(w, r, names)
							}
						})
					}
				})
			}
		})
	}
}

func TestAGuestThatIsCancelledDuringItsHostsLastCheckKeepsItsMachine(t *testing.T) {
	var cancelled string
	tryShared(t, clusterAPI, func(w *world, _ *request, _ int, names []string) {
		w.onSent = func(r *request) {
			if cancelled == "" && r.dryRun() && hasGuests(w, names[1]) {
				cancelled, r.delay = names[3], time.Second
				w.cancel(cancelled)
			}
		}
		if cancelled != "" && w.removals.get(cancelled).Status.Machines[0].State == v1.StateDeleting {
			t.Error("its machine was deleted")
		}
	})
	if cancelled == "" {
		t.Error("no host made a dry run")
	}
}

func hasGuests(w *world, host string) bool {
	return slices.ContainsFunc(w.removals.get(host).Status.Pools, func(p v1.PoolStatus) bool { return p.Commit != nil && len(p.Commit.Guests) == 2 })
}

// tryShared calls after for each write that lands once the first commit is deleting. Each removal that is not cancelled must succeed.
func tryShared(t *testing.T, on platform, after func(w *world, r *request, n int, names []string)) (writes int, shared bool) {
	simulate(t, on, *seed, func(t *testing.T, w *world) {
		machines := w.addWorkers(6)
		w.mark(machines[0])
		w.begin()
		names := []string{w.request(v1.NodeRemovalSpec{Action: v1.ActionRemove}, machines[2])}
		var slowed *request
		w.onSent = func(r *request) {
			if slowed != nil || !r.is(http.MethodDelete, "machines") {
				return
			}
			slowed, r.delay = r, 5*time.Second
			for i, m := range machines[3:] {
				w.after(time.Duration(i+1)*time.Second, func() { names = append(names, w.request(v1.NodeRemovalSpec{Action: v1.ActionRemove}, m)) })
			}
		}
		w.onServed = func(r *request) {
			if !r.landed || len(names) < 4 || r.resource == "events" {
				return
			}
			shared = shared || hasGuests(w, names[1])
			writes++
			after(w, r, writes, names)
		}
		w.uphold(t)

		for i, name := range names {
			removal := w.removals.get(name)
			want := map[bool]v1.Phase{true: v1.PhaseSucceeded, false: v1.PhaseCancelled}[slices.Contains(w.destroyed(), machines[2+i].Name)]
			if phase := removal.Status.Phase; phase != want || (phase == v1.PhaseCancelled && !removal.Spec.Cancel) {
				t.Fatalf("removal %s is %s, want %s: %s\n%s", name, phase, want, removal.Status.Message, w.story())
			}
		}
	})
	return writes, shared
}
