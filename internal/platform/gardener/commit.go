package gardener

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// steps is the protocol: those that prepare the pool, and those from the deletion on. docs/internals/architecture.md says why
// each is there. MCM has no hooks, and picks a victim whenever its cache shows a surplus, so it is never shown one.
func (c *commit) steps() (prepare, commit []platform.Step) {
	switch {
	case c.going():
		return nil, nil
	case !c.Shrink:
		return nil, []platform.Step{c.deleteTargets}
	case len(c.pending()) == 0 && !c.begun():
		return nil, []platform.Step{c.withdraw}
	}
	prepare = []platform.Step{
		c.awaitLock,   // one commit at a time
		c.awaitSteady, // one active set, no machine terminating, and all counts agree
		c.pause,       // with the lock, in one write: no rollout starts
		c.awaitPause,  // MCM has seen it, and so is done with any rollout's writes to the set
		c.raiseFence,  // the set creates no replacement; the next pass checks all of the above again
	}
	return prepare, []platform.Step{
		c.deleteTargets, // mark and delete those that are permitted: the point of no return
		c.recordDeleted, // on the set, and only then may the machines vanish
		c.awaitGone,     // from the API server, and from the cache that picks victims
		c.lower,         // the deployment, with a marker, and never below the machines that it has
		c.awaitFollowed, // the set has the new size
		// Release then lifts the fence and the pause.
	}
}

// commit is one pass over the protocol, on objects read past every cache.
type commit struct {
	*fleet.Commit
	*livePool
	// targets are those machines of the order that still exist.
	targets []*Machine
	// set has the removal's fence, and is nil until that is raised.
	set   *MachineSet
	fence fence
	// shortfall says why lower has left some of the deletions out.
	shortfall string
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
		progress.Ready, progress.Versions = crd.UIDs(c.pending()), crd.Versions(c.pending())
	}
	return progress, err
}

// Commit implements fleet.Remover. It repeats the preparation, since the pool may have changed while the guards ran.
func (p *Platform) Commit(ctx context.Context, order *fleet.Commit) (fleet.Progress, error) {
	c, err := p.readCommit(ctx, order)
	if err != nil {
		return fleet.Progress{}, err
	}
	crd.Require(c.pending(), order.Versions)
	prepare, commit := c.steps()
	wait, err := platform.Run(ctx, slices.Concat(prepare, commit, []platform.Step{c.fenceLateWrites})...)
	return c.progress(wait), err
}

func (c *commit) progress(wait fleet.Wait) fleet.Progress {
	return fleet.Progress{Committed: c.committed(), Subtracted: c.subtracted(), Shortfall: c.shortfall, PoolGoing: c.going(), Wait: wait}
}

// readCommit asks last whether the order still stands. An operator that stalled
// would otherwise repeat a decrement whose marker another has since removed.
func (p *Platform) readCommit(ctx context.Context, order *fleet.Commit) (*commit, error) {
	pool, err := p.readPool(ctx, order.Cluster, order.Pool)
	if err == nil && pool.deployment != nil {
		err = pool.readMembers(ctx)
	}
	if err != nil {
		return nil, err
	}
	c := &commit{Commit: order, livePool: pool, shortfall: fenceStripped}
	for _, ref := range order.Machines {
		c.targets = append(c.targets, crd.Filter(c.machines, func(m *Machine) bool { return m.UID == ref.UID })...)
	}
	for _, set := range c.sets {
		if f := fenceOn(set); f.UID == order.Removal.UID {
			c.set, c.fence = set, f
		}
	}
	return c, order.Current(ctx)
}

// going reports whether the whole pool is on its way out, so that its size no longer matters.
func (c *commit) going() bool { return c.deployment == nil || c.deployment.DeletionTimestamp != nil }

func (c *commit) marked(m *Machine) bool {
	return fleet.ParseOwner(m.Annotations[commitAnnotation]).UID == c.Removal.UID
}

// ours reports whether a machine is past its point of no return. One that is
// deleting without our marker was taken by someone else, and is never counted.
func (c *commit) ours(m *Machine) bool { return m.DeletionTimestamp != nil && c.marked(m) }

// pending are the targets still to delete. Once some have gone on record, the rest wait for the next commit.
func (c *commit) pending() []*Machine {
	return crd.Filter(c.targets, func(m *Machine) bool { return m.DeletionTimestamp == nil && !c.Abandon && len(c.fence.Deleted) == 0 })
}

// begun reports whether the commit can no longer be dropped.
func (c *commit) begun() bool { return c.set != nil && len(c.committed()) > 0 }

func (c *commit) committed() (committed []types.UID) {
	for _, ref := range c.Machines {
		i := slices.IndexFunc(c.targets, func(m *Machine) bool { return m.UID == ref.UID })
		// Nothing holds a replaced machine, so it may be gone already.
		if i >= 0 && c.ours(c.targets[i]) || i < 0 && !c.Shrink || slices.Contains(c.fence.Deleted, ref.UID) {
			committed = append(committed, ref.UID)
		}
	}
	// An order that is pieced together from leftovers does not name the machines that are gone.
	return append(committed, crd.Filter(c.fence.Deleted, func(uid types.UID) bool { return !slices.Contains(committed, uid) })...)
}

func (c *commit) subtracted() int32 {
	if c.deployment == nil {
		return 0
	}
	return decrementsOf(c.deployment)[c.Removal.UID]
}
