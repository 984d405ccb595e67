package model

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// The first operator's record of an undo is slow. The second begins the undo again, and is killed with its note on the node.
func TestALateRecordOfAnUndoLeavesNoNoteOnTheNode(t *testing.T) {
	simulate(t, clusterAPI, *seed, func(t *testing.T, w *world) {
		machines := w.addWorkers(3)
		w.begin()
		name, crashes := w.remove(machines[0]), 0
		crash := func(down time.Duration) { crashes++; w.crash(down) }
		w.onServed = func(*request) {
			if crashes == 0 && w.removals.get(name).Status.Phase == v1.PhaseRunning {
				crash(time.Second)
				w.cancel(name)
			}
		}
		w.onSent = func(r *request) {
			switch {
			case crashes == 1 && r.Method == http.MethodPut && r.has(`"state":"Active"`):
				r.delay = 5 * time.Second
				crash(time.Second)
			case crashes == 2 && r.Method == http.MethodPatch && r.resource == "nodes":
				crash(10 * time.Second)
			}
		}
		if w.uphold(t); crashes != 3 {
			t.Errorf("there were %d crashes, want 3\n%s", crashes, w.story())
		}
	})
}

// overtake makes the first write of a status that has the given words slow, and kills the operator.
// The next one is killed as it sends a write that redo matches. The slow write lands before the third starts.
func (w *world) overtake(words string, redo func(*request) bool) (crashes *int) {
	crashes = new(0)
	w.onSent = func(r *request) {
		switch {
		case *crashes == 0 && r.Method == http.MethodPut && r.has(words):
			*crashes, r.delay = 1, 5*time.Second
			w.crash(time.Second)
		case *crashes == 1 && redo(r):
			*crashes = 2
			w.crash(10 * time.Second)
		}
	}
	return crashes
}

func TestALateRecordOfAnAbandonedCommitLeavesNoLabelOnTheMachine(t *testing.T) {
	for _, on := range []platform{clusterAPI, rancher, gardener} {
		t.Run(fmt.Sprint(on), func(t *testing.T) {
			t.Parallel()
			simulate(t, on, *seed, func(t *testing.T, w *world) {
				machines := w.addWorkers(3)
				w.begin()
				name, cancelled := w.remove(machines[0]), false
				w.onServed = func(*request) {
					if pools := w.removals.get(name).Status.Pools; !cancelled && len(pools) > 0 && pools[0].Commit != nil {
						cancelled = true
						w.cancel(name)
					}
				}
				crashes := w.overtake(`"settled":true`, func(r *request) bool { return r.is(http.MethodPatch, "machines") && r.has("void") })
				if w.uphold(t); *crashes != 2 {
					t.Errorf("there were %d crashes, want 2\n%s", *crashes, w.story())
				}
			})
		})
	}
}

func TestALateRecordOfARotationsEndLeavesNoTaintOnTheNode(t *testing.T) {
	simulate(t, clusterAPI, *seed, func(t *testing.T, w *world) {
		w.busyPool(3)
		w.begin()
		name, cancelled, restarted := w.rotate(pace(1, 0)), false, false
		w.onServed = func(r *request) {
			switch {
			case !cancelled && w.size() > 3:
				cancelled = true
				w.cancelRotation(name)
			// The status then says that it is connecting, so the next restart has nothing new to write.
			case !restarted && r.is(http.MethodPatch, "nodes") && r.has(`"taints":null`):
				restarted = true
				w.crash(time.Second)
			}
		}
		crashes := w.overtake(`"phase":"Cancelled"`, func(r *request) bool { return r.is(http.MethodPatch, "nodes") })
		if w.expectRotation(t, name, v1.PhaseCancelled); *crashes != 2 {
			t.Errorf("there were %d crashes, want 2\n%s", *crashes, w.story())
		}
	})
}

// The test plays another shard's operator, which takes the taints off. Its record of that is slow, and the cluster comes back first.
func TestALateRecordFromAnotherShardCannotFollowANewTaint(t *testing.T) {
	simulate(t, clusterAPI, *seed, func(t *testing.T, w *world) {
		w.rotates = true
		w.addWorkers(3)
		w.addDeployment("web", 6)
		// A blocked removal keeps the connection open, so the operator has nothing new to write when the cluster comes back.
		w.addBudget("web", 6)
		w.begin()
		name := w.rotate(pace(1, 0))
		tainted := func() []*corev1.Node {
			return w.nodes.where(func(n *corev1.Node) bool { return !n.Spec.Unschedulable && len(n.Spec.Taints) > 0 })
		}
		w.awaitRotation(t, name, "blocks", func(s v1.NodeRotationStatus) bool { return len(s.Blockers) > 0 })
		w.run(time.Minute)
		w.clusters.edit(clusterName, func(c *resource) { c.Labels = map[string]string{otherShard: ""} })
		w.run(5 * time.Second)
		for _, n := range tainted() {
			w.nodes.edit(n.Name, func(n *corev1.Node) { n.Spec.Taints = nil })
		}
		seen := w.rotations.get(name)
		w.clusters.edit(clusterName, func(c *resource) { c.Labels = nil })
		if !w.until(time.Minute, func() bool { return len(tainted()) > 0 }) {
			t.Fatalf("no node was tainted again\n%s", w.story())
		}
		if w.rotations.editSeen(seen, func(r *v1.NodeRotation) { r.Status.Phase = v1.PhaseCancelled }) {
			t.Errorf("the late record landed, so the taints would stay\n%s", w.story())
		}
	})
}
