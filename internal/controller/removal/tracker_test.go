package removal

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/nodeshed/nodeshed/internal/fleet"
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

type woken struct {
	queue
	names []string
}

func (w *woken) Add(r ctrl.Request) { w.names = append(w.names, r.Name) }

func TestAChangeInTheClusterDoesNotWakeAParkedRemoval(t *testing.T) {
	cluster, seen, tracker := fleet.Key{Namespace: "fleet", Name: "prod"}, &woken{}, newTracker()
	tracker.queue.Store(new(queue(seen)))
	for name, in := range map[string]fleet.Key{"draining": cluster, "parked": cluster, "elsewhere": {Namespace: "fleet", Name: "test"}} {
		s := &state{cluster: in}
		s.parked.Store(name == "parked")
		tracker.running[types.NamespacedName{Namespace: "fleet", Name: name}] = s
	}
	tracker.WakeCluster(cluster)
	if !slices.Equal(seen.names, []string{"draining"}) {
		t.Errorf("a change woke %v", seen.names)
	}
	seen.names = nil
	tracker.wakeCluster(cluster, true)
	if !slices.Equal(seen.names, []string{"draining", "parked"}) {
		t.Errorf("waking the parked ones too woke %v", seen.names)
	}
}
