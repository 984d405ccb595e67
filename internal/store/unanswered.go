package store

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// rereadUnanswered reads each removal whose last write got no reply. That write may have taken
// a pool's last slot, and while the cache lacks it, another removal would take the same one.
func (s *Store) rereadUnanswered(ctx context.Context, namespace string) error {
	s.mu.Lock()
	keys := s.unanswered.UnsortedList()
	s.mu.Unlock()
	slices.SortFunc(keys, func(a, b types.NamespacedName) int { return strings.Compare(a.Name, b.Name) })
	for _, key := range keys {
		if key.Namespace != namespace {
			continue
		}
		removal := &v1.NodeRemoval{}
		if err := s.live.Get(ctx, key, removal); err == nil {
			s.remember(removal)
		} else if client.IgnoreNotFound(err) != nil {
			return err
		}
		s.setUnanswered(key, false)
	}
	return nil
}

func (s *Store) setUnanswered(key types.NamespacedName, unanswered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if unanswered {
		s.unanswered.Insert(key)
	} else {
		s.unanswered.Delete(key)
	}
}
