package removal

import (
	"context"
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
func (p *pass) judgePools(ctx context.Context) (warnings []string, judged bool, err error) {
	deleted := p.in(v1.StateDeleted)
	if len(deleted) == 0 {
		return nil, true, nil
	}
	var lost []string
	if !p.dissolving() {
		if lost, err = p.lostSiblings(ctx); err != nil {
			return nil, false, err
		}
	}
	last := slices.MaxFunc(deleted, func(a, b *target) int { return a.Since(v1.StateDeleted).Compare(b.Since(v1.StateDeleted)) })
	unsettled := p.unsettledPools()
	if len(unsettled) > 0 && !p.due(last.Since(v1.StateDeleted).Add(settlePatience)) {
		last.wait(fleet.Wait{For: "waiting for pool " + text.List(unsettled) + " to settle at its size"})
		return nil, false, nil
	}
	warn := func(condition string, status metav1.ConditionStatus, reason, warning string) {
		p.setCondition(condition, status, reason, warning)
		p.note(corev1.EventTypeWarning, reason, warning)
		warnings = append(warnings, warning)
	}
	switch {
	case len(lost) > 0:
		warn(v1.ConditionExact, metav1.ConditionFalse, "SiblingsLost",
			text.List(lost)+" also went meanwhile, and no removal named it; check for a rollout, remediation or another scale-down")
	case len(unsettled) > 0:
		warn(v1.ConditionExact, metav1.ConditionUnknown, "PoolUnsettled",
			"pool "+text.List(unsettled)+" has more machines than its size, so it may yet lose one that no removal named")
	case p.Spec.Action.Deletes():
		p.setCondition(v1.ConditionExact, metav1.ConditionTrue, "SiblingsKept", "every other machine of its pools is still there, or went by another removal")
	}
	if raised := p.raisedPools(); len(raised) > 0 {
		warn(v1.ConditionSizeKept, metav1.ConditionFalse, "SizeRaised",
			text.List(raised)+": someone has raised the size again, which brings a new machine; if nobody meant to, look for a tool that writes it back")
	} else if p.Spec.Action.Shrinks() {
		p.setCondition(v1.ConditionSizeKept, metav1.ConditionTrue, "SizeKept", "nobody has raised the size of its pools again")
	}
	return warnings, true, nil
}

// committedPools calls visit for each pool that the removal has deleted from, and that is still there.
func (p *pass) committedPools(visit func(v1.PoolStatus, *fleet.Pool)) {
	for _, status := range p.Status.Pools {
		if p.dissolving() || !p.Spec.Action.Deletes() {
			return
		}
		if pool := p.cluster.Pool(status.Name); pool != nil && slices.ContainsFunc(p.in(v1.StateDeleted), func(t *target) bool { return t.Pool == pool.Name }) {
			visit(status, pool)
		}
	}
}

func (p *pass) unsettledPools() (names []string) {
	p.committedPools(func(_ v1.PoolStatus, pool *fleet.Pool) {
		living := slices.DeleteFunc(p.cluster.MachinesOf(pool.Name), func(m *fleet.Machine) bool { return m.Deleting || m.CommittedBy.UID != "" })
		if len(living) > int(pool.Desired) && !pool.RollingOut {
			names = append(names, pool.Name)
		}
	})
	return names
}

// raisedPools misses a raise that another removal's decrement hides.
func (p *pass) raisedPools() (raised []string) {
	p.committedPools(func(status v1.PoolStatus, pool *fleet.Pool) {
		if left := status.SizeBefore - status.Subtracted; status.SizeBefore > 0 && status.Subtracted > 0 && pool.Desired > max(left, 0) {
			raised = append(raised, fmt.Sprintf("pool %s has a size of %d, not %d", pool.Name, pool.Desired, left))
		}
	})
	return raised
}

// lostSiblings returns the pools' other machines that have gone although no removal took them.
func (p *pass) lostSiblings(ctx context.Context) ([]string, error) {
	if err := p.confirm(ctx); err != nil || p.cluster == nil {
		return nil, err
	}
	peers, err := p.peers(ctx, false)
	if err != nil {
		return nil, err
	}
	accounted := map[string]bool{}
	for _, m := range p.cluster.Machines {
		accounted[siblingKey(m.UID)] = !m.Deleting || m.CommittedBy.UID != ""
	}
	for i := range peers {
		for _, m := range peers[i].Status.Machines {
			if peers[i].Spec.Action.Deletes() && m.State != v1.StateActive {
				accounted[siblingKey(m.UID)] = true
			}
		}
	}
	var lost []string
	for _, pool := range p.Status.Pools {
		for key, name := range pool.Siblings {
			if !accounted[key] {
				lost = append(lost, name)
			}
		}
	}
	slices.Sort(lost)
	return lost, nil
}
