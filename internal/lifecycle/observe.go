package lifecycle

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/gate"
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

// observe notices what others have done since the last decision.
func (d *decider) observe() Action {
	if d.Unreachable != nil && !d.clusterGoing() {
		waitAll(d.where((*target).inFlight), d.unreachableWait())
	}
	switch {
	case d.stoppedByMove():
		return nil
	case d.stopping() == nil && d.some(d.leavesWithCluster):
		return d.stop(reasonMoved, "cluster "+d.spec.Cluster+" has moved to another management cluster, so ask there again")
	case d.spec.Action == v1.ActionAdopt:
		return d.observeAdopted()
	case d.stopping() != nil:
		return nil
	case d.cancelled():
		return d.stop(reasonCancelled, "cancelled")
	}

	taken, inOtherPool := d.where(d.taken), d.where(d.inOtherPool)
	if len(taken)+len(inOtherPool) == 0 {
		return nil
	}
	if action, fresh := d.refresh(); !fresh {
		return action
	}
	if len(taken) > 0 {
		return d.stop(reasonTaken, fmt.Sprintf("someone else deleted %s before nodeshed committed, so no size was lowered for it", names(taken)))
	}
	return d.stop(reasonPoolChanged, fmt.Sprintf("%s is no longer in the pool that was planned; plan again", names(inOtherPool)))
}

func (d *decider) cancelled() bool { return d.spec.Cancel || d.Removal.DeletionTimestamp != nil }

func (d *decider) unreachableWait() fleet.Wait {
	return fleet.Wait{Cause: v1.CauseUnreachable, Object: d.spec.Cluster, For: d.outOfReach(), Forbidden: fleet.LacksPermission(d.Unreachable),
		Remedies: v1.Remedies{fleet.Manually("fix the connection or " + d.Cluster.Access.String() + "; it goes on by itself")}}
}

// taken reports whether someone else has deleted a target. One in a commit is left to the platform, which can tell our deletion from another's.
func (d *decider) taken(t *target) bool {
	deleted := t.Machine == nil || t.Machine.Deleting
	return deleted && t.reversible() && !gate.InCommit(d.status, t.UID) && !d.stoppedByMove()
}

func (d *decider) inOtherPool(t *target) bool {
	if !t.reversible() || t.Machine == nil || !d.spec.Action.Deletes() {
		return false
	}
	pool := d.Cluster.Pool(t.Machine.Pool)
	return pool == nil || !slices.ContainsFunc(d.status.Pools, func(s v1.PoolStatus) bool { return s.Name == t.Pool && s.Object == pool.Object })
}

// leavesWithCluster reports whether a target's object is being deleted by a move to another management cluster.
// A move pauses the cluster first, and the platform itself deletes nothing of a paused one.
func (d *decider) leavesWithCluster(t *target) bool {
	if t.Machine != nil {
		return t.Machine.Moving && t.inFlight()
	}
	return d.Memory.paused && (t.reversible() || (t.State == v1.StateDeleting && d.stoppedByMove()))
}

// stop records that the removal is to be undone. The first reason stands.
func (d *decider) stop(reason, message string) Action {
	if d.stopping() != nil {
		return nil
	}
	d.setCondition(v1.ConditionStopping, metav1.ConditionTrue, reason, message)
	d.event(corev1.EventTypeWarning, "Stopping", message)
	return d.save()
}

func (d *decider) stopping() *metav1.Condition {
	return meta.FindStatusCondition(d.status.Conditions, v1.ConditionStopping)
}

func (d *decider) stoppedByMove() bool {
	stop := d.stopping()
	return stop != nil && stop.Reason == reasonMoved
}

// nodesRemain reports whether there are nodes to restore. A cluster that has moved keeps them.
func (d *decider) nodesRemain() bool { return !d.clusterGoing() || (d.stoppedByMove() && d.Connected) }
