package model

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

func pace(surge, unavailable int) v1.NodeRotationSpec {
	return v1.NodeRotationSpec{Pace: v1.Pace{MaxSurge: new(intstr.FromInt(surge)), MaxUnavailable: new(intstr.FromInt(unavailable))}}
}

// busyPool has pods under a budget, and a volume.
func (w *world) busyPool(size int) []*resource {
	w.rotates = true
	machines := w.addWorkers(size)
	w.addDeployment("web", 3)
	w.addBudget("web", 2)
	w.addStatefulSet()
	return machines
}

func namesOf(machines []*resource) (names []string) {
	for _, m := range machines {
		names = append(names, m.Name)
	}
	slices.Sort(names)
	return names
}

// expectRotation upholds the rules, and wants a phase, and of the first machines exactly these gone.
func (w *world) expectRotation(t *testing.T, name string, phase v1.Phase, gone ...*resource) {
	t.Helper()
	w.uphold(t)
	old := slices.DeleteFunc(w.destroyed(), func(name string) bool { return !slices.Contains(w.record.Machines, name) })
	if got := w.rotations.get(name).Status.Phase; got != phase || !slices.Equal(old, namesOf(gone)) {
		t.Fatalf("it is %s and took %v; want %s and %v\n%s", got, old, phase, namesOf(gone), w.story())
	}
}

// awaitRotation runs the world until a rotation's status is as wanted.
func (w *world) awaitRotation(t *testing.T, name, what string, is func(v1.NodeRotationStatus) bool) v1.NodeRotationStatus {
	t.Helper()
	if !w.until(time.Hour, func() bool { return is(w.rotations.get(name).Status) }) {
		t.Fatalf("it never %s\n%s", what, w.story())
	}
	return w.rotations.get(name).Status
}

func blockedBy(cause v1.Cause) func(v1.NodeRotationStatus) bool {
	return func(s v1.NodeRotationStatus) bool { return len(s.Blockers) > 0 && s.Blockers[0].Cause == cause }
}

func TestARotationReplacesEachMachineOnce(t *testing.T) {
	for _, on := range []platform{clusterAPI, topology, rancher, gardener} {
		for _, limits := range [][2]int{{1, 0}, {2, 1}, {0, 2}} {
			t.Run(fmt.Sprint(on, limits), func(t *testing.T) {
				t.Parallel()
				simulate(t, on, *seed, func(t *testing.T, w *world) {
					machines := w.busyPool(4)
					w.begin()
					w.guardUsable(4 - limits[1])
					w.expectRotation(t, w.rotate(pace(limits[0], limits[1])), v1.PhaseSucceeded, machines...)
				})
			})
		}
	}
}

// TestAMishapAfterAnyWriteOfARotation is TestAMishapAfterAnyWrite for one, and for its cancel once the pool has grown.
func TestAMishapAfterAnyWriteOfARotation(t *testing.T) {
	for _, on := range []platform{clusterAPI, topology, rancher, gardener} {
		for _, cancels := range []bool{false, true} {
			try := func(t *testing.T, after func(*world, *request, int)) (writes int) {
				simulate(t, on, *seed, func(t *testing.T, w *world) {
					machines := w.busyPool(3)
					w.begin()
					w.guardUsable(3)
					name, phase, gone := w.rotate(pace(1, 0), machines[1:]...), v1.PhaseSucceeded, machines[1:]
					if cancels {
						phase, gone = v1.PhaseCancelled, nil
					}
					w.onServed = func(r *request) {
						if r.landed {
							writes++
							after(w, r, writes)
						}
						if cancels && w.size() > 3 {
							w.cancelRotation(name)
						}
					}
					w.expectRotation(t, name, phase, gone...)
				})
				return writes
			}
			t.Run(fmt.Sprint(on, "/cancels=", cancels), func(t *testing.T) {
				t.Parallel()
				writes := 0
				if *full {
					writes = try(t, func(*world, *request, int) {})
					t.Log(writes, "writes")
				}
				for _, mishap := range mishaps {
					try(t, onceForEachWrite(mishap))
					for nth := 1; nth <= writes && !t.Failed(); nth++ {
						try(t, func(w *world, r *request, n int) {
							if n == nth {
								mishap(w, r)
							}
						})
					}
				}
			})
		}
	}
}

