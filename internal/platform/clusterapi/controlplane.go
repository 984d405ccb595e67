package clusterapi

import (
	"context"
	"slices"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// controlPlaneSteps shrinks a KubeadmControlPlane. With stacked etcd it takes
// only odd sizes, so two machines go for one write of the size, yet it deadlocks
// if both are deleting before the first has left etcd. It neither scales nor
// rolls while any machine is deleting, so each is kept by a finalizer of ours
// until the next is deleting.
func (c *commit) controlPlaneSteps() (prepare, commit []platform.Step) {
	if !c.started() {
		if len(c.pending()) < len(c.Machines) {
			return nil, []platform.Step{c.withdraw}
		}
		return []platform.Step{c.awaitSteadyControlPlane, c.takeLock, c.awaitFinalizers}, []platform.Step{c.deleteFirst}
	}
	return nil, []platform.Step{
		c.awaitNoticed,      // its controller, another process, sees the first deletion
		c.lowerControlPlane, // to the final size, with a marker
		c.awaitFollowed,
		c.awaitObserved,
		c.deleteInOrder, // our hook goes, as its own runs last; then one machine after another
	}
}

// started goes by the first machine alone: a later one that is deleting before it was taken by someone else.
func (c *commit) started() bool {
	return c.subtracted() > 0 || len(c.targets) > 0 && c.targets[0].UID == c.Machines[0].UID && c.ours(c.targets[0])
}

func (c *commit) awaitSteadyControlPlane(ctx context.Context) (fleet.Wait, error) {
	if len(c.machines) != int(c.own.Value) || slices.ContainsFunc(c.machines, func(m *Machine) bool { return m.DeletionTimestamp != nil }) {
		return c.giveBackFor(ctx, c.waitFor("the control plane to reach its size"))
	}
	return c.giveBackFor(ctx, c.ownerWait())
}

func (c *commit) deleteFirst(ctx context.Context) (fleet.Wait, error) {
	if !c.Permits(crd.UIDs(c.targets)...) {
		return c.withdraw(ctx)
	}
	// The first is marked last, so that once it is ours, all are marked.
	for i, m := range slices.Backward(c.targets) {
		if err := c.mark(ctx, m, i == 0, i < len(c.targets)-1); err != nil {
			return proceed, err
		}
	}
	return c.waitFor("the control plane to see the deletion"), c.delete(ctx, c.targets[0])
}

func (c *commit) awaitNoticed(context.Context) (fleet.Wait, error) {
	if c.subtracted() == 0 && slices.ContainsFunc(c.held(), func(m *Machine) bool { return m.Status.condition("APIServerPodHealthy").Reason != "Deleting" }) {
		return c.waitFor("the control plane to see the deletion"), nil
	}
	return proceed, nil
}

func (c *commit) lowerControlPlane(ctx context.Context) (fleet.Wait, error) {
	return proceed, c.owner.lowerBy(ctx, c.Commit, int32(len(crd.Filter(c.targets, c.marked))), c.floor())
}

func (c *commit) awaitObserved(context.Context) (fleet.Wait, error) {
	if o := c.object(); o.Status.ObservedGeneration < o.Generation && len(c.held()) > 0 {
		return c.waitFor("the control plane to take up its new size"), nil
	}
	return proceed, nil
}

func (c *commit) deleteInOrder(ctx context.Context) (fleet.Wait, error) {
	chain := crd.Filter(c.targets, c.marked)
	for i, m := range chain {
		if m.DeletionTimestamp != nil {
			if err := c.unhook(ctx, m); err != nil {
				return proceed, err
			}
		} else if wait, err := c.deleteAfter(ctx, m, chain[:i]); err != nil || wait.Waiting() {
			return wait, err
		}
		if i > 0 {
			if err := c.letGo(ctx, chain[i-1]); err != nil {
				return proceed, err
			}
		}
	}
	return proceed, nil
}

func (c *commit) deleteAfter(ctx context.Context, m *Machine, earlier []*Machine) (fleet.Wait, error) {
	for _, before := range earlier {
		// Cluster API drops its finalizer when the member, the VM and the Node are gone.
		if slices.Contains(before.Finalizers, machineFinalizer) {
			wait := deletionWait(before)
			wait.For = before.Name + " goes first: " + wait.For
			return wait, nil
		}
	}
	if !c.Permits(m.UID) {
		c.next = m.UID
		return fleet.Wait{For: "checking the other members before " + m.Name + " goes"}, nil
	}
	return proceed, c.delete(ctx, m)
}
