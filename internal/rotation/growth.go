package rotation

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
)

// grow has the platform write the growth that the status has recorded.
func (d *decider) grow() Action {
	for i := range d.status.Pools {
		record := &d.status.Pools[i]
		pool := d.poolOf(record)
		switch {
		case pool == nil && (record.Surplus() != 0 || record.Growth != record.Grown):
			if action, fresh := d.refresh(); !fresh {
				return action
			}
			record.Growth, record.Subtracted, record.Extra = record.Grown, record.Grown, nil
			return Continue{}
		case record.Growth == record.Grown:
			continue
		}
		order := Grow{d.order(record)}
		_, order.Max = policy.Bounds(d.policyOf(pool), pool)
		order.Abandon = d.stopping() != nil && record.Growth > record.Grown
		if action, done := d.once(order); !done {
			return action
		}
		grown := d.Results[order.Key()].Grown
		if grown != record.Grown {
			d.event(corev1.EventTypeNormal, "Resized", fmt.Sprintf("changed the size of pool %s by %+d", record.Name, grown-record.Grown))
		}
		record.Growth, record.Grown = grown, grown
		return Continue{}
	}
	return nil
}

func (d *decider) order(record *v1.RotatedPool) fleet.Growth {
	return fleet.Growth{Rotation: fleet.Owner{Name: d.Rotation.Name, UID: d.Rotation.UID}, Cluster: d.Cluster.Key, Pool: record.Object, Total: record.Growth}
}

// shortUID is enough of a UID to tell a pool's machines apart, and keeps the status small.
func shortUID(uid types.UID) string { return string(uid[:min(len(uid), 13)]) }

// trackExtra finds the machines that a growth has brought. A pool grows only while it has as many machines as
// its size, so the first to appear are the rotation's. Where one of them goes, the next takes its place.
func (d *decider) trackExtra() Action {
	for i := range d.status.Pools {
		record := &d.status.Pools[i]
		pool := d.poolOf(record)
		if pool == nil || (record.Surplus() == 0 && len(record.Extra) == 0) {
			continue
		}
		extra := d.extraOf(record)
		missing := d.takenByOthers(record, pool, extra)
		size := d.ownSize(record, pool, missing)
		if slices.Equal(extra, record.Extra) && missing == 0 && size == record.Size {
			continue
		}
		if action, fresh := d.refresh(); !fresh {
			return action
		}
		// Any that are left over are the pool's own from here on.
		left := min(len(extra), int(record.Surplus()-missing))
		if missing > 0 {
			if action, done := d.unmark(d.keeps(extra[left:])); !done {
				return action
			}
			extra = extra[:left]
		}
		record.Size, record.Extra, record.Subtracted = size, extra, record.Subtracted+missing
		if missing == 0 || d.stopping() != nil {
			return Continue{}
		}
		// Growing again could go on for ever, and each lowering may cost a machine.
		return d.halt(fleet.Wait{Cause: v1.CausePool, Object: pool.Name,
			For:      fmt.Sprintf("someone has lowered pool %s to %d, which took back %s that the rotation had added", pool.Name, pool.Desired, text.Count(missing, "machine")),
			Remedies: v1.Remedies{d.byResuming("see that no tool writes its size back, then "), d.byCancelling("")}})
	}
	return nil
}

