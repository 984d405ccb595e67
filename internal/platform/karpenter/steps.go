package karpenter

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

var proceed = fleet.Wait{}

const lookAtKarpenter = "see that Karpenter runs, and look at its log"

// awaitKarpenter is a wait that Karpenter ends as soon as it notices.
func awaitKarpenter(what string) fleet.Wait {
	return fleet.Wait{For: what, Patience: fleet.ControllerPatience, Remedies: v1.Remedies{fleet.Manually(lookAtKarpenter)}}
}

func (c *commit) awaitLock(context.Context) (fleet.Wait, error) {
	if holder := noteOn(c.pool); holder.UID != "" && holder.UID != c.Removal.UID {
		return fleet.Wait{For: "waiting for removal " + holder.Removal + " to finish with the pool"}, nil
	}
	return proceed, nil
}

// awaitSteady gives the pool back while it waits: what it waits for could not end behind the fence.
func (c *commit) awaitSteady(ctx context.Context) (fleet.Wait, error) {
	wait := c.unsteady()
	if c.begun() || !wait.Waiting() {
		return proceed, nil
	}
	if _, err := c.withdraw(ctx); err != nil {
		return wait, err
	}
	return wait, c.release(ctx)
}

func (c *commit) unsteady() fleet.Wait {
	blocked := func(why string, remedy v1.Remedy) fleet.Wait {
		return fleet.Wait{Cause: v1.CausePool, Object: c.Pool.Name, For: "pool " + c.Pool.Name + " " + why, Remedies: v1.Remedies{remedy}}
	}
	alive, size := c.living(), *c.pool.Spec.Replicas
	if i := slices.IndexFunc(alive, disrupted); i >= 0 {
		return blocked("is having "+alive[i].Name+" replaced by Karpenter, and at a lower size it would pick a node to delete", fleet.ByWaiting("wait until that is done"))
	}
	if i := slices.IndexFunc(alive, func(claim *NodeClaim) bool { return !launched(claim) }); i >= 0 {
		return awaitKarpenter("waiting for Karpenter to launch " + alive[i].Name + ", or give up on it")
	}
	// A pool that its owner's limit keeps below its size stays there.
	if reachable := min(size, ptr.Deref(count(ownersLimit(c.pool)), size)); len(alive) > int(size) || len(alive) < int(reachable) {
		return awaitKarpenter(fmt.Sprintf("waiting for Karpenter to bring the pool to its size of %d", size))
	}
	if int(c.pool.Status.Nodes) != len(alive) {
		return awaitKarpenter("waiting for Karpenter to count the pool's nodes")
	}
	return proceed
}

// raiseFence also puts it back, and takes a limit that someone has written meanwhile for the one to restore.
func (c *commit) raiseFence(ctx context.Context) (fleet.Wait, error) {
	limit := ownersLimit(c.pool)
	switch {
	case !c.begun():
		left := int32(len(c.living()) - len(c.pending()))
		c.note.Fence = new(min(left, ptr.Deref(count(limit), left)))
	case c.note.Fence == nil:
		return proceed, nil // a replacement's, which doctor is finishing
	case !c.note.fenced(c.pool):
		c.note.Stripped = true
	}
	c.note.Limit = limit
	return proceed, c.writeNote(ctx, setLimit(c.pool, quantity(*c.note.Fence))...)
}

func (c *commit) writeNote(ctx context.Context, with ...crd.Op) error {
	c.note.Removal, c.note.UID = c.Removal.Name, c.Removal.UID
	return crd.Patch(ctx, c.api, c.pool, append(c.note.write(c.pool), with...)...)
}

// awaitFence also holds the decrement after a fence was put back: Karpenter may have made a claim while it was down.
func (c *commit) awaitFence(context.Context) (fleet.Wait, error) {
	if !observed(c.pool) && (len(c.pending()) > 0 || (c.note.Stripped && c.due() > 0)) {
		return awaitKarpenter("waiting for Karpenter to see the pool's limit"), nil
	}
	return proceed, nil
}

func (c *commit) deleteTargets(ctx context.Context) (fleet.Wait, error) {
	pending := c.pending()
	if len(pending) == 0 || !c.Permits(crd.UIDs(pending)...) {
		return c.withdraw(ctx)
	}
	c.note.Deleting = sets.List(sets.New(c.note.Deleting...).Insert(crd.UIDs(pending)...))
	if err := c.writeNote(ctx); err != nil {
		return proceed, err
	}
	return proceed, crd.Each(ctx, pending, func(ctx context.Context, claim *NodeClaim) error {
		// It carries the claim's resourceVersion, so if it lands late it cannot delete one that withdraw has let go.
		if err := crd.Delete(ctx, c.api, claim); err != nil {
			return err
		}
		claim.DeletionTimestamp = new(metav1.Now())
		return nil
	})
}

// withdraw takes the targets that were not deleted off the note, once no delete of ours can land on them.
func (c *commit) withdraw(ctx context.Context) (fleet.Wait, error) {
	spared := crd.Filter(c.targets, func(claim *NodeClaim) bool { return living(claim) && slices.Contains(c.note.Deleting, claim.UID) })
	if len(spared) == 0 {
		return proceed, nil
	}
	// A claim that has just gone must stay on the note, so this fails for one, and the next pass reads it anew.
	if err := crd.Each(ctx, spared, func(ctx context.Context, claim *NodeClaim) error { return crd.Bump(ctx, c.api, claim) }); err != nil {
		return proceed, err
	}
	c.note.Deleting = c.committed()
	return proceed, c.writeNote(ctx)
}

// due is the further decrement that leaves no surplus.
func (c *commit) due() int32 {
	if c.note.Fence == nil {
		return 0
	}
	return max(min(int32(len(c.committed()))-c.note.Lowered, *c.pool.Spec.Replicas-int32(len(c.living()))), 0)
}

func (c *commit) awaitCounted(context.Context) (fleet.Wait, error) {
	if due := c.due(); due > 0 && c.pool.Status.Nodes > *c.pool.Spec.Replicas-due {
		return awaitKarpenter("waiting for Karpenter to see that the node is going"), nil
	}
	return proceed, nil
}

// lower is relative to the size just read, so a scale-up by someone else survives.
func (c *commit) lower(ctx context.Context) (fleet.Wait, error) {
	due := c.due()
	if due == 0 {
		return proceed, nil
	}
	c.note.Lowered += due
	err := c.writeNote(ctx, crd.Set("/spec/replicas", *c.pool.Spec.Replicas-due))
	if err != nil {
		c.note.Lowered -= due
	}
	return proceed, err
}

// fenceLateWrites ends every commit. An operator that stalled may have a fence or a note on its way to the pool, and would go on to delete.
func (c *commit) fenceLateWrites(ctx context.Context) (fleet.Wait, error) {
	if c.going() {
		return proceed, nil
	}
	return proceed, crd.BumpResourceVersion(ctx, c.api, c.pool, c.note.UID == "") // otherwise Release writes
}

// release leaves a limit that someone else has written.
func (c *commit) release(ctx context.Context) error {
	if c.note.UID == "" {
		return nil
	}
	ops := append(note{}.write(c.pool), setLimit(c.pool, ownersLimit(c.pool))...)
	return client.IgnoreNotFound(crd.Patch(ctx, c.api, c.pool, ops...))
}