func TestANewMachineThatNeverComesUpCostsNoOldOne(t *testing.T) {
	for _, on := range []platform{clusterAPI, rancher, gardener} {
		simulate(t, on, *seed, func(t *testing.T, w *world) {
			w.busyPool(3)
			w.begin()
			w.guardUsable(3)
			w.outOfStock = true
			began, name := time.Now(), w.rotate(pace(1, 1))
			w.awaitRotation(t, name, "blocks", blockedBy(v1.CauseReplacement))
			if waited := time.Since(began); waited < 15*time.Minute-time.Second { // a status has whole seconds
				t.Errorf("it blocked after %s", waited)
			}
			w.cancelRotation(name)
			w.expectRotation(t, name, v1.PhaseCancelled)
		})
	}
}

func TestAMachineThatIsDownCountsAgainstMaxUnavailable(t *testing.T) {
	simulate(t, clusterAPI, *seed, func(t *testing.T, w *world) {
		machines := w.busyPool(4)
		w.begin()
		w.guardUsable(3)
		// It dies while the first batch's new machine boots, so only the removal's own gate can tell.
		name := w.rotate(pace(1, 0), machines[1:]...)
		w.awaitRotation(t, name, "grows", func(s v1.NodeRotationStatus) bool { return len(s.Pools) > 0 && s.Pools[0].Grown > 0 })
		w.setRunning(w.vms[machines[0].Name], false)
		status := w.awaitRotation(t, name, "blocks", blockedBy(v1.CauseUnavailable))
		if w.run(time.Minute); len(w.destroyed()) > 0 || !strings.Contains(status.Message, w.vms[machines[0].Name].node) {
			t.Fatalf("it took %v, and says %s", w.destroyed(), status.Message)
		}
		w.setRunning(w.vms[machines[0].Name], true)
		w.record.Budgets = nil // the dead node has cost them
		w.expectRotation(t, name, v1.PhaseSucceeded, machines[1:]...)
	})
}

func TestUnhealthyMachinesGoFirst(t *testing.T) {
	simulate(t, clusterAPI, *seed, func(t *testing.T, w *world) {
		w.rotates = true
		machines := w.addWorkers(4)
		w.setRunning(w.vms[machines[2].Name], false)
		w.begin()
		w.guardUsable(3)
		name := w.rotate(pace(2, 0))
		w.expectRotation(t, name, v1.PhaseSucceeded, machines...)
		for _, m := range w.rotations.get(name).Status.Machines {
			if (m.Batch == 1) != (m.Name == machines[2].Name) {
				t.Errorf("%s went in batch %d", m.Name, m.Batch)
			}
		}
	})
}

func TestControlPlaneMachinesRotateOneAtATime(t *testing.T) {
	for name, c := range map[string]struct {
		on           platform
		dead         bool
		fewest, most int
	}{
		"a new etcd member joins first":            {rancher, false, 3, 4},
		"a dead one leaves first":                  {rancher, true, 2, 4},
		"a KubeadmControlPlane keeps its odd size": {kubeadm, false, 2, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, c.on, *seed, func(t *testing.T, w *world) {
				w.rotates = true
				machines := w.addPool(poolName, 3, etcdRole)
				if c.dead {
					w.setRunning(w.vms[machines[1].Name], false)
					w.letDeathsShow()
				}
				w.begin()
				w.guardUsable(c.fewest)
				most := 0
				w.onServed = func(*request) {
					if most = max(most, w.size()); c.dead && w.size() > 3 && w.machines.get(machines[1].Name) != nil {
						w.problem("it grew beside a dead member")
					}
				}
				w.expectRotation(t, w.rotate(v1.NodeRotationSpec{Pace: v1.Pace{MaxSurge: new(intstr.FromInt(3))}}), v1.PhaseSucceeded, machines...)
				if most != c.most {
					t.Errorf("the size was at most %d, want %d", most, c.most)
				}
			})
		})
	}
}

func TestARotationGoesOnInTheNextWindow(t *testing.T) {
	simulate(t, clusterAPI, *seed, func(t *testing.T, w *world) {
		machines := w.busyPool(3)
		w.boot = 20 * time.Second
		w.begin()
		// The clock starts at midnight. The first window ends while a new machine boots.
		spec := pace(1, 0)
		spec.Windows = v1.Windows{{Start: "00:05", End: "00:06"}, {Start: "00:20", End: "00:40"}}
		name := w.rotate(spec)
		w.onServed = func(r *request) {
			if minute := time.Now().UTC().Minute(); r.landed && r.resource == "nodes" && r.has(`"unschedulable":true`) && minute != 5 && minute < 20 {
				w.problem("a node was cordoned at minute %d", minute)
			}
		}
		for _, opens := range []int{5, 20} {
			status := w.awaitRotation(t, name, fmt.Sprint("waits for minute ", opens), func(s v1.NodeRotationStatus) bool {
				return s.NextWindow != nil && s.NextWindow.UTC().Minute() == opens
			})
			if len(status.Blockers) > 0 || !strings.Contains(status.Message, fmt.Sprintf("00:%02d UTC", opens)) {
				t.Errorf("it says %s, with the blockers %v", status.Message, status.Blockers)
			}
		}
		w.run(15 * time.Minute)
		w.expectRotation(t, name, v1.PhaseSucceeded, machines...)
	})
}

