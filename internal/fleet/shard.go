package fleet

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// In reports whether the cluster is in the shard that a selector describes.
func (c *Cluster) In(shard labels.Selector) bool { return shard.Matches(labels.Set(c.Labels)) }

// Only returns the fleet without the clusters outside a shard.
func (f Fleet) Only(shard labels.Selector) (only Fleet) {
	for _, p := range f {
		only = append(only, selected{p, shard})
	}
	return only
}

type selected struct {
	Platform
	shard labels.Selector
}

func (s selected) Clusters(ctx context.Context, q Query) ([]*Cluster, error) {
	clusters, err := s.Platform.Clusters(ctx, q)
	return slices.DeleteFunc(slices.Clone(clusters), func(c *Cluster) bool { return !c.In(s.shard) }), err
}
