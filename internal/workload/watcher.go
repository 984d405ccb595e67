package workload

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// probeEvery bounds how long a cluster can be gone before its removals say so.
const probeEvery = 5 * time.Second

// Conn is a live connection to a cluster, with caches that watches keep current.
type Conn struct {
	Client kubernetes.Interface
	stores []cache.Store
	// stale is set after each change, so that one snapshot serves until the next.
	stale atomic.Bool
	mu    sync.Mutex
	last  *Snapshot
}

// Snapshot returns what the caches hold now.
func (c *Conn) Snapshot() *Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stale.Swap(false) && c.last != nil {
		return c.last
	}
	var objects []runtime.Object
	for _, store := range c.stores {
		for _, item := range store.List() {
			objects = append(objects, item.(runtime.Object))
		}
	}
	c.last = NewSnapshot(objects...)
	return c.last
}

// watch calls ready once the caches are full and changed for each later
// change. It returns when the cluster stops answering, or ctx ends.
func watch(ctx context.Context, cfg *rest.Config, ready func(*Conn), changed func(runtime.Object)) error {
	clients, err := Dial(ctx, cfg)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	conn := &Conn{Client: clients}
	notify := func(obj any) {
		conn.stale.Store(true)
		if gone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = gone.Obj
		}
		if o, ok := obj.(runtime.Object); ok {
			changed(o)
		}
	}
	var filled []cache.DoneChecker
	for _, s := range sources(clients) {
		informer := cache.NewSharedInformer(s.listWatch(), s.example, 0)
		// These fail only on an informer that has started.
		_ = informer.SetTransform(trim)
		_ = informer.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *cache.Reflector, err error) {
			if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err) {
				fail(fmt.Errorf("watching %s: %w", s.resource, err))
			}
		})
		_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, obj any) { notify(obj) },
		})
		go informer.RunWithContext(ctx)
		conn.stores = append(conn.stores, informer.GetStore())
		filled = append(filled, informer.HasSyncedChecker())
	}

	// A watch on a dead connection just goes quiet, so only asking tells.
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(probeEvery):
				if err := probe(ctx, clients); err != nil {
					fail(err)
				}
			}
		}
	}()
	if cache.WaitFor(ctx, "", filled...) {
		ready(conn)
	}
	<-ctx.Done()
	return context.Cause(ctx)
}
