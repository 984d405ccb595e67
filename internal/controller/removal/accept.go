package removal

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

// accept runs the guards on fresh state and pins the targets. Until it has, nothing is touched.
func (p *pass) accept(ctx context.Context) error {
	key, adopt := client.ObjectKeyFromObject(p.NodeRemoval), p.Spec.Action == v1.ActionAdopt
	recording, recorded := p.recordingOf(key)
	switch within := p.Spec.AcceptWithin; {
	case p.Spec.Cancel, p.DeletionTimestamp != nil:
		return p.end(ctx, v1.PhaseCancelled, reasonCancelled, "cancelled before it started; nothing was changed")
	case recording.denied:
		return p.end(ctx, v1.PhaseCancelled, reasonCancelled, "it was recorded too late, and its client was told that it failed; nothing was changed")
	case recorded && recording.created == nil:
		return p.pend("waiting until its client has an answer")
	case within != nil && p.due(p.CreationTimestamp.Add(within.Duration)):
		return p.refuseOutright(ctx, v1.GuardExpired, fmt.Sprintf("no operator accepted it within %s; ask again if it is still wanted", text.Duration(within.Duration)))
	case p.cluster == nil:
		return p.refuseOutright(ctx, v1.GuardUnknownTarget, fmt.Sprintf("namespace %s has no cluster named %q", p.Namespace, p.Spec.Cluster))
	case p.world == nil && p.unreachable == nil:
		return p.pend("connecting to cluster " + p.Spec.Cluster)
	case p.Status.Phase == "":
		// Answer before queueing for the cluster's lock, or a client takes a busy operator for an absent one.
		p.wakeAt = p.now
		return p.pend("checking the guards")
	case !p.guarding.join(p.cluster.Key, key):
		return errInLine
	}

	defer p.guarding.leave(key)
	// Before the lock, since a webhook may be slow to answer.
	rehearsals, resizes := p.rehearse(ctx)
	defer p.lockCluster(p.cluster.Key)()
	// What this process has just recorded was planned on these caches, with its size read past them. Reading
	// every machine for each of an autoscaler's requests would slow its next; permit does so before the deletion.
	fresh := !recorded
	// Peers first: a machine that one has just deleted shows in one of the two reads.
	peers, err := p.peers(ctx, fresh || p.share.claim() != "")
	if err != nil {
		return err
	}
	for i := range peers {
		if claimedBeside(p.NodeRemoval, &peers[i]) && !p.share.Holds(&peers[i]) {
			return p.yieldTo(ctx, &peers[i])
		}
	}
	if err := p.readFleet(ctx, fresh); err != nil || p.cluster == nil {
		return err
	}
	machines, err := plan.Targets(p.cluster, &p.Spec, p.world)
	if err != nil {
		return p.refuseOutright(ctx, v1.GuardUnknownTarget, err.Error())
	}
	claims := plan.Claims(peers, p.cluster.Key)
	for _, m := range machines {
		if claim, claimed := claims[m.UID]; adopt && claimed && m.Deleting {
			return p.pend("waiting for removal " + claim.Removal + " to let go of the machine")
		}
	}

	made := plan.Make(plan.Input{Cluster: p.cluster, Spec: &p.Spec, Targets: machines, Workload: p.world, Policies: p.policies, Removals: peers,
		Rehearsals: rehearsals, Resizes: resizes, Now: p.now})
	if p.world == nil && !adopt && len(made.Refusals) == 0 {
		made.Refusals = []v1.Refusal{{Guard: v1.GuardUnreachable, Message: p.outOfReach()}}
	}
	p.Status.Plan = plan.Bounded(made)
	switch {
	case len(made.Refusals) > 0:
		return p.refuse(ctx, made.Refusals[0])
	case p.Spec.DryRun:
		return p.end(ctx, v1.PhaseSucceeded, reasonDryRun, "dry run: see status.plan; nothing was changed")
	}
	return p.start(ctx, made, claims, peers)
}

