package removal

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
)

type delays struct {
	queue
	last time.Duration
}

func (d *delays) Add(ctrl.Request)                             { d.last = 0 }
func (d *delays) AddAfter(_ ctrl.Request, delay time.Duration) { d.last = delay }

func TestOnlyABurstOfDepartingPodsDelaysAWakeUp(t *testing.T) {
	key, seen, tracker := types.NamespacedName{Name: "r"}, &delays{}, newTracker()
	tracker.queue.Store(new(queue(seen)))
	tracker.running[key] = &state{}
	for departing, want := range map[int32]time.Duration{0: 0, 10: 0, 60: 100 * time.Millisecond, 5000: reportEvery} {
		tracker.running[key].departing.Store(departing)
		seen.last = -1
		if tracker.wake(key); seen.last != want {
			t.Errorf("with %d pods departing it wakes after %v, want %v", departing, seen.last, want)
		}
	}
}
