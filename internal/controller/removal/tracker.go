package removal

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// tracker is what the process remembers of unfinished removals. Losing it
// loses nothing: it only saves requests and routes wake-ups.
type tracker struct {
	queue atomic.Pointer[queue]
	// guarding lets one request of a cluster wait for its lock, and passing bounds the workers that a cluster holds.
	guarding, passing *lines

	mu         sync.Mutex
	running    map[types.NamespacedName]*memory
	turns      map[fleet.Key]*sync.Mutex
	recordings map[types.NamespacedName]recording
	// others are the removals of other operators, with their clusters, whose labels may change.
	others map[types.NamespacedName]fleet.Key
}

type memory struct {
	// latest is under the tracker's lock, and is never modified. The rest belong to the removal's pass.
	latest  *v1.NodeRemoval
	evictor *drain.Evictor
	// evictedBefore is the status's count from before this evictor.
	evictedBefore int32
	announced     sets.Set[string]
	savedAt       time.Time
	// nodesGone are the machines whose Node has been seen to go, so that any Node of that name is a new one.
	nodesGone sets.Set[types.UID]
	// These three are by pool.
	waits        map[string]commitWait
	setbacks     map[string]setback
	failingSince map[string]time.Time
	standstills  map[types.UID]standstill
	deadlines    *workload.Deadlines
	// paused is whether the cluster was, when it was last seen.
	paused bool
	// poolOnly stands for the targets in the report of a removal that has none.
	poolOnly v1.MachineStatus
	// hurry ends the running pass's wait for a slow request.
	hurry atomic.Pointer[context.CancelFunc]
}

func newTracker() *tracker {
	t := &tracker{running: map[types.NamespacedName]*memory{}, turns: map[fleet.Key]*sync.Mutex{},
		recordings: map[types.NamespacedName]recording{}, others: map[types.NamespacedName]fleet.Key{}}
	t.guarding, t.passing = newLines(1, t.wake), newLines(workersPerCluster, t.wake)
	return t
}

func (t *tracker) wake(key types.NamespacedName) {
	if q := t.queue.Load(); q != nil {
		(*q).Add(ctrl.Request{NamespacedName: key})
	}
}

// WakeCluster has a cluster's removals look again; without a name, those of the whole namespace.
func (t *tracker) WakeCluster(cluster fleet.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, m := range t.running {
		if key.Namespace == cluster.Namespace && (cluster.Name == "" || cluster.Name == m.latest.Spec.Cluster) {
			t.wake(key)
		}
	}
	for key, in := range t.others {
		if in.Namespace == cluster.Namespace && (cluster.Name == "" || cluster.Name == in.Name) {
			t.wake(key)
		}
	}
}

// standBy has a removal that this operator does not run looked at when its cluster changes; nil ends that.
func (t *tracker) standBy(key types.NamespacedName, cluster *fleet.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if delete(t.others, key); cluster != nil {
		t.others[key] = *cluster
	}
}

// lockCluster makes one cluster's removals decide one at a time, so that two cannot both take the last place.
func (t *tracker) lockCluster(cluster fleet.Key) (unlock func()) {
	t.mu.Lock()
	turn := t.turns[cluster]
	if turn == nil {
		turn = &sync.Mutex{}
		t.turns[cluster] = turn
	}
	t.mu.Unlock()
	turn.Lock()
	return turn.Unlock
}

func (r *Reconciler) remember(removal *v1.NodeRemoval) *memory {
	key := client.ObjectKeyFromObject(removal)
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.running[key]
	if m == nil || m.latest.UID != removal.UID {
		if m != nil {
			m.evictor.Stop()
		}
		m = &memory{evictor: drain.NewEvictor(r.life, func() { r.wake(key) }), announced: sets.New[string](), waits: map[string]commitWait{},
			nodesGone: sets.New[types.UID](), evictedBefore: removal.Status.Evicted.Count, setbacks: map[string]setback{},
			failingSince: map[string]time.Time{}, standstills: map[types.UID]standstill{}, deadlines: workload.NewDeadlines()}
		r.running[key] = m
	}
	m.latest = removal
	return m
}

// hurry lets an edit or a cancel be answered while a pass waits for a request that hangs.
func (t *tracker) hurry(key types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m := t.running[key]; m != nil && m.hurry.Load() != nil {
		(*m.hurry.Load())()
	}
}

func (t *tracker) forget(key types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m := t.running[key]; m != nil {
		m.evictor.Stop()
		delete(t.running, key)
	}
}

// newest returns the cached removal or our own last write of it, whichever is later, and whether we know it.
func (t *tracker) newest(cached *v1.NodeRemoval) (*v1.NodeRemoval, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m := t.running[client.ObjectKeyFromObject(cached)]
	if m == nil || m.latest.UID != cached.UID {
		return cached, false
	}
	order, err := resourceversion.CompareResourceVersion(m.latest.ResourceVersion, cached.ResourceVersion)
	if order > 0 {
		return m.latest, true
	}
	return cached, err == nil
}

// load returns a removal no older than our last write of it, or the last leader's.
func (r *Reconciler) load(ctx context.Context, key types.NamespacedName) (*v1.NodeRemoval, error) {
	removal := &v1.NodeRemoval{}
	if err := r.cached.Get(ctx, key, removal); err != nil || removal.Status.Phase.Finished() {
		// Only now, or a cache that lags would show a finished removal as running again.
		r.forget(key)
		return removal, err
	}
	if removal, known := r.newest(removal); known {
		return removal.DeepCopy(), nil
	}
	removal = &v1.NodeRemoval{}
	return removal, r.live.Get(ctx, key, removal)
}

// peers returns the other removals of the namespace, to be read only.
func (p *pass) peers(ctx context.Context, live bool) ([]v1.NodeRemoval, error) {
	from := p.cached
	if live {
		from = p.live
	}
	all, err := p.list(ctx, from, p.Namespace)
	return slices.DeleteFunc(all, func(other v1.NodeRemoval) bool { return other.UID == p.UID }), err
}

func (t *tracker) list(ctx context.Context, from client.Reader, namespace string) ([]v1.NodeRemoval, error) {
	var list v1.NodeRemovalList
	if err := from.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range list.Items {
		newest, _ := t.newest(&list.Items[i])
		list.Items[i] = *newest
	}
	return list.Items, nil
}
