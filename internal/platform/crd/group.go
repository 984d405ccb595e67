// Package crd reaches a platform's API group, whose CRDs may be missing, may
// arrive later, and may be served in one of several versions.
package crd

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Server is the management cluster's API server.
type Server struct {
	Config *rest.Config
	HTTP   *http.Client
}

// Kind is one kind of a group. Its Go type has the kind's name, and holds only
// the fields that nodeshed reads, so it is written by patches alone.
type Kind struct {
	Resource string
	Object   client.Object
	List     client.ObjectList
	// ClusterScoped is set if its objects are in no namespace.
	ClusterScoped bool
}

// Group is one API group.
type Group struct {
	server   Server
	name     string
	versions []string
	kinds    []Kind

	mu  sync.Mutex
	api *API
	// watched is set while Watch keeps api current, and cache once that has filled it.
	watched bool
	cache   client.Reader
	// filling ends when the cache is full, or has taken too long.
	filling <-chan struct{}
	filled  func()
}

// API is a client for the version of a group that the server has.
type API struct {
	client.Client
	version string
	kinds   []Kind
}

// NewGroup takes the versions in order of preference. The group counts as installed if its first kind is.
func NewGroup(server Server, name string, versions []string, kinds ...Kind) *Group {
	return &Group{server: server, name: name, versions: versions, kinds: kinds}
}

// API returns an uncached client, or fleet.ErrNotInstalled.
func (g *Group) API(ctx context.Context) (*API, error) {
	g.mu.Lock()
	api := g.api
	g.mu.Unlock()
	if api != nil {
		return api, nil
	}
	api, err := g.discover(ctx)
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.watched {
		g.api = api
	}
	return api, nil
}

// Installed returns fleet.ErrNotInstalled if the group is absent. For a cached query it sends no request.
func (g *Group) Installed(ctx context.Context, q fleet.Query) error {
	g.mu.Lock()
	absent := g.watched && g.api == nil
	g.mu.Unlock()
	if q.Cached && absent {
		return fleet.ErrNotInstalled
	}
	_, err := g.API(ctx)
	return err
}

// List fills a list for a query's namespace. It stays empty if the kind is not installed.
func (g *Group) List(ctx context.Context, q fleet.Query, list client.ObjectList, opts ...client.ListOption) error {
	if q.Cached {
		g.awaitCache(ctx)
	}
	g.mu.Lock()
	api, cache, absent := g.api, g.cache, g.watched && g.api == nil
	g.mu.Unlock()
	unfiltered := len(opts) == 0
	if kindOf(g.kinds, list).ClusterScoped {
		q.Namespace = ""
	}
	opts = append(opts, client.InNamespace(q.Namespace))
	switch {
	case q.Cached && absent:
		return nil
	case q.Cached && cache != nil && api.serves(list):
		return cache.List(ctx, list, append(opts, client.UnsafeDisableDeepCopy)...)
	}
	api, err := g.API(ctx)
	if errors.Is(err, fleet.ErrNotInstalled) || err == nil && !api.serves(list) {
		return nil
	} else if err != nil {
		return err
	}
	if unfiltered {
		// Only the usual client tries again when a connection breaks.
		if err := g.stream(ctx, api.version, kindOf(api.kinds, list).Resource, q.Namespace, list); !utilnet.IsConnectionReset(err) && !utilnet.IsProbableEOF(err) && !utilnet.IsHTTP2ConnectionLost(err) {
			return err
		}
	}
	return api.List(ctx, list, opts...)
}

// awaitCache spares the server, and this process's memory, a second list of everything at the start.
func (g *Group) awaitCache(ctx context.Context) {
	g.mu.Lock()
	filling := g.filling
	g.mu.Unlock()
	if filling != nil {
		select {
		case <-filling:
		case <-ctx.Done():
		}
	}
}

// ListNamed is List for a kind whose objects are named after their clusters. It may return other clusters' too.
func (g *Group) ListNamed(ctx context.Context, q fleet.Query, list client.ObjectList) error {
	if q.Cached || q.Cluster == "" {
		return g.List(ctx, q, list)
	}
	return g.List(ctx, q, list, client.MatchingFields{"metadata.name": q.Cluster})
}

func (a *API) serves(list client.ObjectList) bool { return kindOf(a.kinds, list).Resource != "" }

// kindOf returns the zero Kind for a list of none of these.
func kindOf(kinds []Kind, list client.ObjectList) Kind {
	for _, k := range kinds {
		if reflect.TypeOf(k.List) == reflect.TypeOf(list) {
			return k
		}
	}
	return Kind{}
}

func (g *Group) discover(ctx context.Context) (*API, error) {
	server, err := discovery.NewDiscoveryClientForConfigAndClient(g.server.Config, g.server.HTTP)
	if err != nil {
		return nil, err
	}
	for _, version := range g.versions {
		var served metav1.APIResourceList
		err := server.RESTClient().Get().AbsPath("/apis", g.name, version).Do(ctx).Into(&served)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("asking the management cluster for %s: %w", g.name, err)
		}
		kinds := slices.DeleteFunc(slices.Clone(g.kinds), func(k Kind) bool {
			return !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == k.Resource })
		})
		if len(kinds) > 0 && kinds[0] == g.kinds[0] {
			return g.newAPI(version, kinds)
		}
	}
	return nil, fleet.ErrNotInstalled
}

func (g *Group) newAPI(version string, kinds []Kind) (*API, error) {
	gv := schema.GroupVersion{Group: g.name, Version: version}
	scheme, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper([]schema.GroupVersion{gv})
	metav1.AddToGroupVersion(scheme, gv)
	for _, k := range g.kinds {
		scheme.AddKnownTypes(gv, k.Object, k.List)
		resource, scope := gv.WithResource(k.Resource), meta.RESTScopeNamespace
		if k.ClusterScoped {
			scope = meta.RESTScopeRoot
		}
		// A cache of several namespaces looks up the list's kind too.
		for _, obj := range []runtime.Object{k.List, k.Object} {
			mapper.AddSpecific(gv.WithKind(reflect.TypeOf(obj).Elem().Name()), resource, resource, scope)
		}
	}
	c, err := client.New(g.server.Config, client.Options{Scheme: scheme, Mapper: mapper, HTTPClient: g.server.HTTP, FieldOwner: "nodeshed"})
	return &API{Client: c, version: version, kinds: kinds}, err
}
