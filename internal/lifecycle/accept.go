package lifecycle

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

// accept runs the guards on fresh state and pins the targets. Until it has, nothing is touched.
func (d *decider) accept() Action {
	created, within := d.Removal.CreationTimestamp, d.spec.AcceptWithin
	unconfirmed := metav1.HasAnnotation(d.Removal.ObjectMeta, v1.AnnotationUnconfirmed)
	switch {
	case d.cancelled():
		return d.end(v1.PhaseCancelled, reasonCancelled, "cancelled before it started; nothing was changed")
	case unconfirmed && d.due(created.Add(v1.ConfirmWithin)):
		return d.end(v1.PhaseCancelled, reasonCancelled, "it was recorded too late, and its client was not told that it would run; nothing was changed")
	case unconfirmed:
		return nil
	case within != nil && d.due(created.Add(within.Duration)):
		return d.refuseUnplanned(v1.GuardExpired, fmt.Sprintf("no operator accepted it within %s; ask again if it is still wanted", text.Duration(within.Duration)))
	case d.Cluster == nil && d.spec.Cluster == fleet.OwnCluster:
		return d.refuseUnplanned(v1.GuardUnknownTarget, fmt.Sprintf("namespace %s has no cluster named %q: the operator's own cluster can be named "+
			"only in the operator's namespace, and on a management cluster only after `nodeshed install --own-nodes`", d.Removal.Namespace, d.spec.Cluster))
	case d.Cluster == nil:
		return d.refuseUnplanned(v1.GuardUnknownTarget, fmt.Sprintf("namespace %s has no cluster named %q", d.Removal.Namespace, d.spec.Cluster))
	case d.Workload == nil && d.Unreachable == nil:
		return d.setPending("connecting to cluster " + d.spec.Cluster)
	case d.status.Phase == "":
		// Answer before queueing for the cluster's lock, or a client takes a busy operator for an absent one.
		d.wake(d.Now)
		return d.setPending("checking the guards")
	}

	machines, err := plan.Targets(d.Cluster, d.spec, d.Workload)
	switch review := d.Results.Review; {
	case review == nil:
		return Review{Machines: machines} // an unknown target is refused below, on fresh state
	case d.failed(review.Err):
		return nil
	case review.Rival != "":
		return d.setPending(fmt.Sprintf("waiting for operator %s, which runs removal %s in this cluster", review.RivalOperator, review.Rival))
	case err != nil:
		return d.refuseUnplanned(v1.GuardUnknownTarget, err.Error())
	}
	return d.runGuards(machines)
}

func (d *decider) runGuards(machines []*fleet.Machine) Action {
	adopt, reservations := d.spec.Action == v1.ActionAdopt, plan.Reservations(d.Peers, d.Cluster.Key)
	for _, m := range machines {
		if reservation, reserved := reservations[m.UID]; adopt && reserved && m.Deleting {
			return d.setPending("waiting for removal " + reservation.Removal + " to let go of the machine")
		}
	}
	made := plan.Make(plan.Input{Cluster: d.Cluster, Spec: d.spec, Targets: machines, Workload: d.Workload, Policies: d.Policies, Removals: d.Peers,
		Rehearsals: d.Results.Review.Rehearsals, Resizes: d.Results.Review.Resizes, Permissions: d.Results.Review.Permissions, Now: d.Now})
	if d.Workload == nil && !adopt && len(made.Refusals) == 0 {
		made.Refusals = []v1.Refusal{{Guard: v1.GuardUnreachable, Message: d.outOfReach()}}
	}
	d.status.Plan = plan.Bounded(made)
	switch {
	case len(made.Refusals) > 0:
		return d.refuse(made.Refusals[0])
	case d.spec.DryRun && made.Blocked:
		const message = "dry run: the drain would block; see status.plan; nothing was changed"
		action := d.end(v1.PhaseSucceeded, reasonDryRun, message)
		d.setCondition(v1.ConditionBlocked, metav1.ConditionTrue, reasonDryRun, message)
		return action
	case d.spec.DryRun:
		return d.end(v1.PhaseSucceeded, reasonDryRun, "dry run: see status.plan; nothing was changed")
	}
	return d.start(made, reservations)
}

func (d *decider) start(made *v1.Plan, reservations plan.ReservationsByMachine) Action {
	takesMember := false
	for _, m := range made.Machines {
		d.status.Machines = append(d.status.Machines, v1.MachineStatus{MachineRef: m.MachineRef, State: v1.StateActive, PodsLeft: m.Pods, PodsTotal: m.Pods})
		takesMember = takesMember || fleet.IsControlPlaneOrEtcd(m.Roles)
		reservations[m.UID] = plan.Reservation{}
	}
	for _, pool := range made.Pools {
		d.status.Pools = append(d.status.Pools, v1.PoolStatus{Name: pool.Name, Object: d.Cluster.Pool(pool.Name).Object})
	}
	for _, m := range d.Cluster.Machines {
		if _, going := reservations[m.UID]; takesMember && !going && fleet.IsControlPlaneOrEtcd(m.Roles) && plan.Healthy(m, d.Workload) {
			d.status.HealthyPeers = append(d.status.HealthyPeers, m.UID)
		}
	}
	d.status.Phase, d.status.Message = v1.PhaseRunning, "accepted"
	d.setCondition(v1.ConditionAccepted, metav1.ConditionTrue, "GuardsPassed", "the guards let it start")
	d.event(corev1.EventTypeNormal, "Accepted", fmt.Sprintf("%s: %s", d.spec.Action, text.Count(len(made.Machines), "machine")))
	audit.EditedEarly(&d.status.Trail, d.Removal.Generation, audit.RemovalTerms(d.spec), d.spec.Authors, d.Now)
	audit.Begin(&d.status.Trail, d.Removal.Generation, audit.RemovalTerms(d.spec), made)
	d.findTargets()
	for _, t := range d.targets {
		t.WasCordoned = t.NodeObject != nil && t.NodeObject.Spec.Unschedulable
	}
	d.move(v1.StateRemoving, d.targets...)
	// In the same write, or the next request's guards would take these machines for ones that wait.
	d.admit()
	return d.save()
}

func (d *decider) setPending(message string) Action {
	d.status.Phase, d.status.Message, d.status.Forbidden = v1.PhasePending, message, false
	return nil
}

// refuseUnplanned refuses a removal for which no plan could be made.
func (d *decider) refuseUnplanned(guard v1.Guard, message string) Action {
	refusal := v1.Refusal{Guard: guard, Message: text.Clip(message, longestMessage)}
	d.status.Plan = &v1.Plan{Cluster: d.spec.Cluster, Namespace: d.Removal.Namespace, Action: d.spec.Action, Refusals: []v1.Refusal{refusal}}
	return d.refuse(refusal)
}

func (d *decider) refuse(r v1.Refusal) Action {
	message := fmt.Sprintf("%s: %s", r.Guard, r.Message)
	d.setCondition(v1.ConditionAccepted, metav1.ConditionFalse, reasonRefused, message)
	return d.end(v1.PhaseRefused, reasonRefused, message)
}

func (d *decider) outOfReach() string {
	return fmt.Sprintf("the operator cannot reach cluster %s: %s", d.spec.Cluster, text.Clip(d.Unreachable.Error(), 400))
}
