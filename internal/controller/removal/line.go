package removal

import (
	"errors"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// errInLine ends the pass of a removal that others are ahead of. It is woken when it reaches the front.
var errInLine = errors.New("other removals of the cluster come first")

// lines has a line of removals for each cluster, in the order in which they came. Those that
// wait hold no worker, so a crowd cannot take every worker from the other clusters.
type lines struct {
	// front is how many of a line go at once.
	front int
	wake  func(types.NamespacedName)

	mu sync.Mutex
	of map[fleet.Key][]types.NamespacedName
}

func newLines(front int, wake func(types.NamespacedName)) *lines {
	return &lines{front: front, wake: wake, of: map[fleet.Key][]types.NamespacedName{}}
}

// join puts a removal in line, unless it is there, and reports whether it is at the front.
func (l *lines) join(cluster fleet.Key, removal types.NamespacedName) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.of[cluster], removal) {
		l.of[cluster] = append(l.of[cluster], removal)
	}
	return slices.Index(l.of[cluster], removal) < l.front
}

// leave takes a removal out of any line, and wakes the one that this brings to the front.
func (l *lines) leave(removal types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for cluster, line := range l.of {
		switch place := slices.Index(line, removal); {
		case place < 0:
		case len(line) == 1:
			delete(l.of, cluster)
		default:
			if place < l.front && len(line) > l.front {
				l.wake(line[l.front])
			}
			l.of[cluster] = slices.Delete(line, place, place+1)
		}
	}
}
