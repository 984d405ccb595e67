package shard

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// FairQueue queues the removals of each cluster in the order in which they came. Those
// that wait hold no worker, so one crowded cluster cannot take every worker from the others.
type FairQueue struct {
	// concurrency is how many of one cluster go at once.
	concurrency int
	wake        func(types.NamespacedName)

	mu sync.Mutex
	of map[fleet.Key][]types.NamespacedName
}

// NewFairQueue returns a queue that calls wake for each removal that reaches the front.
func NewFairQueue(concurrency int, wake func(types.NamespacedName)) *FairQueue {
	return &FairQueue{concurrency: concurrency, wake: wake, of: map[fleet.Key][]types.NamespacedName{}}
}

// Join queues a removal, unless it is queued, and reports whether it is at the front.
func (q *FairQueue) Join(cluster fleet.Key, removal types.NamespacedName) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !slices.Contains(q.of[cluster], removal) {
		q.of[cluster] = append(q.of[cluster], removal)
	}
	return slices.Index(q.of[cluster], removal) < q.concurrency
}

// Waiting reports whether a removal is queued behind the front. It will be woken when it gets there.
func (q *FairQueue) Waiting(removal types.NamespacedName) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, queued := range q.of {
		if slices.Index(queued, removal) >= q.concurrency {
			return true
		}
	}
	return false
}

// Leave takes a removal out of the queue, and wakes the one that this brings to the front.
func (q *FairQueue) Leave(removal types.NamespacedName) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for cluster, queued := range q.of {
		switch place := slices.Index(queued, removal); {
		case place < 0:
		case len(queued) == 1:
			delete(q.of, cluster)
		default:
			if place < q.concurrency && len(queued) > q.concurrency {
				q.wake(queued[q.concurrency])
			}
			q.of[cluster] = slices.Delete(queued, place, place+1)
		}
	}
}
