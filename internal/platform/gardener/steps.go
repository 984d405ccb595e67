package gardener

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
	"github.com/nodeshed/nodeshed/internal/text"
)

var proceed = fleet.Wait{}

const fenceStripped = "someone took nodeshed's fence off, so the pool makes up the rest"

const lookAtMCM = "see that the machine-controller-manager runs, and look at its log"

// awaitMCM is a wait that MCM ends as soon as it notices.
func awaitMCM(what string) fleet.Wait {
	return fleet.Wait{For: what, Patience: fleet.ControllerPatience, Remedies: v1.Remedies{fleet.Manually(lookAtMCM)}}
}

func (c *commit) awaitLock(context.Context) (fleet.Wait, error) {
	switch holder := c.lockHolder(); {
	case holder.UID == "" || holder.UID == c.Removal.UID:
		return proceed, nil
	case holder.Name == "":
		return fleet.Wait{For: "waiting for another removal to finish with the pool"}, nil
	default:
		return fleet.Wait{For: "waiting for removal " + holder.Name + " to finish with the pool"}, nil
	}
}

// awaitSteady gives the pool back while it waits: what it waits for could not end behind the fence.
func (c *commit) awaitSteady(ctx context.Context) (fleet.Wait, error) {
	wait := c.unsteady()
	if c.begun() || !wait.Waiting() {
		return proceed, nil
	}
	return wait, c.giveBack(ctx)
}

// giveBack takes the marks off first, so that no delete of ours can land once the fence is down.
func (c *commit) giveBack(ctx context.Context) error {
	if err := crd.Each(ctx, crd.Filter(c.targets, c.marked), c.letGo); err != nil {
		return err
	}
	return c.release(ctx)
}

func (c *commit) unsteady() fleet.Wait {
	if c.rollingOut() {
		return c.blocked("is rolling out, and at a lower size MCM would pick the machine that goes", fleet.ByWaiting("wait for the rollout, or roll it back"))
	}
	if wait := c.awaitTriggered(); wait.Waiting() {
		return wait
	}
	if i := slices.IndexFunc(c.machines, func(m *Machine) bool { return m.DeletionTimestamp != nil }); i >= 0 {
		return c.blocked("is still losing "+c.machines[i].Name+": "+deletionWait(c.machines[i]).For, fleet.ByWaiting("wait for that; `nodeshed doctor` tells if it is stuck"))
	}
	if active := c.active(); c.resizing() || len(active) != 1 || active[0].Status.Replicas != active[0].Spec.Replicas {
		return awaitMCM(fmt.Sprintf("waiting for MCM to bring the pool to its size of %d", c.deployment.Spec.Replicas))
	}
	return proceed
}

func (c *commit) awaitTriggered() fleet.Wait {
	if names := c.triggered(); len(names) > 0 {
		return c.blocked("has a deletion pending from Gardener's autoscaler ("+text.List(names)+")", fleet.ByWaiting("wait for MCM to carry it out"))
	}
	return proceed
}

func (c *commit) blocked(why string, remedy v1.Remedy) fleet.Wait {
	return fleet.Wait{Cause: v1.CausePool, Object: c.Pool.Name, For: "pool " + c.Pool.Name + " " + why, Remedies: v1.Remedies{remedy}}
}

// pause leaves a pause that is not ours as it is, for the guards to refuse. It puts back one that Gardener's reconcile has dropped.
func (c *commit) pause(ctx context.Context) (fleet.Wait, error) {
	d := c.deployment
	ops := crd.Label(d, func(l map[string]string) {
		l[lockLabel] = string(c.Removal.UID)
		if !d.Spec.Paused {
			l[pausedLabel] = "true"
		}
	})
	if !d.Spec.Paused {
		ops = append(ops, crd.Set("/spec/paused", true))
	}
	return proceed, crd.Patch(ctx, c.api, d, ops...)
}

