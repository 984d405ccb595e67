package removal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// current fails with a conflict if the removal has changed since this pass read it: a cancel, or another leader.
func (p *pass) current(ctx context.Context) error {
	latest := &v1.NodeRemoval{}
	if err := p.live.Get(ctx, client.ObjectKeyFromObject(p.NodeRemoval), latest); err != nil {
		return err
	}
	if latest.ResourceVersion == p.ResourceVersion {
		return nil
	}
	p.remember(latest)
	return apierrors.NewConflict(v1.GroupVersion.WithResource("noderemovals").GroupResource(), p.Name, errors.New("it has changed"))
}

// errConnecting puts a commit off until the first connection after a restart is made.
var errConnecting = errors.New("connecting to the workload cluster")

// permit is the last check before the point of no return, on state read past every cache.
func (p *pass) permit(ctx context.Context, machines []types.UID) (bool, error) {
	if p.world == nil {
		return false, errConnecting
	}
	peers, err := p.peers(ctx, true)
	if err != nil {
		return false, err
	}
	if err := p.readFleet(ctx, true); err != nil {
		return false, err
	}
	var targets []*target
	for _, uid := range machines {
		targets = append(targets, p.where(func(t *target) bool { return t.UID == uid })...)
	}
	if slices.ContainsFunc(targets, func(t *target) bool { return !p.ready(t) || t.machine.Deleting }) ||
		p.awaitVitalTurn(targets[0], peers).Waiting() {
		return false, nil
	}
	resizes := p.rehearseShrink(ctx, machinesOf(targets))
	if refusal := p.recheck(targets, peers, resizes); refusal != nil {
		p.Status.Plan.Refusals = []v1.Refusal{*refusal}
		return false, p.stop(ctx, reasonRefused, fmt.Sprintf("%s: %s", refusal.Guard, refusal.Message))
	}
	left, err := p.podsLeft(ctx, targets)
	if err = errors.Join(err, resizes.Undecided()); err != nil {
		// The pool must not stay paused for as long as these fail.
		p.setBack(targets, err, recheckAfter)
		return false, nil
	}
	if ok, err := p.mayGoWith(ctx, targets, left); !ok {
		return false, err
	}
	return true, p.current(ctx)
}

// recheck runs the guards again, counting this removal's other machines as in flight.
func (p *pass) recheck(targets []*target, peers []v1.NodeRemoval, resizes plan.Resizes) *v1.Refusal {
	spec := p.Spec
	spec.Allow = slices.Concat(spec.Allow, p.waivedSince(targets[0], peers))
	in := plan.Input{Cluster: p.cluster, Spec: &spec, Workload: p.world, Policies: p.policies, Targets: machinesOf(targets), Resizes: resizes, Now: p.now}
	rest, asked := *p.NodeRemoval, uids(targets)
	rest.Status.Machines = slices.DeleteFunc(slices.Clone(rest.Status.Machines), func(m v1.MachineStatus) bool { return slices.Contains(asked, m.UID) })
	in.Removals = append(slices.Clone(peers), rest)
	if refusals := plan.Refusals(in); len(refusals) > 0 {
		return &refusals[0]
	}
	if unsafe := plan.UnsafeNext(p.cluster, p.world, asked...); unsafe != "" {
		return &v1.Refusal{Guard: v1.GuardQuorum, Message: unsafe + "; mend or remove the unhealthy members first"}
	}
	return nil
}

// waivedSince returns the guards on sums that a later removal has waived. Its plan
// counted this one, so whoever waived them accepted what the two leave together.
func (p *pass) waivedSince(t *target, peers []v1.NodeRemoval) (waived []v1.Guard) {
	for i := range peers {
		later := &peers[i]
		for _, m := range later.Status.Machines {
			if later.Spec.Cluster != p.Spec.Cluster || later.Status.Plan == nil || m.State == v1.StateActive || !m.Since(v1.StateRemoving).After(t.Since(v1.StateRemoving)) {
				continue
			}
			for _, guard := range later.Status.Plan.Waived {
				if guard == v1.GuardLastWorker || guard == v1.GuardSingleEtcd || guard == v1.GuardPoolMinimum && m.Pool == t.Pool {
					waived = append(waived, guard)
				}
			}
		}
	}
	return waived
}

