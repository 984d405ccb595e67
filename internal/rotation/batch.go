package rotation

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/gate"
	"github.com/nodeshed/nodeshed/internal/plan"
)

// startBatch picks the next machines, and records the growth that they need.
func (d *decider) startBatch() Action {
	if d.stopping() != nil || len(d.status.Removals) > 0 || len(d.in(v1.RotationWaiting)) > 0 || !d.replacementsReady() {
		return nil
	}
	queued := d.in(v1.RotationQueued)
	if len(queued) == 0 || d.spec.Paused || d.status.Halt != nil || d.Workload == nil {
		return nil
	}
	record := d.record(queued[0].Pool)
	pool := d.poolOf(record)
	unreturned := slices.ContainsFunc(d.status.Pools, func(other v1.RotatedPool) bool { return other.Name != record.Name && other.Surplus() > 0 })
	switch {
	case unreturned:
		return nil
	case pool == nil:
		return d.wait(fleet.Wait{Cause: v1.CausePool, Object: record.Name, For: "pool " + record.Name + " is no longer the one that was planned",
			Remedies: v1.Remedies{d.byCancelling("")}})
	}
	size := pool.Desired - record.Surplus()
	batch, wait := d.nextBatch(record, pool, size)
	if wait.Waiting() {
		return d.wait(wait)
	}
	if action, fresh := d.refresh(); !fresh {
		return action
	}
	growth := record.Growth + max(int32(len(batch.NewFirst))-record.Surplus(), 0)
	if _, declined := d.Results[Grow{fleet.Growth{Pool: record.Object, Total: growth}}.Key()]; declined && growth > record.Growth {
		return d.wait(fleet.Wait{For: "waiting for pool " + pool.Name + " to have room below its maximum", Until: d.Now.Add(time.Second)})
	}

	d.status.Batches, d.status.BatchStartedAt = d.status.Batches+1, new(metav1.NewTime(d.Now))
	record.Size, record.Growth, record.Before = size, growth, nil
	for _, m := range d.Cluster.MachinesOf(pool.Name) {
		record.Before = append(record.Before, shortUID(m.UID))
	}
	for _, m := range batch.Machines() {
		pinned := d.pinned(m.UID)
		pinned.State, pinned.Batch, pinned.DeletedFirst = v1.RotationWaiting, d.status.Batches, slices.Contains(batch.DeletedFirst, m)
	}
	d.event(corev1.EventTypeNormal, "BatchStarted", fmt.Sprintf("batch %d: %s", d.status.Batches, names(d.in(v1.RotationWaiting))))
	return Continue{}
}

// nextBatch returns the machines of a pool that may start now, or what they wait for.
func (d *decider) nextBatch(record *v1.RotatedPool, pool *fleet.Pool, size int32) (batch plan.Batch, wait fleet.Wait) {
	pace, err := plan.PaceOf(d.spec, d.policyOf(pool), pool, size)
	if err != nil {
		return batch, fleet.Wait{Cause: v1.CausePool, Object: pool.Name, For: "spec." + err.Error(), Remedies: v1.Remedies{fleet.Manually("correct that field")}}
	}
	if wait := gate.Window(pace.Windows, d.Now); wait.Waiting() {
		return batch, wait
	}
	reservations, other := plan.Reservations(d.Removals, d.Cluster.Key), ""
	var queue []*fleet.Machine
	for _, m := range d.in(v1.RotationQueued) {
		if reservation, reserved := reservations[m.UID]; reserved {
			other = "removal " + reservation.Removal + ", which has one of its machines"
		} else if d.inMaintenance(m) {
			other = "the maintenance of " + fleet.DisplayName(m.MachineRef) + " to end"
		} else if m.Pool == pool.Name && d.living(m.UID) != nil {
			queue = append(queue, d.living(m.UID))
		}
	}
	switch unsteady := d.unsteady(pool); {
	case rollingOut(pool):
		return batch, d.rolloutWait(pool)
	case len(queue) == 0:
		return batch, fleet.Wait{For: "waiting for " + other}
	case unsteady != "":
		return batch, fleet.Wait{For: "waiting for " + unsteady}
	}

	queue = plan.Queue(queue, d.Workload)
	down := d.down(record)
	batch = pace.NextBatch(queue, int32(len(down)), d.Workload)
	if len(batch.Machines()) > 0 {
		return batch, d.guardsWait(pool, batch)
	}
	if pace.Surge+pace.Unavailable > 0 {
		return batch, gate.Unavailable(pool.Name, size-int32(len(down))-1+min(pace.Surge, 1), size, pace.Unavailable, down)
	}
	_, why := plan.Standstill(pool, pace, size)
	return batch, fleet.Wait{Cause: v1.CausePool, Object: pool.Name, For: why, Remedies: v1.Remedies{fleet.Manually("change the pool's bounds, or the rotation's spec"), d.byCancelling("")}}
}