func TestPauseLetsTheBatchEnd(t *testing.T) {
	simulate(t, clusterAPI, *seed, func(t *testing.T, w *world) {
		machines := w.busyPool(3)
		w.begin()
		name := w.rotate(pace(1, 0))
		w.awaitRotation(t, name, "starts", func(s v1.NodeRotationStatus) bool { return s.Batches > 0 })
		w.editRotation(name, "paused", func(spec *v1.NodeRotationSpec) { spec.Paused = true })
		w.run(time.Hour)
		avoided := w.nodes.where(func(n *corev1.Node) bool { return len(n.Spec.Taints) > 0 && !n.Spec.Unschedulable })
		if status := w.rotations.get(name).Status; status.Progress != "1/3" || w.size() != 3 || len(status.Blockers) > 0 || len(avoided) != 2 {
			t.Fatalf("it has done %s at a size of %d, pods avoid %d nodes, and it says %s", status.Progress, w.size(), len(avoided), status.Message)
		}
		w.editRotation(name, "resumed", func(spec *v1.NodeRotationSpec) { spec.Paused = false })
		w.expectRotation(t, name, v1.PhaseSucceeded, machines...)
	})
}

// TestARotationStopsUntilItIsResumed has each mishap happen once. The rotation must not go on by itself.
func TestARotationStopsUntilItIsResumed(t *testing.T) {
	for cause, mishap := range map[v1.Cause]func(*testing.T, *world, string){
		v1.CauseRemoval: func(t *testing.T, w *world, name string) {
			status := w.awaitRotation(t, name, "has a removal", func(s v1.NodeRotationStatus) bool { return len(s.Removals) > 0 && s.Removals[0].UID != "" })
			w.cancel(status.Removals[0].Name)
		},
		v1.CausePool: func(t *testing.T, w *world, name string) {
			w.awaitRotation(t, name, "has a new machine", func(s v1.NodeRotationStatus) bool { return len(s.Pools) > 0 && len(s.Pools[0].Extra) > 0 })
			w.scaleDown()
			w.record.SizeBefore++ // a tool that writes the size back means the old size
		},
		v1.CauseUnforeseen: func(t *testing.T, w *world, name string) {
			status := w.awaitRotation(t, name, "starts", func(s v1.NodeRotationStatus) bool { return s.Batches > 0 })
			w.preferredNode = status.Machines[0].Node
			w.addDeployment("late", 1)
		},
	} {
		t.Run(string(cause), func(t *testing.T) {
			t.Parallel()
			simulate(t, clusterAPI, *seed, func(t *testing.T, w *world) {
				machines := w.busyPool(3)
				w.boot = 5 * time.Second
				w.begin()
				w.replicas["late"] = 1
				name := w.rotate(pace(1, 0))
				mishap(t, w, name)
				w.awaitRotation(t, name, "stops", blockedBy(cause))
				if w.run(time.Hour); w.rotations.get(name).Status.Progress != "0/3" {
					t.Fatalf("it went on\n%s", w.story())
				}
				w.preferredNode = ""
				w.editRotation(name, "resumed", func(spec *v1.NodeRotationSpec) { spec.Resumes++ })
				w.expectRotation(t, name, v1.PhaseSucceeded, machines...)
			})
		})
	}
}

func TestOutdatedMachinesOfAnOnDeleteRollout(t *testing.T) {
	for _, limits := range [][2]int{{1, 0}, {0, 1}} {
		simulate(t, clusterAPI, *seed, func(t *testing.T, w *world) {
			machines := w.busyPool(3)
			w.deployments.edit(poolName, func(d *resource) { d.Spec.Rollout.Strategy.Type, d.Spec.Image = onDelete, "v2" })
			w.begin()
			w.guardUsable(3 - limits[1])
			spec := pace(limits[0], limits[1])
			spec.Outdated = true
			w.expectRotation(t, w.rotate(spec), v1.PhaseSucceeded, machines...)
		})
	}
}