// next is the check before each later machine of a group, all of which are past their point of no return.
func (p *pass) next(ctx context.Context, uid types.UID) (fleet.Wait, error) {
	if err := p.readFleet(ctx, true); err != nil || p.cluster == nil {
		return fleet.Wait{For: "waiting for the cluster"}, err
	}
	peers, err := p.peers(ctx, true)
	if err != nil {
		return fleet.Wait{}, err
	}
	if wait := p.awaitHealthyPeers(peers); wait.Waiting() {
		return wait, nil
	}
	if unsafe := plan.UnsafeNext(p.cluster, p.world, uid); unsafe != "" {
		return fleet.Wait{Cause: v1.CauseControlPlane, Object: p.Spec.Cluster, For: unsafe, Remedies: v1.Remedies{fleet.Manually("mend the unhealthy members")}}, nil
	}
	return fleet.Wait{}, nil
}

// emptied asks the API server whether the nodes are as drained as the cache says.
func (p *pass) emptied(ctx context.Context, targets []*target) (bool, error) {
	left, err := p.podsLeft(ctx, targets)
	if err != nil {
		return false, err
	}
	return p.mayGoWith(ctx, targets, left)
}

func (p *pass) podsLeft(ctx context.Context, targets []*target) ([][]verdict.Pod, error) {
	left := make([][]verdict.Pod, len(targets))
	return left, each(targets, func(t *target) (err error) {
		left[slices.Index(targets, t)], err = p.livePods(ctx, t)
		return err
	})
}

// mayGoWith reports whether the settings accept the pods that are left, and announces any budget that they pass over.
func (p *pass) mayGoWith(ctx context.Context, targets []*target, left [][]verdict.Pod) (bool, error) {
	for i, t := range targets {
		abandoned := !t.settings.Drain || p.timedOut(t, v1.OnTimeoutProceed)
		if !abandoned && slices.ContainsFunc(left[i], func(pod verdict.Pod) bool { return pod.Handling != verdict.Returns || !t.detached }) {
			return false, nil
		}
	}
	for i, t := range targets {
		if t.NodeMissing {
			p.note(corev1.EventTypeWarning, "NodeMissing", nodesMissing([]*target{t}))
		}
		asked := !t.settings.Drain || t.settings.DisableEviction || p.timedOut(t, v1.OnTimeoutProceed) || p.timedOut(t, v1.OnTimeoutDeletePods)
		guarded := slices.DeleteFunc(left[i], func(pod verdict.Pod) bool { return !asked || !pod.Guarded() || p.Spec.Action == v1.ActionDrain })
		if err := p.announceOverride(ctx, t, "taking down with the machine", guarded); err != nil {
			return false, err
		}
	}
	return true, nil
}

// livePods returns the pods on a target's node that are not meant to stay.
func (p *pass) livePods(ctx context.Context, t *target) ([]verdict.Pod, error) {
	if t.Node == "" {
		return nil, nil
	}
	node, err := p.conn.Client.CoreV1().Nodes().Get(ctx, t.Node, metav1.GetOptions{})
	if err != nil || !workload.Belongs(node, t.MachineRef) {
		t.NodeMissing = apierrors.IsNotFound(err) && t.machine.Joined() && t.Since(v1.StateDetaching).IsZero()
		return nil, client.IgnoreNotFound(err)
	}
	t.NodeMissing = false
	pods, err := workload.ReadPods(ctx, p.conn.Client, t.Node)
	return slices.DeleteFunc(p.judge(t, node).Judge(p.world, pods), func(pod verdict.Pod) bool { return pod.Handling == verdict.Leave }), err
}

func nodesMissing(targets []*target) string {
	return "the Node of " + labels(targets) + " was gone before it could be drained, so nodeshed could not see what still ran there"
}