// inMaintenance is false of a machine that was drained already when someone confirmed its rotation.
func (d *decider) inMaintenance(m *v1.RotatedMachine) bool {
	living := d.living(m.UID)
	return living != nil && living.Maintenance != nil && (len(d.spec.Targets) == 0 || d.Rotation.CreationTimestamp.Before(&living.Maintenance.Since))
}

// down names a pool's machines that are not usable, apart from the extra ones.
func (d *decider) down(record *v1.RotatedPool) (down []string) {
	for _, m := range d.Cluster.MachinesOf(record.Name) {
		extra := slices.ContainsFunc(record.Extra, func(ref v1.MachineRef) bool { return ref.UID == m.UID })
		if !m.Deleting && !extra && !plan.Usable(m, d.Workload) {
			down = append(down, fleet.DisplayName(m.MachineRef))
		}
	}
	return down
}

// guardsWait keeps a pool from growing beside a dead etcd member, while it is paused, or while its platform could overshoot at the cost of another machine.
func (d *decider) guardsWait(pool *fleet.Pool, batch plan.Batch) fleet.Wait {
	deadMember := slices.IndexFunc(d.Cluster.Machines, func(m *fleet.Machine) bool { return m.Has(v1.RoleEtcd) && !m.Deleting && !plan.Healthy(m, d.Workload) })
	if deadMember >= 0 && len(batch.NewFirst) > 0 && batch.NewFirst[0].Has(v1.RoleEtcd) {
		name := fleet.DisplayName(d.Cluster.Machines[deadMember].MachineRef)
		return fleet.Wait{Cause: v1.CauseControlPlane, Object: name, For: "no etcd member is added while " + name + " is not healthy, since that could cost the quorum",
			Remedies: v1.Remedies{fleet.Manually("fix it"), fleet.ByReplacing("", name), d.byCancelling("")}}
	}
	in := d.input()
	in.Spec, in.Targets = &v1.NodeRemovalSpec{Action: v1.ActionReplace, Allow: d.spec.Allow}, batch.Machines()
	for _, m := range d.in(v1.RotationQueued) {
		// The plan has shown that the machines which are down go too.
		if living := d.living(m.UID); living != nil && !living.Healthy && m.Pool == pool.Name && !slices.Contains(in.Targets, living) {
			in.Targets = append(in.Targets, living)
		}
	}
	in.Workload = nil
	for _, r := range plan.Refusals(in) {
		if r.Guard == v1.GuardBystander || r.Guard == v1.GuardPaused {
			return fleet.Wait{Cause: v1.CausePool, Object: pool.Name, For: r.Message, Remedies: v1.Remedies{fleet.Manually("fix that; it goes on by itself"), d.byCancelling("")}}
		}
	}
	return fleet.Wait{}
}

// removeBatch hands the batch's machines to removals, once every new machine is ready.
func (d *decider) removeBatch() Action {
	waiting := d.in(v1.RotationWaiting)
	if len(waiting) == 0 || d.Workload == nil {
		return nil
	}
	record := d.record(waiting[0].Pool)
	pool := d.poolOf(record)
	newFirst := filter(waiting, func(m *v1.RotatedMachine) bool { return !m.DeletedFirst })
	reservations := plan.Reservations(d.Removals, d.Cluster.Key)
	if pool == nil || len(newFirst) > int(record.Surplus()) || slices.ContainsFunc(waiting, func(m *v1.RotatedMachine) bool { return reservations[m.UID].Removal != "" || d.inMaintenance(m) }) {
		d.requeue()
		return Continue{}
	}
	// The window may have closed while the pool grew. The batch is then planned again in the next one, and a pause need not wait for that.
	pace, _ := plan.PaceOf(d.spec, d.policyOf(pool), pool, record.Size) // it has its windows in any case
	closed := gate.Window(pace.Windows, d.Now)
	if closed.Waiting() && d.spec.Paused {
		d.requeue()
		return Continue{}
	}
	for _, wait := range []fleet.Wait{d.extraWait(record, pool), closed} {
		if wait.Waiting() {
			return d.wait(wait)
		}
	}
	if action, fresh := d.refresh(); !fresh {
		return action
	}
	if harms := d.unforeseen(refsOf(waiting)); len(harms) > 0 {
		return d.haltBefore(harms, "removing "+names(waiting), record.Name, d.byCancelling(""))
	}

	for _, action := range []v1.Action{v1.ActionRemove, v1.ActionReplace} {
		machines := filter(waiting, func(m *v1.RotatedMachine) bool { return m.DeletedFirst == (action == v1.ActionReplace) })
		if len(machines) == 0 {
			continue
		}
		name := d.addRemoval(v1.BatchRemoval{Pool: record.Name, Action: action}, refsOf(machines))
		for _, m := range machines {
			m.State, m.Removal = v1.RotationRemoving, name
		}
	}
	return Continue{}
}
