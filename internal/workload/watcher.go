package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

const (
	// probeEvery bounds how long a cluster can be gone before its removals say so.
	probeEvery = 5 * time.Second
	// relistAfter is when an optional resource that could not be watched is tried again.
	relistAfter = time.Minute
)

// Conn is a live connection to a cluster, with caches that watches keep current.
type Conn struct {
	Client kubernetes.Interface
	link   *renewing
	rights Rights
	end    context.CancelCauseFunc
	// stale is set after each change, so that one snapshot serves until the next.
	stale atomic.Bool

	mu sync.Mutex
	// stores and missing are by resource.
	stores  map[string]cache.Store
	missing map[string]error
	last    *Snapshot
	// known are the Nodes of the last snapshot that had one of the cluster's machines.
	known map[string]*corev1.Node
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
	c.last.Missing = maps.Clone(c.missing)
	return c.last
}

// Doubt is for a connection that leads to the wrong cluster. It ends if its source has been corrected, so that another is made.
func (c *Conn) Doubt(ctx context.Context) {
	if c.link.outdated(ctx) {
		c.end(errors.New("its kubeconfig has changed, and is being read again"))
	}
}

// file takes a resource's full cache, or the reason that there is none. An older cache is better than none.
func (c *Conn) file(resource string, store cache.Store, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stale.Store(true); store != nil {
		c.stores[resource] = store
		delete(c.missing, resource)
	} else if c.stores[resource] == nil {
		c.missing[resource] = err
	}
}

// watch calls ready once the caches are full and changed for each later change. It returns when
// the cluster stops answering, a required resource has been silent for too long, or ctx ends.
func watch(ctx context.Context, source Source, rights Rights, silence time.Duration, ready func(*Conn), changed func(runtime.Object)) error {
	clients, link, err := dial(ctx, source)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	conn := &Conn{Client: clients, link: link, rights: rights, end: fail, stores: map[string]cache.Store{}, missing: map[string]error{}}
	var filling sync.WaitGroup
	for _, k := range kinds(clients) {
		filling.Add(1)
		go conn.feed(ctx, k, silence, changed, sync.OnceFunc(filling.Done))
	}
	// A watch on a dead connection just goes quiet, so only asking tells.
	go func() {
		for pause(ctx, probeEvery) {
			if err := probe(ctx, clients); err != nil {
				fail(err)
			}
		}
	}()
	if filling.Wait(); ctx.Err() == nil {
		ready(conn)
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// feed keeps one resource's cache, and calls settled once that is full or has failed.
func (c *Conn) feed(ctx context.Context, k kind, silence time.Duration, changed func(runtime.Object), settled func()) {
	defer settled()
	for {
		err := c.inform(ctx, k, silence, changed, settled)
		if c.rights == Limited && apierrors.IsForbidden(err) {
			err = c.poll(ctx, k, k.silence(silence), changed, settled)
		}
		if !c.rights.excuses(k, err) {
			c.end(fmt.Errorf("watching %s: %w", k.resource, err))
			return
		}
		c.file(k.resource, nil, err)
		if settled(); !pause(ctx, relistAfter) {
			return
		}
	}
}

// silence keeps an optional resource from delaying a connection for longer than usual.
func (k kind) silence(ofRequired time.Duration) time.Duration {
	if k.need == optional {
		return min(ofRequired, listSilence)
	}
	return ofRequired
}

// inform runs an informer until it fails.
func (c *Conn) inform(ctx context.Context, k kind, silence time.Duration, changed func(runtime.Object), filled func()) error {
	informer := cache.NewSharedInformer(k.listWatch(), k.example, 0)
	ctx, monitor, fail := monitorSilence(ctx, k.silence(silence), func() bool { return !informer.HasSynced() })
	defer fail(nil)
	notify := func(obj any) {
		c.stale.Store(true)
		if gone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = gone.Obj
		}
		if o, ok := obj.(runtime.Object); ok {
			changed(o)
		}
	}
	// These fail only on an informer that has started.
	_ = informer.SetTransform(trim)
	_ = informer.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *cache.Reflector, err error) {
		monitor.failed(err)
		// An optional resource may be listed and not watched. The informer keeps listing it.
		listable := k.need == optional && informer.HasSynced()
		if !listable && (apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err)) {
			fail(err)
		}
	})
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, obj any) { notify(obj) },
	})
	go informer.RunWithContext(ctx)
	select {
	case <-informer.HasSyncedChecker().Done():
		c.file(k.resource, informer.GetStore(), nil)
		filled()
	case <-ctx.Done():
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// pause reports false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
