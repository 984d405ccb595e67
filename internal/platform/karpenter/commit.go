package karpenter

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// steps is the protocol: those that prepare the pool, and those from the deletion on. docs/internals/architecture.md says why each is
// there. A static pool replaces a deleting NodeClaim at once, and picks a victim whenever its cache shows a surplus, so it is never shown one.
func (c *commit) steps() (prepare, commit []platform.Step) {
	switch {
	case c.going():
		return nil, nil
	case len(c.pending()) == 0 && !c.begun():
		return nil, []platform.Step{c.withdraw}
	case !c.Shrink || c.pool.Spec.Replicas == nil:
		return []platform.Step{c.awaitLock}, []platform.Step{c.deleteTargets}
	}
	prepare = []platform.Step{
		c.awaitLock,   // one commit at a time
		c.awaitSteady, // no NodeClaim coming, none being disrupted, and Karpenter's count agrees
		c.raiseFence,  // with the lock, in one write: a limit on nodes that leaves no room for a replacement
		c.awaitFence,  // Karpenter has seen it
	}
	return prepare, []platform.Step{
		c.deleteTargets, // note and delete those that are permitted: the point of no return
		c.awaitCounted,  // Karpenter no longer counts them
		c.lower,         // with a marker, and never below the NodeClaims that the pool has
		// Release then puts the limit back.
	}
}

// commit is one pass over the protocol, on objects read past every cache.
type commit struct {
	*fleet.Commit
	*livePool
	// targets are those NodeClaims of the order, or of its note, that still exist.
	targets []*NodeClaim
	// note is empty until the removal has the lock.
	note note
}

// Prepare implements fleet.Remover.
func (p *Platform) Prepare(ctx context.Context, order *fleet.Commit) (fleet.Progress, error) {
	c, err := p.readCommit(ctx, order)
	if err != nil {
		return fleet.Progress{}, err
	}
	prepare, _ := c.steps()
	wait, err := platform.Run(ctx, prepare...)
	progress := c.progress(wait)
	if !c.going() && err == nil && !wait.Waiting() {
		progress.Ready = crd.UIDs(c.pending())
	}
	return progress, err
}

// Commit implements fleet.Remover. It repeats the preparation, since the pool may have changed while the guards ran.
func (p *Platform) Commit(ctx context.Context, order *fleet.Commit) (fleet.Progress, error) {
	c, err := p.readCommit(ctx, order)
	if err != nil {
		return fleet.Progress{}, err
	}
	prepare, commit := c.steps()
	wait, err := platform.Run(ctx, slices.Concat(prepare, commit, []platform.Step{c.fenceLateWrites})...)
	return c.progress(wait), err
}

// Release implements fleet.Remover. The removal has recorded the decrement by now, so its marker can go.
func (p *Platform) Release(ctx context.Context, order *fleet.Commit) error {
	c, err := p.readCommit(ctx, order)
	if err != nil {
		return err
	}
	return c.release(ctx)
}

// readCommit asks last whether the order still stands. An operator that stalled
// would otherwise repeat a decrement whose marker another has since removed.
func (p *Platform) readCommit(ctx context.Context, order *fleet.Commit) (*commit, error) {
	pool, err := p.readPool(ctx, order.Pool)
	if err == nil && pool.pool != nil {
		err = pool.readClaims(ctx)
	}
	if err != nil {
		return nil, err
	}
	return newCommit(order, pool), order.Current(ctx)
}

func newCommit(order *fleet.Commit, pool *livePool) *commit {
	c := &commit{Commit: order, livePool: pool}
	if pool.pool != nil && noteOn(pool.pool).UID == order.Removal.UID {
		c.note = noteOn(pool.pool)
	}
	named := slices.Clone(c.note.Deleting)
	for _, ref := range order.Machines {
		named = append(named, ref.UID)
	}
	c.targets = crd.Filter(c.claims, func(claim *NodeClaim) bool { return slices.Contains(named, claim.UID) })
	return c
}

func (c *commit) progress(wait fleet.Wait) fleet.Progress {
	shortfall := "someone else lowered its size meanwhile, which took the place of nodeshed's decrement"
	if c.note.Stripped {
		shortfall = "someone changed its limit on nodes, which was nodeshed's fence, so the pool makes up the rest"
	}
	return fleet.Progress{Committed: c.committed(), Subtracted: c.note.Lowered, Shortfall: shortfall, PoolGoing: c.going(), Wait: wait}
}

// going reports whether the whole pool is on its way out, so that its size no longer matters.
func (c *commit) going() bool { return c.pool == nil || c.pool.DeletionTimestamp != nil }

// pending are the targets still to delete. Once the size is lowered, the rest wait for the next commit.
func (c *commit) pending() []*NodeClaim {
	return crd.Filter(c.targets, func(claim *NodeClaim) bool { return living(claim) && !c.Abandon && c.note.Lowered == 0 })
}

// committed are those that the note names, and that are going or gone. One that went before it was noted was taken by someone else.
func (c *commit) committed() []types.UID {
	spared := crd.UIDs(crd.Filter(c.targets, living))
	return crd.Filter(c.note.Deleting, func(uid types.UID) bool { return !slices.Contains(spared, uid) })
}

// begun reports whether the commit can no longer be dropped.
func (c *commit) begun() bool { return len(c.committed()) > 0 }
