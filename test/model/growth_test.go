package model

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

func TestACancelWaitsUntilMCMHasDeletedItsSurplus(t *testing.T) {
	for _, seed := range []uint64{3, 65, 133} {
		simulate(t, gardener, seed, func(t *testing.T, w *world) {
			w.busyPool(3)
			w.begin()
			name := w.rotate(pace(1, 0))
			w.onServed = func(*request) {
				if w.size() > 3 {
					w.cancelRotation(name)
				}
			}
			w.expectRotation(t, name, v1.PhaseCancelled)
			if !strings.Contains(w.story(), "pool-v1 deletes") {
				t.Fatalf("MCM no longer makes a machine too many with seed %d, so choose another", seed)
			}
		})
	}
}

func TestAGrowthThatLandsAfterACancelIsRefused(t *testing.T) {
	simulate(t, rancher, *seed, func(t *testing.T, w *world) {
		w.busyPool(3)
		w.begin()
		name := w.rotate(pace(1, 0))
		w.onSent = func(r *request) {
			if r.Method == http.MethodPatch && r.has("nodeshed.io/grown") && len(w.operators) == 1 {
				r.delay = time.Minute
				w.crash(time.Second)
				w.cancelRotation(name)
			}
		}
		if w.expectRotation(t, name, v1.PhaseCancelled); len(w.operators) == 1 {
			t.Error("no growth was on its way")
		}
	})
}

// In this episode MCM deletes the rotation's new machine as its surplus, while a removal of an old machine is pending.
func TestMCMsSurplusIsNotTakenForAScaleDown(t *testing.T) {
	episode(t, 20037, &tally{}, func(w *world) {
		verdict, story := w.judge(), w.story()
		if len(verdict.Breaches)+len(w.problems) > 0 {
			t.Errorf("%v %q\n%s", verdict.Breaches, w.problems, story)
		}
		if w.platform != gardener || len(w.record.Rotations) == 0 || !strings.Contains(story, "pool-v1 deletes") {
			t.Errorf("MCM no longer deletes a surplus in a rotation with this seed, so choose another:\n%s", story)
		}
	})
}

// A health check replaces the new machine, after someone has removed an old one. Only the removal has lowered the size.
func TestAReplacedNewMachineIsNotTakenForAScaleDown(t *testing.T) {
	for _, on := range []platform{clusterAPI, topology, rancher, gardener} {
		t.Run(fmt.Sprint(on), func(t *testing.T) {
			t.Parallel()
			simulate(t, on, *seed, func(t *testing.T, w *world) {
				machines := w.busyPool(4)
				w.boot = 5 * time.Minute
				w.begin()
				name := w.rotate(pace(1, 0), machines[1])
				w.run(time.Minute)
				w.remove(machines[0])
				w.run(2 * time.Minute)
				w.deleteMachine(w.machines.get(w.rotations.get(name).Status.Pools[0].Extra[0].Name))
				if status := w.awaitRotation(t, name, "ends or stops", func(s v1.NodeRotationStatus) bool { return s.Phase.Finished() || s.Halt != nil }); status.Halt != nil {
					t.Fatalf("it stopped: %s", status.Halt.Blocker.Message)
				}
				if w.expectRotation(t, name, v1.PhaseSucceeded, machines[:2]...); w.size() != 3 {
					t.Errorf("the pool's size is %d, want 3", w.size())
				}
			})
		})
	}
}

// Otherwise the scale-up's machine would pass for the rotation's, and a cancel would remove it.
func TestAScaleUpDoesNotHideAScaleDown(t *testing.T) {
	simulate(t, clusterAPI, *seed, func(t *testing.T, w *world) {
		machines := w.busyPool(4)
		w.boot = 10 * time.Minute
		w.begin()
		name := w.rotate(pace(1, 0), machines[1])
		w.run(time.Minute)
		w.scaleUp()
		w.run(time.Minute)
		w.mark(w.machines.get(w.rotations.get(name).Status.Pools[0].Extra[0].Name))
		w.scaleDown()
		w.run(time.Minute)
		w.cancelRotation(name)
		w.awaitRotation(t, name, "ends", func(s v1.NodeRotationStatus) bool { return s.Phase.Finished() })
		if len(w.destroyed()) != 1 || w.size() != 5 {
			t.Errorf("%v are gone and the size is %d; want only the scale-down's machine gone, and the scale-up's kept", w.destroyed(), w.size())
		}
	})
}
