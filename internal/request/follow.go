package request

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// ErrDeleted means that a removal was deleted while it was being followed.
var ErrDeleted = errors.New("the removal was deleted")

// Follow shows each version of a removal to done, until that returns true. It
// rides out a lost connection, and always returns the last version that it saw.
func (s *Session) Follow(ctx context.Context, removal *v1.NodeRemoval, done func(*v1.NodeRemoval) bool) (*v1.NodeRemoval, error) {
	for !done(removal) {
		finished, err := s.watchRemoval(ctx, &removal, done)
		if finished || errors.Is(err, ErrDeleted) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return removal, err
		}
		select {
		case <-ctx.Done():
			return removal, ctx.Err()
		case <-time.After(time.Second):
		}
		latest := &v1.NodeRemoval{}
		if err := s.Get(ctx, client.ObjectKeyFromObject(removal), latest); apierrors.IsNotFound(err) || (err == nil && latest.UID != removal.UID) {
			return removal, ErrDeleted
		} else if err == nil {
			removal = latest
		}
	}
	return removal, nil
}

func (s *Session) watchRemoval(ctx context.Context, removal **v1.NodeRemoval, done func(*v1.NodeRemoval) bool) (bool, error) {
	w, err := s.Watch(ctx, &v1.NodeRemovalList{}, client.InNamespace((*removal).Namespace), client.MatchingFields{"metadata.name": (*removal).Name},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: (*removal).ResourceVersion}})
	if err != nil {
		return false, err
	}
	defer w.Stop()
	for e := range w.ResultChan() {
		latest, ok := e.Object.(*v1.NodeRemoval)
		if !ok {
			break
		}
		*removal = latest
		if done(latest) {
			return true, nil
		}
		if e.Type == watch.Deleted {
			return false, ErrDeleted
		}
	}
	return false, nil
}
