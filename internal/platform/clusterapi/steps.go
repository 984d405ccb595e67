package clusterapi

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

var proceed = fleet.Wait{}

// begun reports whether the commit can no longer be dropped.
func (c *commit) begun() bool { return len(c.held()) > 0 || c.subtracted() > 0 }

// awaitSteady gives the pool back while it waits, since a paused deployment ends none of these waits.
func (c *commit) awaitSteady(ctx context.Context) (fleet.Wait, error) {
	if c.begun() {
		return proceed, nil
	}
	return c.giveBackFor(ctx, c.unsteady())
}

func (c *commit) unsteady() fleet.Wait {
	active := crd.Filter(c.sets, func(set *MachineSet) bool { return set.Spec.Replicas > 0 })
	for _, set := range c.sets {
		living := crd.Filter(c.machines, func(m *Machine) bool { return crd.ControllerOf(m) == set.UID && m.DeletionTimestamp == nil })
		// Outside a rollout, a set above its deployment has yet to hear of someone's scale-down.
		behind := len(active) == 1 && set.Spec.Replicas > c.own.Value
		if behind || len(living) > int(set.Spec.Replicas) {
			return c.waitFor("MachineSet " + set.Name + " to finish scaling down")
		}
	}
	return c.ownerWait()
}

// ownerWait is for a size that its owner has not passed on, or would not.
func (c *commit) ownerWait() fleet.Wait {
	if c.owner.Stuck != "" && (!c.begun() || c.own.Value != c.owner.Value) {
		return fleet.Wait{Cause: v1.CausePool, Object: c.cluster.Name, For: c.owner.Stuck, Remedies: v1.Remedies{fleet.Manually("fix that; it goes on by itself")}}
	}
	if c.own.Value != c.owner.Value {
		return c.waitFor(fmt.Sprintf("the size %d to reach %s %s", c.owner.Value, c.Pool.Kind, c.Pool.Name))
	}
	return proceed
}

// giveBackFor takes the marks off first, so that no delete of ours can land once the pause is lifted.
func (c *commit) giveBackFor(ctx context.Context, wait fleet.Wait) (fleet.Wait, error) {
	if !wait.Waiting() {
		return proceed, nil
	}
	if _, err := c.withdraw(ctx); err != nil {
		return wait, err
	}
	return wait, c.unpause(ctx)
}

func (c *commit) takeLock(ctx context.Context) (fleet.Wait, error) {
	o := c.object()
	holder := o.Annotations[lockAnnotation]
	if taken := fleet.ParseOwner(holder).UID != ""; taken && holder != c.Removal.String() {
		return fleet.Wait{For: "waiting for removal " + fleet.ParseOwner(holder).Name + " to finish with the pool"}, nil
	}
	return proceed, crd.Patch(ctx, c.own.Client, c.own.Object, crd.Annotate(o, func(a map[string]string) {
		a[lockAnnotation] = c.Removal.String()
		blockMove(a)
		// A paused set would never report the size that we wait for. A pause
		// that is not ours stays as it is, and the guards refuse it.
		if _, paused := a[pausedAnnotation]; !paused && c.Pool.Kind == kindDeployment {
			a[pausedAnnotation] = byCommit
		}
	})...)
}

func (c *commit) awaitPause(context.Context) (fleet.Wait, error) {
	if c.Pool.Kind == kindDeployment && !c.object().Status.is("Paused") {
		return c.waitFor("the pool to pause"), nil
	}
	return proceed, nil
}

func (c *commit) awaitFinalizers(context.Context) (fleet.Wait, error) {
	if slices.ContainsFunc(c.pending(), func(m *Machine) bool { return !slices.Contains(m.Finalizers, machineFinalizer) }) {
		return c.waitFor("Cluster API to take up the machine"), nil
	}
	return proceed, nil
}

func (c *commit) deleteTargets(ctx context.Context) (fleet.Wait, error) {
	pending := c.pending()
	if len(pending) == 0 || !c.Permits(crd.UIDs(pending)...) {
		return c.withdraw(ctx)
	}
	return proceed, crd.Each(ctx, pending, func(ctx context.Context, m *Machine) error {
		// Cluster API looks for a node only before it waits for a hook, so one that registered during that wait
		// would take pods and never be drained. A finalizer holds the Machine as well, and lets the VM go at once.
		joined := m.Status.NodeRef.Name != ""
		if err := c.mark(ctx, m, c.Shrink && joined, c.Shrink && !joined); err != nil {
			return err
		}
		return c.delete(ctx, m)
	})
}

