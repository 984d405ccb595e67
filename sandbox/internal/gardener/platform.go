// Package gardener runs Gardener's own machine-controller-manager (MCM) over
// the sandbox's cloud, and turns a fleet file's cluster into its objects.
package gardener

import (
	"context"
	"errors"
	"fmt"

	machinev1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// Platform applies clusters of the kind Gardener.
type Platform struct{ Client client.Client }

// Create makes the pools. No object but its namespace stands for the cluster.
func (g Platform) Create(ctx context.Context, c fleetfile.Cluster) error { return g.Update(ctx, c) }

// Update gives each listed pool its class, its deployment and its bounds.
func (g Platform) Update(ctx context.Context, c fleetfile.Cluster) error {
	if err := publishBounds(ctx, g.Client, c); err != nil {
		return fmt.Errorf("applying its Worker: %w", err)
	}
	for _, p := range c.Pools {
		if err := g.applyPool(ctx, c, p); err != nil {
			return fmt.Errorf("pool %q: %w", p.Name, err)
		}
	}
	return nil
}

func (g Platform) applyPool(ctx context.Context, c fleetfile.Cluster, p fleetfile.Pool) error {
	class, err := newClass(c, p)
	if err != nil {
		return err
	}
	if err := kube.Ensure(ctx, g.Client, class); err != nil {
		return err
	}
	// Not kube.Apply: MCM's type omits a count of 0, so merging it would change nothing.
	deployment := &machinev1.MachineDeployment{ObjectMeta: meta(c, p.Name)}
	_, err = controllerutil.CreateOrPatch(ctx, g.Client, deployment, func() error {
		describePool(deployment, c, p, class.Name)
		return nil
	})
	return err
}

// PoolReady returns nil once MCM has seen the pool's deployment, and that has its machines.
func (g Platform) PoolReady(ctx context.Context, c fleetfile.Cluster, p fleetfile.Pool) error {
	var deployment machinev1.MachineDeployment
	if err := g.Client.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: p.Name}, &deployment); err != nil {
		return err
	}
	if deployment.Status.ObservedGeneration < deployment.Generation {
		return errors.New("machine-controller-manager has not seen its MachineDeployment yet")
	}
	// MCM may make too many machines at first. Their end must not reach the ledger during a test.
	if n := deployment.Status.UpdatedReplicas; n > p.Replicas {
		return fmt.Errorf("it still has %d machines, for a size of %d", n, p.Replicas)
	}
	return capi.Enough(p, &deployment.Status.AvailableReplicas)
}
