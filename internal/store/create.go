package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

const (
	retryEvery = 100 * time.Millisecond
	// cachedWithin is far longer than a cache lags.
	cachedWithin = 10 * time.Minute
)

// creation is a removal that this process has created. It stands in for the removal until the cache has it.
type creation struct {
	removal *v1.NodeRemoval
	at      time.Time
}

// Create stores a named removal for a caller that is waiting for an answer, and tries until ctx ends. After an error the
// removal never runs, even if the write lands later and under another leader: it is created with v1.AnnotationUnconfirmed,
// which comes off only once the create is known to have landed.
func (s *Store) Create(ctx context.Context, removal *v1.NodeRemoval) error {
	key, created := client.ObjectKeyFromObject(removal), &v1.NodeRemoval{}
	if err := persist(ctx, func() error {
		created = removal.DeepCopy()
		metav1.SetMetaDataAnnotation(&created.ObjectMeta, v1.AnnotationUnconfirmed, "true")
		err := s.live.Create(ctx, created)
		if apierrors.IsAlreadyExists(err) {
			return s.live.Get(ctx, key, created) // an earlier try has landed
		}
		return err
	}); err != nil {
		return fmt.Errorf("recording the removal: %w", err)
	}

	now := s.clock.Now()
	s.mu.Lock()
	maps.DeleteFunc(s.created, func(_ types.NamespacedName, c creation) bool { return now.Sub(c.at) > cachedWithin })
	s.created[key] = creation{created, now}
	s.mu.Unlock()

	// The caller is told of success from here on, so a confirmation that fails is tried again without it.
	if s.confirm(ctx, created) != nil {
		go func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), v1.ConfirmWithin)
			defer cancel()
			if err := persist(ctx, func() error { return s.confirm(ctx, created) }); err != nil {
				log.FromContext(ctx).Error(err, "Could not confirm a removal, which will be cancelled", "removal", key.String())
			}
		}()
	}
	return nil
}

func (s *Store) confirm(ctx context.Context, removal *v1.NodeRemoval) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:null}}}`, removal.UID, v1.AnnotationUnconfirmed)
	return client.IgnoreNotFound(s.live.Patch(ctx, removal.DeepCopy(), client.RawPatch(types.MergePatchType, patch)))
}

// persist repeats a write until it succeeds, is denied or ctx ends, and returns its last error.
func persist(ctx context.Context, write func() error) (err error) {
	_ = wait.PollUntilContextCancel(ctx, retryEvery, true, func(context.Context) (bool, error) {
		err = write()
		return err == nil || apierrors.IsForbidden(err) || apierrors.IsInvalid(err), nil
	})
	return err
}

// Record stores a change that has been made.
func (s *Store) Record(ctx context.Context, change *v1.ClusterChange) error {
	return s.live.Create(ctx, change)
}

// CreatedHere reports whether Create has lately stored a removal.
func (s *Store) CreatedHere(removal *v1.NodeRemoval) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, ok := s.created[client.ObjectKeyFromObject(removal)]
	return ok && c.removal.UID == removal.UID
}

// Deleted tells the store that the cache has seen a removal go.
func (s *Store) Deleted(key types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.created, key)
}

// ListWithCreated is List as the callers of Create know it: with each removal whose creation succeeded, and none whose creation failed.
func (s *Store) ListWithCreated(ctx context.Context, namespace string) ([]v1.NodeRemoval, error) {
	// The creations are read first, since the cache takes over from them and never the other way round.
	s.mu.Lock()
	created := maps.Clone(s.created)
	s.mu.Unlock()
	all, err := s.List(ctx, namespace, false)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(removal v1.NodeRemoval) bool {
		key := client.ObjectKeyFromObject(&removal)
		_, ours := created[key]
		delete(created, key)
		return !ours && metav1.HasAnnotation(removal.ObjectMeta, v1.AnnotationUnconfirmed)
	})
	for key, c := range created {
		if key.Namespace != namespace {
			continue
		}
		switch cached, err := s.Peek(ctx, key); {
		case apierrors.IsNotFound(err):
			all = append(all, *c.removal)
		case err != nil:
			return nil, err
		case !cached.Status.Phase.Finished():
			all = append(all, *cached)
		}
	}
	return all, nil
}
