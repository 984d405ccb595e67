package crd

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

const (
	// discoveryLag covers the moment between a CRD's last change and its appearing in discovery.
	discoveryLag = 2 * time.Second
	// fillsWithin is how long cached reads wait for a new cache, before they go past it.
	fillsWithin = 5 * time.Second
	// rediscoverEvery is the fallback for an operator that may not watch CRDs.
	rediscoverEvery = time.Minute
)

// Watch keeps a cache of the group for as long as its CRDs are installed, and reports each change.
func (g *Group) Watch(ctx context.Context, namespaces []string, changed func(client.Object)) error {
	crdChanged, err := g.watchCRDs(ctx)
	if err != nil {
		return err
	}
	logger := log.FromContext(ctx).WithValues("group", g.name)
	var current *API
	stop := func() {}
	for again := discoveryLag; ; {
		api, err := g.discover(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, fleet.ErrNotInstalled):
			stop()
			current = nil
			g.use(nil)
		case err != nil:
			logger.Error(err, "Could not tell whether the API is installed")
			again = discoveryLag
		case current == nil || current.version != api.version || !slices.Equal(current.kinds, api.kinds):
			stop()
			current = api
			g.use(api)
			logger.Info("Watching a platform's API", "version", api.version)
			if stop, err = g.startCache(ctx, api, namespaces, changed); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
		case <-crdChanged:
			again = discoveryLag
		case <-time.After(again):
			again = rediscoverEvery
		}
	}
}

func (g *Group) use(api *API) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.api, g.cache, g.watched = api, nil, true
	if api != nil {
		filling, filled := context.WithTimeout(context.Background(), fillsWithin)
		g.filling, g.filled = filling.Done(), filled
	}
}

func (g *Group) watchCRDs(ctx context.Context) (<-chan struct{}, error) {
	server, err := metadata.NewForConfigAndClient(g.server.Config, g.server.HTTP)
	if err != nil {
		return nil, err
	}
	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	informer := metadatainformer.NewFilteredMetadataInformer(server, crds, metav1.NamespaceAll, 0, nil, nil).Informer()
	_ = informer.SetTransform(nameOnly) // it fails only on an informer that has started
	changed := make(chan struct{}, 1)
	_, err = informer.AddEventHandler(onChange(func(crd client.Object) {
		if _, group, _ := strings.Cut(crd.GetName(), "."); group == g.name {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}))
	go informer.RunWithContext(ctx)
	return changed, err
}

func (g *Group) startCache(ctx context.Context, api *API, namespaces []string, changed func(client.Object)) (context.CancelFunc, error) {
	opts := cache.Options{Scheme: api.Scheme(), Mapper: api.RESTMapper(), HTTPClient: g.server.HTTP,
		DefaultTransform: trim, DefaultNamespaces: CacheNamespaces(namespaces)}
	objects, err := cache.New(g.server.Config, opts)
	if err != nil {
		return nil, err
	}
	informers := make([]cache.Informer, len(api.kinds))
	for i, k := range api.kinds {
		if informers[i], err = objects.GetInformer(ctx, k.Object); err != nil {
			return nil, err
		}
	}
	ctx, stop := context.WithCancel(ctx)
	go func() { _ = objects.Start(ctx) }() // it fails only if started twice
	go func() {
		if !objects.WaitForCacheSync(ctx) {
			return
		}
		g.mu.Lock()
		if g.api == api {
			g.cache = objects
			g.filled()
		}
		g.mu.Unlock()
		// Only now, or each object that arrives would cause a read past the cache. A late handler is told of them all.
		for _, informer := range informers {
			_, _ = informer.AddEventHandler(onChange(changed)) // it fails only once the cache has stopped
		}
	}()
	return stop, nil
}

// CacheNamespaces turns a list of namespaces into a cache's option. None means all.
func CacheNamespaces(namespaces []string) map[string]cache.Config {
	if len(namespaces) == 0 {
		return nil
	}
	configs := map[string]cache.Config{}
	for _, ns := range namespaces {
		configs[ns] = cache.Config{}
	}
	return configs
}

func onChange(changed func(client.Object)) toolscache.ResourceEventHandler {
	notify := func(obj any) {
		if gone, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
			obj = gone.Obj
		}
		if o, ok := obj.(client.Object); ok {
			changed(o)
		}
	}
	return toolscache.ResourceEventHandlerFuncs{AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, obj any) { notify(obj) }}
}