// takenByOthers returns how much of the growth someone else's scale-down has undone. One that takes
// an old machine does not count, since the pool is meant to shrink, unless that would end below its minimum.
func (d *decider) takenByOthers(record *v1.RotatedPool, pool *fleet.Pool, extra []v1.MachineRef) (taken int32) {
	if len(d.status.Removals) > 0 {
		return 0 // they lower the size before they are recorded
	}
	if d.unsteady(pool) == "" {
		taken = record.Surplus() - int32(len(extra))
	}
	// Where one has gone and the size with it, no other new machine may take its place.
	vanished := filter(record.Extra, func(m v1.MachineRef) bool { return d.living(m.UID) == nil })
	// A pending removal of another machine does not explain it: Gardener's controller may have deleted it as a surplus.
	theirs := filter(d.Removals, func(r v1.NodeRemoval) bool { return takesAny(&r, vanished) })
	taken = max(taken, min(int32(len(vanished)), record.Size+record.Surplus()-plan.Settled(theirs, d.Cluster.Key, pool)))
	if lowest, _ := policy.Bounds(d.policyOf(pool), pool); lowest != nil {
		taken = max(taken, min(*lowest, record.Size)+record.Surplus()-pool.Desired)
	}
	return max(min(taken, record.Surplus()), 0)
}

// ownSize follows others' changes of size that have spared the extra machines. If one of those goes later,
// only what has happened since then tells whether a scale-down took it.
func (d *decider) ownSize(record *v1.RotatedPool, pool *fleet.Pool, missing int32) int32 {
	if missing > 0 || len(d.status.Removals) > 0 || d.unsteady(pool) != "" {
		return record.Size
	}
	return pool.Desired - record.Surplus()
}

func takesAny(r *v1.NodeRemoval, machines []v1.MachineRef) bool {
	for i := range r.Status.Machines {
		if slices.ContainsFunc(machines, func(m v1.MachineRef) bool { return m.UID == r.Status.Machines[i].UID }) {
			return true
		}
	}
	return false
}

