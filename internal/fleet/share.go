package fleet

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// In reports whether the cluster is in the share of the fleet that a selector describes.
func (c *Cluster) In(share labels.Selector) bool { return share.Matches(labels.Set(c.Labels)) }

// Only returns the fleet without the clusters outside a share.
func (f Fleet) Only(share labels.Selector) (only Fleet) {
	for _, p := range f {
		only = append(only, selected{p, share})
	}
	return only
}

type selected struct {
	Platform
	share labels.Selector
}

func (s selected) Clusters(ctx context.Context, q Query) ([]*Cluster, error) {
	clusters, err := s.Platform.Clusters(ctx, q)
	return slices.DeleteFunc(slices.Clone(clusters), func(c *Cluster) bool { return !c.In(s.share) }), err
}