func TestAPoolHasOneRotationAtATime(t *testing.T) {
	simulate(t, clusterAPI, *seed, func(t *testing.T, w *world) {
		machines := w.busyPool(3)
		w.begin()
		first, second := w.rotate(pace(1, 0), machines[0]), w.rotate(pace(1, 0), machines[1])
		w.uphold(t)
		phases := []v1.Phase{w.rotations.get(first).Status.Phase, w.rotations.get(second).Status.Phase}
		if slices.Sort(phases); !slices.Equal(phases, []v1.Phase{v1.PhaseRefused, v1.PhaseSucceeded}) {
			t.Errorf("they are %v", phases)
		}
	})
}

// rotation is an episode of the campaign: some of a pool's machines, at some pace, beside a rival or with a cancel.
func rotation(w *world) {
	size := 3 + w.dice.IntN(3)
	machines := w.shuffled(w.busyPool(size))
	limits := [][2]int{{1, 0}, {1, 0}, {2, 0}, {1, 1}, {0, 1}}[w.dice.IntN(5)]
	if w.platform != gardener && w.chance(0.5) {
		w.mark(machines[0])
	}
	w.begin()
	w.resumeHalted()
	rival := func() {}
	switch throw := w.dice.IntN(100); {
	case throw < 10:
		rival = w.scaleUp
	case throw < 20:
		rival = w.scaleDown
	case throw < 30:
		rival = func() { w.deleteMachine(machines[w.dice.IntN(len(machines))]) }
	case throw < 36:
		rival = func() { w.rollOut("v2") }
	case throw < 46:
		rival = func() { w.remove(machines[w.dice.IntN(len(machines))]) }
	default:
		w.guardUsable(size - limits[1])
	}
	w.after(w.between(0, 12*time.Second), rival)
	spec := pace(limits[0], limits[1])
	spec.AcceptWithin = &metav1.Duration{Duration: time.Minute}
	name := w.rotate(spec, machines[1:]...)
	if w.chance(0.3) {
		w.after(w.between(0, w.between(0, 20*time.Second)), func() { w.cancelRotation(name) })
	}
}

// growthsReplyLost is the ambush for the growth's marker.
func growthsReplyLost(s *scene) {
	lost := false
	s.onServed = func(r *request) {
		if r.landed && !lost && s.size() > 3 {
			r.replyLost, lost = true, true
		}
	}
	s.rotate(pace(1, 0), s.target)
}

func rotatable(w *world) []*resource {
	w.rotates = true
	return w.addWorkers(3)
}

func TestOnlyAResumeAcceptsAnUnforeseenHarm(t *testing.T) {
	for name, cancels := range map[string]bool{"on an old machine": false, "on one that a cancel takes back": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, clusterAPI, *seed, func(t *testing.T, w *world) {
				machines := w.busyPool(3)
				w.boot = 5 * time.Second
				w.begin()
				w.replicas["late"] = 1
				spec := pace(1, 0)
				spec.Windows = v1.Windows{{Start: "00:00", End: "00:01"}, {Start: "00:10", End: "23:00"}}
				w.run(time.Until(time.Now().Truncate(time.Hour).Add(57 * time.Second)))
				name := w.rotate(spec, machines[0])
				status := w.awaitRotation(t, name, "waits with its new machine", func(s v1.NodeRotationStatus) bool { return s.Batches > 0 && s.NextWindow != nil })
				phase, gone := v1.PhaseSucceeded, machines[:1]
				if w.preferredNode = status.Machines[0].Node; cancels {
					w.preferredNode, phase, gone = status.Pools[0].Extra[0].Node, v1.PhaseCancelled, nil
				}
				w.addDeployment("late", 1)
				if w.run(time.Minute); cancels {
					w.cancelRotation(name)
				}
				w.awaitRotation(t, name, "stops", blockedBy(v1.CauseUnforeseen))
				w.editRotation(name, "edited", func(spec *v1.NodeRotationSpec) { spec.Windows = nil })
				if w.run(time.Hour); len(w.destroyed()) > 0 {
					t.Fatalf("it went on\n%s", w.story())
				}
				w.preferredNode = ""
				w.editRotation(name, "resumed", func(spec *v1.NodeRotationSpec) { spec.Resumes++ })
				w.expectRotation(t, name, phase, gone...)
			})
		})
	}
}