func (d *decider) extraOf(record *v1.RotatedPool) (extra []v1.MachineRef) {
	var candidates []*fleet.Machine
	for _, ref := range record.Extra {
		// One that is being taken back stays on the list until that is recorded, or another would be picked in its place.
		if d.takingBack(ref.UID) {
			extra = append(extra, ref)
		} else if m := d.living(ref.UID); m != nil {
			extra = append(extra, m.MachineRef)
		}
	}
	for _, m := range d.Cluster.MachinesOf(record.Name) {
		known := slices.Contains(record.Before, shortUID(m.UID)) || slices.ContainsFunc(record.Extra, func(ref v1.MachineRef) bool { return ref.UID == m.UID })
		if !known && !m.Deleting {
			candidates = append(candidates, m)
		}
	}
	slices.SortStableFunc(candidates, func(a, b *fleet.Machine) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	for _, m := range candidates[:min(len(candidates), max(int(record.Surplus())-len(extra), 0))] {
		extra = append(extra, m.MachineRef)
	}
	return extra
}

func (d *decider) takingBack(uid types.UID) bool {
	return slices.ContainsFunc(d.status.Removals, func(r v1.BatchRemoval) bool {
		return r.TakesBack && !r.Recorded && slices.ContainsFunc(r.Targets, func(t v1.Target) bool { return t.UID == uid })
	})
}

// unsteady says what keeps a pool from having exactly the machines of its size. It is empty if nothing does.
func (d *decider) unsteady(pool *fleet.Pool) string {
	switch {
	case rollingOut(pool):
		return "the rollout of pool " + pool.Name + " to end"
	case pool.LockedBy.UID != "" || plan.Settled(d.Removals, d.Cluster.Key, pool) != pool.Desired:
		return "another removal to finish with pool " + pool.Name
	case pool.Resizing || len(d.livingIn(pool)) != int(pool.Desired):
		return fmt.Sprintf("pool %s to have the %s of its size", pool.Name, text.Count(pool.Desired, "machine"))
	}
	return ""
}

func (d *decider) livingIn(pool *fleet.Pool) []*fleet.Machine {
	return filter(d.Cluster.MachinesOf(pool.Name), func(m *fleet.Machine) bool { return !m.Deleting })
}

func rollingOut(pool *fleet.Pool) bool { return pool.RollingOut && !pool.RolloutWaits }

// takeBack removes the machines that the rotation has added to a pool in which no old one is left to go.
func (d *decider) takeBack() Action {
	if len(d.status.Removals) > 0 || d.status.Halt != nil {
		return nil
	}
	for i := range d.status.Pools {
		record := &d.status.Pools[i]
		pending := slices.ContainsFunc(d.in(v1.RotationQueued, v1.RotationWaiting), func(m *v1.RotatedMachine) bool { return m.Pool == record.Name })
		if pool := d.poolOf(record); pool != nil && record.Surplus() > 0 && (d.stopping() != nil || !pending) {
			return d.takeBackFrom(record, pool)
		}
	}
	return nil
}

func (d *decider) takeBackFrom(record *v1.RotatedPool, pool *fleet.Pool) Action {
	reservations := plan.Reservations(d.Removals, d.Cluster.Key)
	reserved := slices.IndexFunc(record.Extra, func(m v1.MachineRef) bool { return reservations[m.UID].Removal != "" })
	unmade := min(record.Surplus()-int32(len(record.Extra)), pool.Desired-int32(len(d.Cluster.MachinesOf(pool.Name))))
	switch {
	case rollingOut(pool):
		return d.wait(d.rolloutWait(pool))
	case reserved >= 0:
		return d.wait(fleet.Wait{For: "waiting for removal " + reservations[record.Extra[reserved].UID].Removal + ", which has a machine that is to be taken back"})
	// Lowering the size for a machine that is about to be made would cost another one.
	case len(record.Extra) < int(record.Surplus()) && (unmade <= 0 || !d.due(d.status.BatchStartedAt.Add(fleet.ControllerPatience))):
		return d.wait(fleet.Wait{For: "waiting for pool " + pool.Name + " to create the machines that it grew by, so that exactly those are taken back"})
	// Gardener's controller can make too many, and may delete the very one that is to be taken back.
	case len(d.livingIn(pool)) > int(pool.Desired) && !d.due(d.status.BatchStartedAt.Add(fleet.ControllerPatience)):
		return d.wait(fleet.Wait{For: "waiting for pool " + pool.Name + " to delete the machines that it has above its size"})
	case d.Workload == nil:
		return nil
	}
	if action, fresh := d.refresh(); !fresh {
		return action
	}
	if unmade > 0 {
		if _, tried := d.Results[Grow{fleet.Growth{Pool: record.Object, Total: record.Growth - unmade}}.Key()]; tried {
			return d.wait(fleet.Wait{For: "waiting for pool " + pool.Name + " to settle"})
		}
		record.Growth -= unmade
		return Continue{}
	}
	switch harms := d.unforeseen(record.Extra); {
	case len(harms) > 0 && d.Rotation.DeletionTimestamp != nil:
		if action, done := d.unmark(d.keeps(record.Extra)); !done {
			return action
		}
		record.Subtracted, record.Extra = record.Grown, nil
		d.setCondition(v1.ConditionSizeKept, false, "NotTakenBack", "pool "+record.Name+" keeps its extra machines, since their pods could not move unharmed")
		return Continue{}
	case len(harms) > 0:
		return d.haltBefore(harms, "taking the extra machines back", record.Name, d.byKeepingExtra())
	}
	d.addRemoval(v1.BatchRemoval{Pool: record.Name, Action: v1.ActionRemove, TakesBack: true}, record.Extra)
	return Continue{}
}

func (d *decider) rolloutWait(pool *fleet.Pool) fleet.Wait {
	return fleet.Wait{Cause: v1.CausePool, Object: pool.Name, For: "pool " + pool.Name + " is rolling out, which replaces its machines too",
		Remedies: v1.Remedies{fleet.ByWaiting("wait for the rollout, or roll it back; the rotation goes on with the machines that are left")}}
}

func (d *decider) byKeepingExtra() v1.Remedy {
	return fleet.Manually(fmt.Sprintf("to keep the extra machines, kubectl delete noderotation %s -n %s", d.Rotation.Name, d.Rotation.Namespace))
}
