package clusterapi

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// Release implements fleet.Remover. The removal has recorded the decrement by now, so its markers can go.
func (p *Platform) Release(ctx context.Context, order *fleet.Commit) error {
	c, err := p.readCommit(ctx, order)
	if err != nil {
		return err
	}
	if err := c.unpause(ctx); err != nil {
		return err
	}
	// By name, since the pool may be gone and the machines still held.
	if err := crd.Each(ctx, order.Machines, func(ctx context.Context, ref v1.MachineRef) error {
		m := &Machine{}
		if found, err := crd.Get(ctx, c.core, order.Cluster.Namespace, ref.Name, ref.UID, m); !found || !c.marked(m) {
			return err
		}
		return c.letGo(ctx, m)
	}); err != nil || c.own == nil {
		return err
	}
	for _, set := range c.sets {
		if err := c.sizeOf(set).unmark(ctx, order); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// unpause drops the deployment's marker in the same write, or its controller would copy that to the sets.
func (c *commit) unpause(ctx context.Context) error {
	if c.own == nil {
		return nil
	}
	err := client.IgnoreNotFound(crd.Patch(ctx, c.own.Client, c.own.Object, crd.Annotate(c.own.Object, func(a map[string]string) {
		delete(a, markerKey(c.Commit, c.own.Kind))
		if a[lockAnnotation] == c.Removal.String() {
			dropLock(a)
		}
	})...))
	if err != nil || c.owner == c.own {
		return err
	}
	// After the lock: while that is held, a missing marker means a decrement that is still to be made.
	return client.IgnoreNotFound(c.owner.unmark(ctx, c.Commit))
}

func (c *commit) unhook(ctx context.Context, m *Machine) error {
	return crd.Patch(ctx, c.core, m, crd.Annotate(m, func(a map[string]string) { delete(a, holdHook) })...)
}

// letGo lets a deleting machine go, and leaves any other as it was before mark.
func (c *commit) letGo(ctx context.Context, m *Machine) error {
	ops := crd.Annotate(m, func(a map[string]string) {
		delete(a, holdHook)
		if m.DeletionTimestamp == nil {
			delete(a, commitAnnotation)
			include(a, byCommit)
			if a[blockMoveAnnotation] == byCommit {
				delete(a, blockMoveAnnotation)
			}
		}
	})
	return client.IgnoreNotFound(crd.Patch(ctx, c.core, m, append(ops, crd.Finalize(m, holdFinalizer, false)...)...))
}
