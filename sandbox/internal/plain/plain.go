// Package plain makes clusters whose machines no controller manages, as on EKS without Karpenter.
package plain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	nodeutil "k8s.io/kubernetes/pkg/util/node"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
)

const nodeGroupLabel = "eks.amazonaws.com/nodegroup"

// Platform applies clusters of the kind Plain. Its client is the cluster's own.
type Platform struct {
	Client client.Client
	VMs    cloud.Project
}

// Create boots the VMs.
func (p Platform) Create(ctx context.Context, c fleetfile.Cluster) error { return p.Update(ctx, c) }

// Update boots the VMs that are missing.
func (p Platform) Update(ctx context.Context, c fleetfile.Cluster) error {
	for _, pool := range c.Pools {
		for i := range pool.Replicas {
			name := fmt.Sprintf("%s/%d", pool.Name, i)
			if _, err := p.VMs.Launch(name, capi.VM(pool), map[string]string{nodeGroupLabel: pool.Name}); err != nil {
				return err
			}
			// The boot outlasts the order that asked for it.
			if _, err := p.VMs.Boot(context.WithoutCancel(ctx), name); err != nil {
				return err
			}
		}
	}
	return nil
}

// PoolReady returns nil once the pool's Nodes are ready.
func (p Platform) PoolReady(ctx context.Context, c fleetfile.Cluster, pool fleetfile.Pool) error {
	var nodes corev1.NodeList
	if err := p.Client.List(ctx, &nodes, client.MatchingLabels{cloud.ClusterLabel: c.Name, cloud.PoolLabel: pool.Name}); err != nil {
		return err
	}
	var ready int32
	for i := range nodes.Items {
		if nodeutil.IsNodeReady(&nodes.Items[i]) {
			ready++
		}
	}
	return capi.Enough(pool, &ready)
}
