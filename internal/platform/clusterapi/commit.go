package clusterapi

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// steps is the protocol: those that prepare the pool, and those from the deletion on. docs/internals/architecture.md
// says why each is there. A deleting Machine still counts toward its set and is the set's first choice to delete,
// so while our hook holds it, the set does nothing at either size.
func (c *commit) steps() (prepare, commit []platform.Step) {
	switch {
	case c.going():
		return nil, nil
	case !c.Shrink:
		return []platform.Step{c.awaitFinalizers}, []platform.Step{c.deleteTargets}
	case c.Pool.Kind == kindControlPlane:
		return c.controlPlaneSteps()
	case len(c.pending()) == 0 && len(c.held()) == 0 && c.subtracted() == 0:
		return nil, []platform.Step{c.withdraw}
	case c.keepsOut():
		return nil, nil
	}
	prepare = []platform.Step{
		c.awaitSteady,     // no earlier change of size is still on its way; the pool is given back meanwhile
		c.takeLock,        // one commit at a time; a deployment is paused in the same write
		c.awaitPause,      // its controller has stopped, so no rollout moves the sets
		c.awaitFinalizers, // without Cluster API's finalizer a machine vanishes at once, whatever its hooks
	}
	return prepare, []platform.Step{
		c.deleteTargets, // hook and delete those that are permitted: the point of no return
		c.awaitDeleting, // the cache that picks victims sees the targets deleting
		c.lowerSets,     // each target's own set, with a marker
		c.awaitSets,     // their controller has seen the new sizes
		c.lowerOwner,    // the deployment, topology or layer, with a marker
		c.awaitFollowed, // the deployment has the owner's new size
		// Release then lifts the pause, removes the hooks and removes the markers.
	}
}

// commit is one pass over the protocol, on objects read past every cache.
type commit struct {
	*fleet.Commit
	*livePool
	sets []*MachineSet
	// machines are all of the pool's, and targets those of the order that still exist, in its order.
	machines, targets []*Machine
	// next is the control plane's machine that waits to be permitted.
	next types.UID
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
	progress.Unprepared = len(prepare) == 0 && c.keepsOut()
	if (len(prepare) > 0 || progress.Unprepared) && err == nil && !wait.Waiting() {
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
	progress := fleet.Progress{Next: c.next, Committed: c.committed(), Subtracted: c.subtracted(), PoolGoing: c.going(), Wait: wait,
		Shortfall: "someone took nodeshed's hook off, so the pool makes up the rest"}
	if c.owner != nil {
		progress.Absorbed = c.owner.marker(c.Commit).Absorbed
	}
	return progress
}

// readCommit asks last whether the order still stands. An operator that stalled
// would otherwise repeat a decrement whose marker another has since removed.
func (p *Platform) readCommit(ctx context.Context, order *fleet.Commit) (*commit, error) {
	pool, err := p.readPool(ctx, order.Cluster, order.Pool)
	if err != nil {
		return nil, err
	}
	c := &commit{Commit: order, livePool: pool}
	if pool.own != nil {
		if c.sets, c.machines, err = pool.members(ctx); err != nil {
			return nil, err
		}
	}
	for _, ref := range order.Machines {
		if i := slices.IndexFunc(c.machines, func(m *Machine) bool { return m.UID == ref.UID }); i >= 0 {
			c.targets = append(c.targets, c.machines[i])
		}
	}
	return c, order.Current(ctx)
}

// keepsOut reports whether the pool is in a paused cluster, and nothing of this commit's is on it yet.
// clusterctl move pauses a cluster and then copies it, so a pause of ours would stay on the copy for good.
func (c *commit) keepsOut() bool {
	return !c.going() && c.cluster.Spec.Paused && c.object().Annotations[lockAnnotation] != c.Removal.String() &&
		!c.begun() && !slices.ContainsFunc(c.targets, c.marked)
}

func (c *commit) marked(m *Machine) bool {
	return m.Annotations[commitAnnotation] == c.Removal.String()
}

// ours reports whether a machine is past its point of no return. One that is
// deleting without our marker was taken by someone else, and is never counted.
func (c *commit) ours(m *Machine) bool { return m.DeletionTimestamp != nil && c.marked(m) }

// pending are the targets still to delete.
func (c *commit) pending() []*Machine {
	return crd.Filter(c.targets, func(m *Machine) bool { return m.DeletionTimestamp == nil && !c.Abandon })
}

// held are the targets that it is safe to subtract. Without the hook or the finalizer, one could vanish first, and the
// lower size would then cost another machine. In a control plane, the finalizer only keeps two deletions apart.
func (c *commit) held() []*Machine {
	return crd.Filter(c.targets, func(m *Machine) bool {
		byFinalizer := c.Pool.Kind != kindControlPlane && slices.Contains(m.Finalizers, holdFinalizer)
		return c.ours(m) && (m.Annotations[holdHook] != "" || byFinalizer)
	})
}

func (c *commit) committed() []types.UID {
	committed := crd.UIDs(crd.Filter(c.targets, c.ours))
	// Nothing holds a replaced machine, so it may be gone already.
	mayBeGone := !c.Shrink
	if c.Pool.Kind == kindControlPlane && c.Shrink && c.own != nil && c.started() {
		committed = crd.UIDs(crd.Filter(c.targets, c.marked))
		// deleteInOrder lets the first machine go, whether or not its deletion has reached the removal's status.
		mayBeGone = int(c.subtracted()) == len(c.Machines)
	}
	if mayBeGone {
		for _, ref := range c.Machines {
			if !slices.Contains(crd.UIDs(c.targets), ref.UID) {
				committed = append(committed, ref.UID)
			}
		}
	}
	return committed
}

func (c *commit) subtracted() (total int32) {
	if c.own != nil && c.Pool.Kind == kindControlPlane {
		return c.owner.lowered(c.Commit)
	}
	for _, set := range c.sets {
		total += c.sizeOf(set).lowered(c.Commit)
	}
	return total
}

func (c *commit) sizeOf(set *MachineSet) *Size {
	if c.Pool.Kind == kindSet {
		return c.own
	}
	return c.sizeOfSet(set)
}

func (l *livePool) sizeOfSet(set *MachineSet) *Size {
	return &Size{Client: l.core, Object: set, Kind: kindSet, Value: set.Spec.Replicas, Parent: "spec", Field: "replicas"}
}

// floor is where the owner's decrement stops. It is never above the machines that stay, so it brings no replacement.
func (c *commit) floor() int32 {
	staying := crd.Filter(c.machines, func(m *Machine) bool { return m.DeletionTimestamp == nil && !c.marked(m) })
	return min(c.Floor, int32(len(staying)))
}

// waitFor is a routine wait on Cluster API, which becomes a blocker if the cluster is paused.
func (c *commit) waitFor(what string) fleet.Wait {
	if c.cluster.Spec.Paused {
		return fleet.Wait{Cause: v1.CausePool, Object: c.cluster.Name, For: "Cluster " + c.cluster.Name + " is paused", Remedies: v1.Remedies{fleet.ByWaiting("wait for that pause to end")}}
	}
	return fleet.Wait{For: "waiting for " + what, Patience: fleet.ControllerPatience, Remedies: v1.Remedies{fleet.Manually("see that the platform's controllers run, and look at their logs")}}
}
