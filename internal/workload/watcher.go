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
	// forbidden is complete before the connection is handed out.
	forbidden []string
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
	c.last.Forbidden = c.forbidden
	return c.last
}

// feed is the informer of one resource.
type feed struct {
	resource        string
	filled, stopped <-chan struct{}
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
	var feeds []feed
	for _, s := range sources(clients) {
		informer := cache.NewSharedInformer(s.listWatch(), s.example, 0)
		running, giveUp := context.WithCancel(ctx)
		defer giveUp()
		// These fail only on an informer that has started.
		_ = informer.SetTransform(trim)
		_ = informer.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *cache.Reflector, err error) {
			switch {
			case s.excused(err) && !informer.HasSynced():
				giveUp()
			case s.excused(err):
				// It may be listed and not watched. The informer keeps listing it.
			case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err), apierrors.IsNotFound(err):
				fail(fmt.Errorf("watching %s: %w", s.resource, err))
			}
		})
		_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, obj any) { notify(obj) },
		})
		go informer.RunWithContext(running)
		conn.stores = append(conn.stores, informer.GetStore())
		feeds = append(feeds, feed{s.resource, informer.HasSyncedChecker().Done(), running.Done()})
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
	for _, f := range feeds {
		select {
		case <-f.filled:
		case <-f.stopped:
			conn.forbidden = append(conn.forbidden, f.resource)
		}
	}
	if ctx.Err() == nil {
		ready(conn)
	}
	<-ctx.Done()
	return context.Cause(ctx)
}