func (c *commit) awaitPause(context.Context) (fleet.Wait, error) {
	if !c.begun() && c.deployment.Status.ObservedGeneration < c.deployment.Generation {
		return awaitMCM("waiting for the pool to pause"), nil
	}
	return proceed, nil
}

func (c *commit) raiseFence(ctx context.Context) (fleet.Wait, error) {
	up := c.set != nil && metav1.HasLabel(c.set.ObjectMeta, fenceLabel)
	if c.begun() {
		c.fence.Stripped = c.fence.Stripped || !up
		return proceed, c.fence.raise(ctx, c.api, c.set)
	}
	sole := c.active()[0]
	if c.set != nil && c.set != sole {
		return fleet.Wait{For: "the pool has moved to another MachineSet"}, c.giveBack(ctx)
	}
	c.set, c.fence.Removal, c.fence.UID, c.fence.Size = sole, c.Removal.Name, c.Removal.UID, sole.Spec.Replicas
	if err := c.fence.raise(ctx, c.api, c.set); err != nil || up {
		return proceed, err
	}
	return fleet.Wait{For: "checking the pool again, behind the fence"}, nil
}

func (c *commit) deleteTargets(ctx context.Context) (fleet.Wait, error) {
	pending := c.pending()
	if len(pending) == 0 || !c.Permits(crd.UIDs(pending)...) {
		return c.withdraw(ctx)
	}
	return proceed, crd.Each(ctx, pending, func(ctx context.Context, m *Machine) error {
		if err := c.mark(ctx, m); err != nil {
			return err
		}
		// It carries the resourceVersion of the mark, so if it lands late it cannot delete a machine that withdraw has let go.
		if err := crd.Delete(ctx, c.api, m); err != nil {
			return err
		}
		m.DeletionTimestamp = new(metav1.Now())
		return nil
	})
}

// mark names the removal on a machine. The finalizer keeps that readable, however long a crash lasts.
func (c *commit) mark(ctx context.Context, m *Machine) error {
	return crd.Patch(ctx, c.api, m, append(markOps(m, c.Removal.String(), slices.Contains(c.Undrained, m.UID)), crd.Finalize(m, holdFinalizer, c.Shrink)...)...)
}

// markOps names the removal on a machine, or with no name takes that back. force has MCM delete its pods past their budgets.
func markOps(m *Machine, removal string, force bool) []crd.Op {
	// A label that says false is in the way only of force, and means the same as none.
	theirs := m.Annotations[forcedAnnotation] == "" && (forces(m.Labels) || !force)
	put := func(into map[string]string, key, value string, wanted bool) {
		delete(into, key)
		if wanted {
			into[key] = value
		}
	}
	return append(
		crd.Annotate(m, func(a map[string]string) {
			put(a, commitAnnotation, removal, removal != "")
			put(a, forcedAnnotation, "true", force && !theirs)
		}),
		crd.Label(m, func(l map[string]string) {
			if !theirs {
				put(l, forceLabel, "True", force)
			}
		})...)
}

// withdraw takes our marks off the targets that were not deleted.
func (c *commit) withdraw(ctx context.Context) (fleet.Wait, error) {
	return proceed, crd.Each(ctx, crd.Filter(c.targets, func(m *Machine) bool { return c.marked(m) && !c.ours(m) }), c.letGo)
}

// fenceLateWrites ends every commit. An operator that stalled may have a mark on its way
// to a target that stays, and would go on to delete it; or a pause or a fence to the pool.
func (c *commit) fenceLateWrites(ctx context.Context) (fleet.Wait, error) {
	if err := crd.Each(ctx, c.targets, func(ctx context.Context, m *Machine) error {
		return crd.BumpResourceVersion(ctx, c.api, m, m.DeletionTimestamp == nil)
	}); err != nil || c.going() {
		return proceed, err
	}
	for _, set := range c.sets {
		if err := crd.BumpResourceVersion(ctx, c.api, set, c.set == nil && set.Spec.Replicas > 0 && c.lockHolder().UID == c.Removal.UID); err != nil {
			return proceed, err
		}
	}
	return proceed, crd.BumpResourceVersion(ctx, c.api, c.deployment, c.Shrink && c.lockHolder().UID == "")
}