func (p *pass) rehearse(ctx context.Context) (verdict.Rehearsals, plan.Resizes) {
	if p.world == nil {
		return nil, nil
	}
	machines, _ := plan.Targets(p.cluster, &p.Spec, p.world) // accept reports the error, on fresh state
	return drain.Rehearse(ctx, p.conn.Client, p.world, machines), p.rehearseShrink(ctx, machines)
}

func (p *pass) rehearseShrink(ctx context.Context, machines []*fleet.Machine) plan.Resizes {
	if !p.Spec.Action.Shrinks() {
		return nil
	}
	return p.cluster.RehearseShrinks(ctx, machines)
}

func (p *pass) start(ctx context.Context, made *v1.Plan, claims plan.ClaimsByMachine, peers []v1.NodeRemoval) error {
	if next := p.saved.DeepCopy(); controllerutil.AddFinalizer(next, finalizer) {
		if err := p.live.Patch(ctx, next, client.MergeFromWithOptions(p.saved, client.MergeFromWithOptimisticLock{})); err != nil {
			return err
		}
		p.wrote(next)
	}
	vital := false
	for _, m := range made.Machines {
		p.Status.Machines = append(p.Status.Machines, v1.MachineStatus{MachineRef: m.MachineRef, State: v1.StateRemoving, PodsLeft: m.Pods, PodsTotal: m.Pods})
		vital = vital || fleet.IsControlPlaneOrEtcd(m.Roles)
		claims[m.UID] = plan.Claim{}
	}
	for _, pool := range made.Pools {
		p.Status.Pools = append(p.Status.Pools, v1.PoolStatus{Name: pool.Name, Object: p.cluster.Pool(pool.Name).Object})
	}
	for _, m := range p.cluster.Machines {
		if _, going := claims[m.UID]; vital && !going && fleet.IsControlPlaneOrEtcd(m.Roles) && plan.Healthy(m, p.world) {
			p.Status.HealthyPeers = append(p.Status.HealthyPeers, m.UID)
		}
	}
	p.Status.Phase, p.Status.Message = v1.PhaseRunning, "accepted"
	p.setCondition(v1.ConditionAccepted, metav1.ConditionTrue, "GuardsPassed", "the guards let it start")
	p.note(corev1.EventTypeNormal, "Accepted", fmt.Sprintf("%s: %s", p.Spec.Action, text.Count(len(made.Machines), "machine")))
	p.match()
	if len(p.targets) == 0 {
		return p.save(ctx)
	}
	// In the same write, or the next request's guards would take these machines for ones that wait.
	p.grantTurns(peers)
	return p.move(ctx, v1.StateRemoving, p.targets...)
}

func (p *pass) pend(message string) error {
	p.Status.Phase, p.Status.Message, p.Status.Forbidden = v1.PhasePending, message, false
	return nil
}

func (p *pass) refuseOutright(ctx context.Context, guard v1.Guard, message string) error {
	refusal := v1.Refusal{Guard: guard, Message: text.Clip(message, longestMessage)}
	p.Status.Plan = &v1.Plan{Cluster: p.Spec.Cluster, Namespace: p.Namespace, Action: p.Spec.Action, Refusals: []v1.Refusal{refusal}}
	return p.refuse(ctx, refusal)
}

func (p *pass) refuse(ctx context.Context, r v1.Refusal) error {
	message := fmt.Sprintf("%s: %s", r.Guard, r.Message)
	p.setCondition(v1.ConditionAccepted, metav1.ConditionFalse, reasonRefused, message)
	return p.end(ctx, v1.PhaseRefused, reasonRefused, message)
}

func (p *pass) outOfReach() string {
	return fmt.Sprintf("the operator cannot reach cluster %s: %s", p.Spec.Cluster, text.Clip(p.unreachable.Error(), 400))
}
