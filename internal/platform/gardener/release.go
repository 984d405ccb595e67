package gardener

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// Release implements fleet.Remover. The removal has recorded the decrement by now, so its marker can go.
func (p *Platform) Release(ctx context.Context, order *fleet.Commit) error {
	c, err := p.readCommit(ctx, order)
	if err != nil {
		return err
	}
	// By name, since the pool may be gone and the machines still held.
	if err := crd.Each(ctx, order.Machines, func(ctx context.Context, ref v1.MachineRef) error {
		m := &Machine{}
		if found, err := crd.Get(ctx, c.api, order.Cluster.Namespace, ref.Name, ref.UID, m); !found || !c.marked(m) {
			return err
		}
		return c.letGo(ctx, m)
	}); err != nil {
		return err
	}
	return c.release(ctx)
}

// release lifts the fence, and then the pause with the lock and the marker.
func (c *commit) release(ctx context.Context) error {
	if c.set != nil {
		if err := c.fence.lift(ctx, c.api, c.set); err != nil {
			return err
		}
	}
	d := c.deployment
	if d == nil || d.Labels[lockLabel] != string(c.Removal.UID) {
		return nil
	}
	ops := crd.Label(d, func(l map[string]string) {
		for _, key := range []string{lockLabel, pausedLabel, loweredLabel} {
			delete(l, key)
		}
	})
	if d.Spec.Paused && !c.pausedByOthers() {
		ops = append(ops, crd.Remove("/spec/paused"))
	}
	return client.IgnoreNotFound(crd.Patch(ctx, c.api, d, ops...))
}

// letGo lets a deleting machine go, and leaves any other as it was before mark.
func (c *commit) letGo(ctx context.Context, m *Machine) error {
	ops := crd.Finalize(m, holdFinalizer, false)
	if m.DeletionTimestamp == nil {
		ops = append(ops, markOps(m, "", false)...)
	}
	return client.IgnoreNotFound(crd.Patch(ctx, c.api, m, ops...))
}
