package rotation

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

// mostForeseen bounds the status. A harm beyond it stops the rotation at its batch, as one that was not foreseen.
const mostForeseen = 5000

// accept runs the guards on fresh state and pins the machines. Until it has, nothing is touched.
func (d *decider) accept() Action {
	switch within := d.spec.AcceptWithin; {
	case d.cancelled():
		return d.end(v1.PhaseCancelled, reasonCancelled, "cancelled before it started; nothing was changed")
	case within != nil && d.due(d.Rotation.CreationTimestamp.Add(within.Duration)):
		return d.refuseUnplanned(v1.GuardExpired, fmt.Sprintf("no operator accepted it within %s; ask again if it is still wanted", text.Duration(within.Duration)))
	case d.Cluster == nil:
		return d.refuseUnplanned(v1.GuardUnknownTarget, fmt.Sprintf("namespace %s has no cluster named %q", d.Rotation.Namespace, d.spec.Cluster))
	case d.Unreachable != nil:
		return d.refuseUnplanned(v1.GuardUnreachable, d.outOfReach())
	case d.Workload == nil:
		d.status.Phase, d.status.Message = v1.PhasePending, "connecting to cluster "+d.spec.Cluster
		return nil
	case d.status.Phase == "":
		// Answer before waiting for the cluster's lock, or a client takes a busy operator for an absent one.
		d.status.Phase, d.status.Message = v1.PhasePending, "checking the guards"
		return Continue{}
	}

	in := d.input()
	var err error
	in.Targets, err = plan.RotationTargets(in, d.spec)
	if action, done := d.once(Review{Machines: in.Targets}); !done {
		return action // an unknown target is refused below, on fresh state
	}
	if err != nil {
		return d.refuseUnplanned(v1.GuardUnknownTarget, err.Error())
	}
	in.Permissions = d.Permissions
	made := plan.Rotate(in, d.spec, d.Others)
	d.status.Plan = plan.Bounded(made)
	switch {
	case len(made.Refusals) > 0:
		return d.refuse(made.Refusals[0])
	case d.Unvouched != "":
		return d.refuseUnplanned(v1.GuardRestricted, "a PoolPolicy restricts the waivers that its removals need, and "+d.Unvouched)
	case d.spec.DryRun && made.Blocked:
		const message = "dry run: a drain would block; see status.plan; nothing was changed"
		action := d.end(v1.PhaseSucceeded, reasonDryRun, message)
		d.setCondition(v1.ConditionBlocked, true, reasonDryRun, message)
		return action
	case d.spec.DryRun:
		return d.end(v1.PhaseSucceeded, reasonDryRun, "dry run: see status.plan; nothing was changed")
	case len(made.Machines) == 0:
		return d.end(v1.PhaseSucceeded, reasonDone, "no machine matches; nothing was changed")
	}
	return d.start(made)
}

func (d *decider) start(made *v1.Plan) Action {
	for _, m := range made.Machines {
		d.status.Machines = append(d.status.Machines, v1.RotatedMachine{MachineRef: m.MachineRef, State: v1.RotationQueued})
	}
	for _, pool := range made.Rotation.Pools {
		d.status.Pools = append(d.status.Pools, v1.RotatedPool{Name: pool.Name, Object: d.Cluster.Pool(pool.Name).Object})
	}
	audit.EditedEarly(&d.status.Trail, d.Rotation.Generation, audit.RotationTerms(d.spec), d.spec.Authors, d.Now)
	audit.Begin(&d.status.Trail, d.Rotation.Generation, audit.RotationTerms(d.spec), made)
	harms := slices.Sorted(maps.Keys(plan.Harms(made)))
	d.status.Foreseen = harms[:min(len(harms), mostForeseen)]
	d.status.Phase, d.status.Message = v1.PhaseRunning, "accepted"
	d.setCondition(v1.ConditionAccepted, true, "GuardsPassed", "the guards let it start")
	d.event(corev1.EventTypeNormal, "Accepted", text.Count(len(made.Machines), "machine"))
	return Continue{}
}

// refuseUnplanned refuses a rotation for which no plan could be made.
func (d *decider) refuseUnplanned(guard v1.Guard, message string) Action {
	refusal := v1.Refusal{Guard: guard, Message: text.Clip(message, longestMessage)}
	d.status.Plan = &v1.Plan{Cluster: d.spec.Cluster, Namespace: d.Rotation.Namespace, Action: v1.ActionReplace, Rotation: &v1.PlannedRotation{}, Refusals: []v1.Refusal{refusal}}
	return d.refuse(refusal)
}

func (d *decider) refuse(r v1.Refusal) Action {
	message := fmt.Sprintf("%s: %s", r.Guard, r.Message)
	d.setCondition(v1.ConditionAccepted, false, reasonRefused, message)
	return d.end(v1.PhaseRefused, reasonRefused, message)
}

func (d *decider) outOfReach() string {
	return fmt.Sprintf("the operator cannot reach cluster %s: %s", d.spec.Cluster, text.Clip(d.Unreachable.Error(), 400))
}
