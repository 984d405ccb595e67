package removal

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// The reasons for which a removal stops or ends.
const (
	reasonDone         = "Done"
	reasonDryRun       = "DryRun"
	reasonRefused      = "Refused"
	reasonCancelled    = "Cancelled"
	reasonDrainTimeout = "DrainTimeout"
	reasonTaken        = "MachineTaken"
	reasonNotCounted   = "SizeNotLowered"
	reasonPoolChanged  = "PoolChanged"
	reasonMoved        = "ClusterMoved"
)

// observe notices what others have done since the last pass.
func (p *pass) observe(ctx context.Context) error {
	if p.world != nil {
		p.narrow()
	}
	for _, t := range p.where(func(t *target) bool { return t.State.InFlight() }) {
		if p.unreachable != nil && !p.dissolving() {
			t.wait(p.unreachableWait())
		}
	}
	if err := p.observeMove(ctx); err != nil || p.stoppedByMove() {
		return err
	}
	if p.Spec.Action == v1.ActionAdopt {
		return p.observeAdopted(ctx)
	}
	if p.Spec.Cancel || p.DeletionTimestamp != nil {
		return p.stop(ctx, reasonCancelled, "cancelled")
	}
	if len(p.where(p.taken)) == 0 && len(p.where(p.moved)) == 0 || p.stopping() != nil {
		return nil
	}
	if err := p.confirm(ctx); err != nil {
		return err
	}
	if err := p.observeMove(ctx); err != nil {
		return err
	}
	if taken := p.where(p.taken); len(taken) > 0 {
		return p.stop(ctx, reasonTaken, fmt.Sprintf("someone else deleted %s before nodeshed committed, so no size was lowered for it", labels(taken)))
	}
	if moved := p.where(p.moved); len(moved) > 0 {
		return p.stop(ctx, reasonPoolChanged, fmt.Sprintf("%s is no longer in the pool that was planned; plan again", labels(moved)))
	}
	return nil
}

func (p *pass) unreachableWait() fleet.Wait {
	return fleet.Wait{Cause: v1.CauseUnreachable, Object: p.Spec.Cluster, For: p.outOfReach(), Forbidden: fleet.LacksPermission(p.unreachable),
		Remedies: v1.Remedies{fleet.Manually("mend the connection or " + p.cluster.Kubeconfig.String() + "; it goes on by itself")}}
}

// taken leaves the machines of a commit to the platform, which can tell our deletion from another's.
func (p *pass) taken(t *target) bool {
	return t.State.Reversible() && !inCommit(&p.Status, t.UID) && (t.machine == nil || t.machine.Deleting) && !p.stoppedByMove()
}

func (p *pass) moved(t *target) bool {
	if !t.State.Reversible() || t.machine == nil || !p.Spec.Action.Deletes() {
		return false
	}
	pool := p.cluster.Pool(t.machine.Pool)
	return pool == nil || !slices.ContainsFunc(p.Status.Pools, func(s v1.PoolStatus) bool { return s.Name == t.Pool && s.Object == pool.Object })
}

// stop records that the removal is to be undone. The first reason stands.
func (p *pass) stop(ctx context.Context, reason, message string) error {
	if p.stopping() != nil {
		return nil
	}
	p.setCondition(v1.ConditionStopping, metav1.ConditionTrue, reason, message)
	p.note(corev1.EventTypeWarning, "Stopping", message)
	if err := p.save(ctx); err != nil {
		return err
	}
	p.memory.evictor.Stop()
	return nil
}

func (p *pass) stopping() *metav1.Condition {
	return meta.FindStatusCondition(p.Status.Conditions, v1.ConditionStopping)
}
