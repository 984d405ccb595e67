package lifecycle

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// settlePatience is how long after its last machine has gone a removal waits for its pools to settle.
const settlePatience = 30 * time.Second

// judgePools compares the pools with what the removal should have left, and returns its warnings.
// It reports false while one has yet to lose a machine to someone's scale-down.
func (d *decider) judgePools() (warnings []string, judged bool) {
	deleted := d.in(v1.StateDeleted)
	if len(deleted) == 0 {
		return nil, true
	}
	lost := d.lostSiblings()
	last := slices.MaxFunc(deleted, func(a, b *target) int { return a.Since(v1.StateDeleted).Compare(b.Since(v1.StateDeleted)) })
	unsettled := d.unsettledPools()
	if len(unsettled) > 0 && !d.due(last.Since(v1.StateDeleted).Add(settlePatience)) {
		last.wait(fleet.Wait{For: "waiting for pool " + text.List(unsettled) + " to settle at its size"})
		return nil, false
	}
	warn := func(condition string, status metav1.ConditionStatus, reason, warning string) {
		d.setCondition(condition, status, reason, warning)
		d.event(corev1.EventTypeWarning, reason, warning)
		warnings = append(warnings, warning)
	}
	switch {
	case len(lost) > 0:
		warn(v1.ConditionExact, metav1.ConditionFalse, "SiblingsLost",
			text.List(lost)+" also went meanwhile, and no removal named it; check for a rollout, remediation or another scale-down")
	case len(unsettled) > 0:
		warn(v1.ConditionExact, metav1.ConditionUnknown, "PoolUnsettled",
			"pool "+text.List(unsettled)+" has more machines than its size, so it may yet lose one that no removal named")
	case d.spec.Action.Deletes():
		d.setCondition(v1.ConditionExact, metav1.ConditionTrue, "SiblingsKept", "every other machine of its pools is still there, or went by another removal")
	}
	if raised := d.raisedPools(); len(raised) > 0 {
		warn(v1.ConditionSizeKept, metav1.ConditionFalse, "SizeRaised",
			text.List(raised)+": someone has raised the size again, which brings a new machine; if nobody meant to, look for a tool that writes it back")
	} else if d.spec.Action.Shrinks() {
		d.setCondition(v1.ConditionSizeKept, metav1.ConditionTrue, "SizeKept", "nobody has raised the size of its pools again")
	}
	return warnings, true
}

// committedPools calls visit for each pool that the removal has deleted from, and that is still there.
func (d *decider) committedPools(visit func(v1.PoolStatus, *fleet.Pool)) {
	for _, status := range d.status.Pools {
		if d.clusterGoing() || !d.spec.Action.Deletes() {
			return
		}
		if pool := d.Cluster.Pool(status.Name); pool != nil && slices.ContainsFunc(d.in(v1.StateDeleted), func(t *target) bool { return t.Pool == pool.Name }) {
			visit(status, pool)
		}
	}
}

func (d *decider) unsettledPools() (names []string) {
	d.committedPools(func(_ v1.PoolStatus, pool *fleet.Pool) {
		living := slices.DeleteFunc(d.Cluster.MachinesOf(pool.Name), func(m *fleet.Machine) bool { return m.Deleting || m.CommittedBy.UID != "" })
		if len(living) > int(pool.Desired) && !pool.RollingOut {
			names = append(names, pool.Name)
		}
	})
	return names
}

// raisedPools misses a raise that another removal's decrement hides.
func (d *decider) raisedPools() (raised []string) {
	d.committedPools(func(status v1.PoolStatus, pool *fleet.Pool) {
		if left := status.SizeBefore - status.Subtracted; status.SizeBefore > 0 && status.Subtracted > 0 && pool.Desired > max(left, 0) {
			raised = append(raised, fmt.Sprintf("pool %s has a size of %d, not %d", pool.Name, pool.Desired, left))
		}
	})
	return raised
}

// lostSiblings returns the pools' other machines that have gone although no removal took them.
func (d *decider) lostSiblings() []string {
	if d.clusterGoing() {
		return nil
	}
	accounted := map[string]bool{}
	for _, m := range d.Cluster.Machines {
		accounted[siblingKey(m.UID)] = !m.Deleting || m.CommittedBy.UID != ""
	}
	for i := range d.Peers {
		for _, m := range d.Peers[i].Status.Machines {
			if d.Peers[i].Spec.Action.Deletes() && m.State != v1.StateActive {
				accounted[siblingKey(m.UID)] = true
			}
		}
	}
	var lost []string
	for _, pool := range d.status.Pools {
		for key, name := range pool.Siblings {
			if !accounted[key] {
				lost = append(lost, name)
			}
		}
	}
	slices.Sort(lost)
	return lost
}
