package removal

import (
	"errors"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// errInLine ends the pass of a request that others are ahead of. It is woken when it is first.
var errInLine = errors.New("earlier requests for the cluster are being checked")

// lines has each cluster's requests in the order in which they came for their guards. Only the
// first waits for the cluster's lock, so a crowd cannot take every worker from the other clusters.
type lines struct {
	wake func(types.NamespacedName)

	mu sync.Mutex
	of map[fleet.Key][]types.NamespacedName
}

// join puts a request in line, unless it is there, and reports whether it is first.
func (l *lines) join(cluster fleet.Key, request types.NamespacedName) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.of[cluster], request) {
		l.of[cluster] = append(l.of[cluster], request)
	}
	return l.of[cluster][0] == request
}

// leave takes a request out of any line, and wakes the one that this makes first.
func (l *lines) leave(request types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for cluster, line := range l.of {
		switch place := slices.Index(line, request); {
		case place < 0:
		case len(line) == 1:
			delete(l.of, cluster)
		default:
			if place == 0 {
				l.wake(line[1])
			}
			l.of[cluster] = slices.Delete(line, place, place+1)
		}
	}
}