func (c *commit) recordDeleted(ctx context.Context) (fleet.Wait, error) {
	c.fence.Deleted = c.committed()
	if err := c.fence.raise(ctx, c.api, c.set); err != nil {
		return proceed, err
	}
	return proceed, crd.Each(ctx, crd.Filter(c.targets, c.ours), c.letGo)
}

// due is the further decrement that leaves no surplus. If it is less than the number deleted, shortfall says why.
func (c *commit) due() int32 {
	deleted, living := int32(len(c.fence.Deleted)), int32(len(c.living()))
	switch {
	case slices.ContainsFunc(c.active(), func(set *MachineSet) bool { return set != c.set }):
		c.shortfall = "someone lifted nodeshed's pause and a rollout began, so the pool makes up the rest"
		return 0
	case c.fence.Stripped:
		c.shortfall = fenceStripped
	case c.fenceIgnored():
		c.shortfall = fenceIgnored(c.Cluster.Namespace, c.Pool.Name)
	default:
		c.shortfall = "someone else lowered its size meanwhile, which took the place of nodeshed's decrement"
	}
	return max(min(deleted-c.subtracted(), c.deployment.Spec.Replicas-living), 0)
}

func (c *commit) fenceIgnored() bool {
	behind := crd.Filter(c.living(), func(m *Machine) bool { return crd.ControllerOf(m) == c.set.UID })
	return !c.fence.Stripped && len(behind) > int(c.fence.Size)-len(c.fence.Deleted)
}

// owing reports whether some of the deletions have yet to come off the size.
func (c *commit) owing() bool { return c.begun() && int(c.subtracted()) < len(c.fence.Deleted) }

func (c *commit) awaitGone(context.Context) (fleet.Wait, error) {
	if !c.owing() {
		return proceed, nil
	}
	if going := crd.Filter(c.targets, c.ours); len(going) > 0 {
		return fleet.Wait{For: "the pool can neither grow nor heal meanwhile; " + deletionWait(going[0]).For, Remedies: v1.Remedies{fleet.Manually(lookAtMCM)}}, nil
	}
	if due := c.due(); due > 0 && c.set.Status.Replicas > c.deployment.Spec.Replicas-due {
		return awaitMCM("waiting for MCM to see that the machine is gone"), nil
	}
	return proceed, nil
}

// lower is relative to the size just read, so a scale-up by someone else survives.
func (c *commit) lower(ctx context.Context) (fleet.Wait, error) {
	if !c.owing() {
		return proceed, nil
	}
	d, due := c.deployment, c.due()
	ops := crd.Label(d, func(l map[string]string) {
		if due > 0 {
			l[loweredLabel] = strconv.Itoa(int(c.subtracted() + due))
		}
		if c.fenceIgnored() && !c.rollingOut() {
			l[ignoredLabel] = "true"
		}
	})
	if due > 0 {
		ops = append(ops, crd.Set("/spec/replicas", d.Spec.Replicas-due))
	}
	if err := crd.Patch(ctx, c.api, d, ops...); err != nil || !c.owing() {
		return proceed, err
	}
	// The size may be lower already for machines that still live. MCM deletes those only
	// once a fenced set misses none, so the rest of the decrement has to come after them.
	return c.awaitTriggered(), nil
}

// awaitFollowed keeps the fence up until the set no longer misses a machine, whoever lowered the size.
// Otherwise it would create one, and then pick a victim.
func (c *commit) awaitFollowed(context.Context) (fleet.Wait, error) {
	if c.begun() && c.set.Spec.Replicas > c.deployment.Spec.Replicas {
		return awaitMCM(fmt.Sprintf("waiting for the size %d to reach MachineSet %s", c.deployment.Spec.Replicas, c.set.Name)), nil
	}
	return proceed, nil
}
