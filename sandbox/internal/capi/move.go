package capi

import (
	"context"

	"sigs.k8s.io/cluster-api/cmd/clusterctl/client/cluster"
	"sigs.k8s.io/cluster-api/cmd/clusterctl/client/config"
)

// Move is `clusterctl move`, through its library, between the management clusters of two kubeconfigs.
func Move(ctx context.Context, from, to, namespace string) error {
	settings, err := config.New(ctx, "", config.InjectReader(config.NewMemoryReader()))
	if err != nil {
		return err
	}
	source, target := cluster.New(cluster.Kubeconfig{Path: from}, settings), cluster.New(cluster.Kubeconfig{Path: to}, settings)
	for _, c := range []cluster.Client{source, target} {
		if err := c.ProviderInventory().EnsureCustomResourceDefinitions(ctx); err != nil {
			return err
		}
	}
	return source.ObjectMover().Move(ctx, namespace, target, false)
}
