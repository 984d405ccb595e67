package request

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// ErrDeleted means that a record was deleted while it was being followed.
var ErrDeleted = errors.New("the record was deleted")

// rereadBackoff paces the reads after a watch has expired.
var rereadBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: 2 * time.Second, Steps: math.MaxInt32}

// Follow shows each version of a removal to done, until that returns true. It
// rides out a lost connection, and always returns the last version that it saw.
func (s *Session) Follow(ctx context.Context, removal *v1.NodeRemoval, done func(*v1.NodeRemoval) bool) (*v1.NodeRemoval, error) {
	return follow(ctx, s, removal, removals.list(), done)
}

func follow[R client.Object](ctx context.Context, c client.WithWatch, last R, list client.ObjectList, done func(R) bool) (R, error) {
	if done(last) {
		return last, nil
	}
	key, uid := client.ObjectKeyFromObject(last), last.GetUID()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	watcher := &cache.ListWatch{WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
		w, err := c.Watch(ctx, list, client.InNamespace(key.Namespace), client.MatchingFields{"metadata.name": key.Name}, &client.ListOptions{Raw: &opts})
		if apierrors.IsNotFound(err) {
			end(ErrDeleted) // its CRD has gone, and the watcher would try for ever
		}
		return w, err
	}}
	see := func(e watch.Event) (bool, error) {
		latest, ok := e.Object.(R)
		switch {
		case !ok:
			return false, apierrors.FromObject(e.Object)
		case latest.GetUID() != uid:
			return false, ErrDeleted
		}
		last = latest
		finished := done(last)
		if !finished && e.Type == watch.Deleted {
			return false, ErrDeleted
		}
		return finished, nil
	}

	version := last.GetResourceVersion()
	err := rereadBackoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (finished bool, err error) {
		if version == "" {
			// The object's own version may be as old as the one that has expired, so the next watch starts at the list's.
			version, finished, err = reread(ctx, c, key, list, see)
		}
		if err == nil && !finished {
			_, err = watchtools.Until(ctx, version, watcher, see)
		}
		version = ""
		if apierrors.IsNotFound(err) {
			err = ErrDeleted
		}
		if errors.Is(err, ErrDeleted) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return false, err
		}
		return err == nil, nil
	})
	if err != nil && errors.Is(context.Cause(ctx), ErrDeleted) {
		err = ErrDeleted
	}
	return last, err
}

func reread(ctx context.Context, c client.Reader, key client.ObjectKey, list client.ObjectList, see watchtools.ConditionFunc) (version string, finished bool, err error) {
	if err := c.List(ctx, list, client.InNamespace(key.Namespace), client.MatchingFields{"metadata.name": key.Name}); err != nil {
		return "", false, err
	}
	items, err := meta.ExtractList(list)
	if err != nil || len(items) == 0 {
		return "", false, cmp.Or(err, ErrDeleted)
	}
	finished, err = see(watch.Event{Type: watch.Modified, Object: items[0].DeepCopyObject()})
	return list.GetResourceVersion(), finished, err
}
