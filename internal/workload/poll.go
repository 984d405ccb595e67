package workload

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

const (
	shortestPoll = 500 * time.Millisecond
	// pollRest is how many times as long as a list the pause after it lasts, so that a large cluster is asked less often.
	pollRest = 10
)

// poll keeps the cache of a resource that may be listed and not watched, until a list fails.
func (c *Conn) poll(ctx context.Context, k kind, silence time.Duration, changed func(runtime.Object), filled func()) error {
	for known := map[types.UID]runtime.Object{}; ; {
		began := time.Now()
		objects, err := k.list(ctx, silence, metav1.ListOptions{})
		if err != nil {
			return err
		}
		store, before := cache.NewStore(cache.MetaNamespaceKeyFunc), known
		known = make(map[types.UID]runtime.Object, len(objects))
		var changes []runtime.Object
		for _, obj := range objects {
			_, _ = trim(obj)
			_ = store.Add(obj) // each has a name
			o := obj.(metav1.Object)
			if was, ok := before[o.GetUID()].(metav1.Object); !ok || was.GetResourceVersion() != o.GetResourceVersion() {
				changes = append(changes, obj)
			}
			known[o.GetUID()] = obj
			delete(before, o.GetUID())
		}
		c.file(k.resource, store, nil)
		filled()
		for _, gone := range before {
			changes = append(changes, gone)
		}
		for _, obj := range changes {
			changed(obj)
		}
		if !pause(ctx, max(shortestPoll, pollRest*time.Since(began))) {
			return context.Cause(ctx)
		}
	}
}