// mark names the removal on a machine, and keeps Cluster API from draining a node again that nodeshed has drained.
func (c *commit) mark(ctx context.Context, m *Machine, hook, finalizer bool) error {
	ops := crd.Annotate(m, func(a map[string]string) {
		a[commitAnnotation] = c.Removal.String()
		// Where someone else has turned that drain off, its wait for volumes would never end.
		if include(a, byCommit); !slices.Contains(c.Nodeless, m.UID) || foreign(a, excludeDrain) {
			exclude(a, byCommit)
		}
		blockMove(a)
		delete(a, adoptHook)
		if hook {
			a[holdHook] = byCommit
		}
	})
	if finalizer {
		ops = append(ops, crd.Finalize(m, holdFinalizer, true)...)
	}
	return crd.Patch(ctx, c.core, m, ops...)
}

// delete carries the resourceVersion of the mark, so a request that lands late
// cannot delete a machine that withdraw has since let go.
func (c *commit) delete(ctx context.Context, m *Machine) error {
	if err := crd.Delete(ctx, c.core, m); err != nil {
		return err
	}
	m.DeletionTimestamp = new(metav1.Now())
	return nil
}

// withdraw takes our marks off the targets that were not deleted.
func (c *commit) withdraw(ctx context.Context) (fleet.Wait, error) {
	return proceed, crd.Each(ctx, crd.Filter(c.targets, func(m *Machine) bool { return c.marked(m) && !c.ours(m) }), c.letGo)
}

// fenceLateWrites ends every commit. An operator that stalled may have a mark on its
// way to a target that stays, and would go on to delete it; or a pause to the pool.
func (c *commit) fenceLateWrites(ctx context.Context) (fleet.Wait, error) {
	if err := crd.Each(ctx, c.targets, func(ctx context.Context, m *Machine) error {
		return crd.BumpResourceVersion(ctx, c.core, m, m.DeletionTimestamp == nil)
	}); err != nil || c.going() {
		return proceed, err
	}
	return proceed, crd.BumpResourceVersion(ctx, c.own.Client, c.own.Object, c.Shrink && c.object().Annotations[lockAnnotation] == "")
}

func (c *commit) awaitDeleting(context.Context) (fleet.Wait, error) {
	// The Machine controller writes the phase and drops its finalizer, from the cache that it shares with the set's controller.
	if slices.ContainsFunc(c.held(), func(m *Machine) bool {
		return m.Status.Phase != "Deleting" && slices.Contains(m.Finalizers, machineFinalizer)
	}) {
		return c.waitFor("Cluster API to see the deletion"), nil
	}
	return proceed, nil
}

func (c *commit) lowerSets(ctx context.Context) (fleet.Wait, error) {
	for _, set := range c.sets {
		held := crd.Filter(c.held(), func(m *Machine) bool { return crd.ControllerOf(m) == set.UID })
		var floor int32
		if c.Pool.Kind == kindSet {
			floor = c.floor() // a bare set owns its size
		}
		if err := c.sizeOf(set).lowerBy(ctx, c.Commit, int32(len(held)), floor); err != nil {
			return proceed, err
		}
	}
	return proceed, nil
}

func (c *commit) awaitSets(context.Context) (fleet.Wait, error) {
	for _, set := range c.sets {
		if c.sizeOf(set).lowered(c.Commit) > 0 && set.Status.ObservedGeneration < set.Generation {
			return c.waitFor("MachineSet " + set.Name + " to take up its new size"), nil
		}
	}
	return proceed, nil
}

func (c *commit) lowerOwner(ctx context.Context) (fleet.Wait, error) {
	return proceed, c.owner.lowerBy(ctx, c.Commit, c.subtracted(), c.floor())
}

// awaitFollowed matters for Rancher and topologies, which pass a size on late. A
// pause lifted before that creates a replacement, and then removes a bystander.
func (c *commit) awaitFollowed(context.Context) (fleet.Wait, error) {
	if wait := c.ownerWait(); wait.Waiting() {
		return wait, nil
	}
	// Someone's scale-up can bring the owner back to the deployment's old size. The two then agree
	// while both changes are still on their way, and the lower one would cost a machine when it arrives.
	var planned int32
	for _, set := range c.sets {
		planned += set.Spec.Replicas
	}
	if c.owner.Value != planned && c.owner.Unseen && c.owner.Stuck == "" {
		return c.waitFor("Cluster " + c.owner.Object.GetName() + " to pass its sizes on"), nil
	}
	return proceed, nil
}
