package removal

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/lifecycle"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/shard"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// tracker knows the process's unfinished removals, and wakes them. Losing it loses nothing.
type tracker struct {
	queue atomic.Pointer[queue]
	// reviews lets one new request of a cluster wait for its lock, and workers shares the cluster's other workers among its running removals.
	reviews, workers *shard.FairQueue

	mu      sync.Mutex
	running map[types.NamespacedName]*state
	// foreign are the removals of other operators, with their clusters, whose labels may change.
	foreign map[types.NamespacedName]fleet.Key
}

// state is what lasts from one reconcile of a removal to the next.
type state struct {
	uid     types.UID
	cluster fleet.Key
	evictor *drain.Evictor
	// evictedBefore is the status's count from before this evictor.
	evictedBefore int32
	deadlines     *workload.Deadlines
	reads         *clusterReads
	// parked is set between reconciles, while the removal only waits for another's commit.
	parked atomic.Bool
	// committing is set while it holds a pool, so that others wait for it.
	committing atomic.Bool
	// departing counts the pods that the last reconcile saw on their way out.
	departing atomic.Int32
	// hurry ends the running reconcile's wait for a slow request.
	hurry atomic.Pointer[context.CancelFunc]

	// The rest belong to the removal's reconcile.
	memory    lifecycle.Memory
	announced sets.Set[string]
	savedAt   time.Time
	// answered is set if this process's last write of the status, conflicts aside, succeeded. No earlier one can then still land.
	answered bool
	// awaitsReviewSince is the tick at which it joined the queue for its review, or 0.
	awaitsReviewSince uint64
}

// clusterReads are the reads that one cluster's removals share. They are dropped with the last of those.
type clusterReads struct {
	review  *sharedRead[reviewRead]
	refresh *sharedRead[platformRead]
	// rehearsals are by pool. Only the removal at the front of the reviews uses them.
	rehearsals map[v1.ObjectRef]*sharedRead[plan.Resizes]
}

func newTracker() *tracker {
	t := &tracker{running: map[types.NamespacedName]*state{}, foreign: map[types.NamespacedName]fleet.Key{}}
	t.reviews, t.workers = shard.NewFairQueue(1, t.enqueue), shard.NewFairQueue(workersPerCluster-1, t.enqueue)
	return t
}

func (t *tracker) enqueue(key types.NamespacedName) { t.wakeAfter(key, 0) }

func (t *tracker) wakeAfter(key types.NamespacedName, delay time.Duration) {
	switch q, request := t.queue.Load(), (ctrl.Request{NamespacedName: key}); {
	case q == nil:
	case delay > 0:
		(*q).AddAfter(request, delay)
	default:
		(*q).Add(request)
	}
}

// wake has a removal look again, unless it is in a fair queue, which wakes it when that is of any use.
func (t *tracker) wake(key types.NamespacedName) {
	if !t.reviews.Waiting(key) && !t.workers.Waiting(key) {
		t.wakeAfter(key, burstDelay(t.departing(key)))
	}
}

func (t *tracker) departing(key types.NamespacedName) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.running[key]; s != nil {
		return int(s.departing.Load())
	}
	return 0
}

// burstDelay lets one reconcile serve many events while a full node empties. It shrinks to nothing as the pods go.
func burstDelay(departing int) time.Duration {
	const few, each = 10, 2 * time.Millisecond
	return min(time.Duration(max(departing-few, 0))*each, reportEvery)
}

// WakeCluster has a cluster's removals look again, less those that are parked; without a name, those of the whole namespace.
func (t *tracker) WakeCluster(cluster fleet.Key) { t.wakeCluster(cluster, false) }

func (t *tracker) wakeCluster(cluster fleet.Key, parkedToo bool) {
	in := func(other fleet.Key) bool {
		return other.Namespace == cluster.Namespace && (cluster.Name == "" || cluster.Name == other.Name)
	}
	var keys []types.NamespacedName
	urgent := sets.New[types.NamespacedName]()
	t.mu.Lock()
	for key, s := range t.running {
		if in(s.cluster) && (parkedToo || !s.parked.Load()) {
			keys = append(keys, key)
		}
		if s.committing.Load() {
			urgent.Insert(key)
		}
	}
	for key, of := range t.foreign {
		if in(of) {
			keys = append(keys, key)
		}
	}
	t.mu.Unlock()
	slices.SortFunc(keys, func(a, b types.NamespacedName) int { return strings.Compare(a.Name, b.Name) })
	for _, key := range keys {
		if delay := crowdDelay(len(keys)); delay > 0 && !urgent.Has(key) {
			t.wakeAfter(key, delay)
		} else {
			t.wake(key)
		}
	}
}

// crowdDelay paces what each of a cluster's many removals would otherwise do at every change, most of which concern another.
func crowdDelay(removals int) time.Duration {
	const few, each, longest = 8, 10 * time.Millisecond, 2 * time.Second
	return min(time.Duration(max(removals-few, 0))*each, longest)
}

// watchForeign has a removal that this operator does not run looked at when its cluster changes.
func (t *tracker) watchForeign(key types.NamespacedName, cluster fleet.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.foreign[key] = cluster
}

func (t *tracker) stopWatching(key types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.foreign, key)
}

// track returns a removal's state. Its evictions end with life.
func (t *tracker) track(life context.Context, removal *v1.NodeRemoval) *state {
	key := client.ObjectKeyFromObject(removal)
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.running[key]; s != nil && s.uid == removal.UID {
		return s
	} else if s != nil {
		s.evictor.Stop()
	}
	life = log.IntoContext(life, log.FromContext(life).WithValues("removal", key.String(), "action", "Evict"))
	t.running[key] = &state{uid: removal.UID, cluster: fleet.ClusterOf(removal), evictor: drain.NewEvictor(life, func() { t.wake(key) }),
		evictedBefore: removal.Status.Evicted.Count, deadlines: workload.NewDeadlines(), announced: sets.New[string](), reads: t.readsOf(fleet.ClusterOf(removal))}
	return t.running[key]
}

func (t *tracker) readsOf(cluster fleet.Key) *clusterReads {
	for _, s := range t.running {
		if s.cluster == cluster {
			return s.reads
		}
	}
	return &clusterReads{newSharedRead[reviewRead](), newSharedRead[platformRead](), map[v1.ObjectRef]*sharedRead[plan.Resizes]{}}
}

func (t *tracker) untrack(key types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.running[key]; s != nil {
		s.evictor.Stop()
		delete(t.running, key)
	}
}

// hurry lets an edit or a cancel be answered while a reconcile waits for a request that hangs.
func (t *tracker) hurry(key types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.running[key]; s != nil && s.hurry.Load() != nil {
		(*s.hurry.Load())()
	}
}
