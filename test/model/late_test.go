package model

import (
	"net/http"
	"testing"
	"time"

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
