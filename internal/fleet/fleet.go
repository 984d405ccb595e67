package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
)

// ErrNotInstalled means that the management cluster lacks a platform's CRDs.
var ErrNotInstalled = errors.New("no machine platform is installed here: Cluster API's CRDs are missing, and so are Gardener's; point --context at the management cluster")

// Fleet is all platforms, seen as one.
type Fleet []Platform

// Of joins platforms.
func Of(platforms ...Platform) (f Fleet) {
	for _, p := range platforms {
		f = append(f, Memoized(p))
	}
	return f
}

// Clusters returns the clusters of every installed platform, in order of namespace and name.
func (f Fleet) Clusters(ctx context.Context, q Query) ([]*Cluster, error) {
	var all []*Cluster
	missing := ErrNotInstalled
	for _, p := range f {
		clusters, err := p.Clusters(ctx, q)
		if errors.Is(err, ErrNotInstalled) {
			continue
		} else if err != nil {
			return nil, err
		}
		missing, q.Management = nil, true
		all = append(all, clusters...)
	}
	slices.SortStableFunc(all, func(a, b *Cluster) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return all, missing
}

// Cluster returns one cluster, or nil if there is none such.
func (f Fleet) Cluster(ctx context.Context, key Key, cached bool) (*Cluster, error) {
	clusters, err := f.Clusters(ctx, Query{Namespace: key.Namespace, Cluster: key.Name, Cached: cached})
	if len(clusters) == 0 {
		return nil, err
	}
	return clusters[0], nil
}

// Watch watches every platform until ctx ends.
func (f Fleet) Watch(ctx context.Context, namespaces []string, changed func(Key)) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, p := range f {
		group.Go(func() error { return p.Watch(ctx, namespaces, changed) })
	}
	return group.Wait()
}
