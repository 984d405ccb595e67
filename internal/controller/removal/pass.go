package removal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// pass is one reconcile of one removal.
type pass struct {
	*Reconciler
	*v1.NodeRemoval
	memory *memory
	now    time.Time

	// saved is the removal as the API server has it. unsaved is set once a write of it has failed.
	saved   *v1.NodeRemoval
	unsaved bool
	// events wait for the status that they describe to be saved.
	events []note
	wakeAt time.Time

	// cluster is nil if it is gone. fresh is set if it was read past the cache in this pass.
	cluster  *fleet.Cluster
	fresh    bool
	policies []v1.PoolPolicy
	// conn and world are nil while the workload cluster is out of reach, and unreachable says why, once that is known.
	conn        *workload.Conn
	world       *workload.Snapshot
	unreachable error

	targets []*target
	// doomed are the pods that this pass's drain counted as lost to their budgets.
	doomed []verdict.Pod
}

// target is one machine of the removal, with what this pass knows of it.
type target struct {
	*v1.MachineStatus
	// roles and planned are its roles and settings on acceptance.
	roles   []v1.Role
	planned []v1.Setting
	// machine and node are nil if they are gone, and node also if world is.
	machine  *fleet.Machine
	node     *corev1.Node
	settings policy.Settings

	// These four are this pass's findings; message and blockers go into its report.
	closed, drained, detached, nodeGone bool
	// attached are the volumes that its destroyed VM has yet to give up.
	attached []drain.Volume
	message  string
	blockers []v1.Blocker
	// routine is the wait that message came from, if it came from one.
	routine fleet.Wait
}

func (r *Reconciler) newPass(removal *v1.NodeRemoval) *pass {
	saved := removal.DeepCopy()
	return &pass{Reconciler: r, NodeRemoval: removal, saved: saved, memory: r.remember(saved), now: r.clock.Now()}
}

// look takes the snapshots that the steps work on.
func (p *pass) look(ctx context.Context) error {
	if err := p.readFleet(ctx, false); err != nil {
		return err
	}
	if p.cluster == nil {
		p.conn = p.connections.Existing(clusterOf(p.NodeRemoval))
		if err := p.readFleet(ctx, true); err != nil || p.cluster == nil {
			return err
		}
	}
	key := client.ObjectKeyFromObject(p.NodeRemoval)
	if p.conn, p.unreachable = p.connections.Use(key, p.cluster); p.conn == nil {
		return nil
	}
	world := p.conn.Snapshot()
	if p.unreachable = p.conn.CheckIdentity(world, p.cluster); p.unreachable != nil {
		// Nothing in that cluster concerns us, and no watch covers its Secret.
		p.connections.Narrow(key, p.cluster.Key, workload.Interest{})
		p.due(p.now.Add(recheckAfter))
		p.conn.Doubt(ctx)
		p.conn = nil
		return nil
	}
	p.world = world
	p.match()
	return nil
}

// readFleet reads the cluster and the policies, past the caches if fresh is set.
func (p *pass) readFleet(ctx context.Context, fresh bool) error {
	cluster, err := p.fleet.Cluster(ctx, clusterOf(p.NodeRemoval), !fresh)
	if err != nil && (!errors.Is(err, fleet.ErrNotInstalled) || p.Status.Phase == v1.PhaseRunning) {
		return err
	}
	from := p.cached
	if fresh {
		from = p.live
	}
	var policies v1.PoolPolicyList
	if err := from.List(ctx, &policies, client.InNamespace(p.Namespace)); err != nil {
		return err
	}
	if p.cluster, p.fresh, p.policies = cluster, fresh, policies.Items; cluster != nil {
		p.memory.paused = cluster.Paused
	}
	p.match()
	return nil
}

// confirm reads past the caches, unless this pass has. A cache may lack a new machine, or a new deletion.
func (p *pass) confirm(ctx context.Context) error {
	if p.fresh {
		return nil
	}
	return p.readFleet(ctx, true)
}

// match finds each target in the snapshots.
func (p *pass) match() {
	for i := len(p.targets); i < len(p.Status.Machines); i++ {
		p.targets = append(p.targets, &target{MachineStatus: &p.Status.Machines[i], roles: rolesOf(&p.Status, i), planned: plannedAs(&p.Status, i).Settings})
	}
	for _, t := range p.targets {
		t.machine, t.node = nil, nil
		if p.cluster != nil {
			t.machine = p.cluster.Machine(t.UID)
		}
		if m := t.machine; m != nil {
			t.settings = policy.Resolve(p.Spec.Action, p.Spec.Drain, p.policyOf(t), m.Drain)
			// A machine that was still provisioning may have joined since.
			if m.ProviderID != "" {
				t.ProviderID = m.ProviderID
			}
			if t.Node == "" {
				t.Node = m.Node
			}
		}
		if p.world != nil {
			if t.node = p.world.NodeOf(t.MachineRef); t.node != nil {
				t.Node = t.node.Name
			}
		}
	}
}

// narrow limits wake-ups to the changes that concern the targets.
func (p *pass) narrow() {
	interest := workload.Interest{Nodes: sets.New[string](), Namespaces: sets.New[string]()}
	for _, t := range p.targets {
		interest.Nodes.Insert(t.Node)
		for _, pod := range p.world.Pods[t.Node] {
			interest.Namespaces.Insert(pod.Namespace)
		}
	}
	// The health of these decides when a replacement is there, or the next vital machine may go.
	for _, m := range p.cluster.Machines {
		if slices.Contains(p.Status.HealthyPeers, m.UID) || p.Spec.Action == v1.ActionReplace &&
			slices.ContainsFunc(p.Status.Pools, func(pool v1.PoolStatus) bool { return pool.Name == m.Pool }) {
			interest.Nodes.Insert(m.Node)
		}
	}
	p.connections.Narrow(client.ObjectKeyFromObject(p.NodeRemoval), p.cluster.Key, interest)
}

func (p *pass) owner() fleet.Owner { return fleet.Owner{Name: p.Name, UID: p.UID} }

func (p *pass) policyOf(t *target) *v1.PoolPolicy {
	return policy.Governing(p.policies, p.cluster.Key, p.cluster.Pool(t.Pool))
}

// dissolving reports whether the whole cluster is going, which must never wait for its nodes.
func (p *pass) dissolving() bool { return p.cluster == nil || p.cluster.Deleting }

func (p *pass) in(states ...v1.State) []*target {
	return p.where(func(t *target) bool { return slices.Contains(states, t.State) })
}

func (p *pass) where(is func(*target) bool) []*target {
	return slices.DeleteFunc(slices.Clone(p.targets), func(t *target) bool { return !is(t) })
}

// working returns the targets in these states that a drain may act on.
func (p *pass) working(states ...v1.State) []*target {
	if p.stopping() != nil {
		return nil
	}
	return p.where(func(t *target) bool {
		return slices.Contains(states, t.State) && t.machine != nil && t.node != nil && t.settings.Drain
	})
}

func inCommit(status *v1.NodeRemovalStatus, uid types.UID) bool {
	return slices.ContainsFunc(status.Pools, func(pool v1.PoolStatus) bool {
		return pool.Commit != nil && slices.Contains(pool.Commit.Machines, uid)
	})
}

// move records a change of state, with one Event for all the machines.
func (p *pass) move(ctx context.Context, state v1.State, targets ...*target) error {
	if len(targets) == 0 {
		return nil
	}
	for _, t := range targets {
		t.State, t.Message, t.Blockers = state, "", nil
		t.message, t.blockers = "", nil
		t.History = append(t.History, v1.Transition{State: state, Time: metav1.NewMicroTime(p.clock.Now())})
	}
	p.note(corev1.EventTypeNormal, string(state), fmt.Sprintf("%s: %s", state, labels(targets)))
	return p.save(ctx)
}

// due reports whether a deadline has passed, and arranges a pass for it if not.
func (p *pass) due(deadline time.Time) bool {
	if !p.clock.Now().Before(deadline) {
		return true
	}
	if p.wakeAt.IsZero() || deadline.Before(p.wakeAt) {
		p.wakeAt = deadline
	}
	return false
}

// edit is the command that changes this removal.
func (p *pass) edit(flags string) string {
	return fmt.Sprintf("nodeshed edit %s -n %s %s", p.Name, p.Namespace, flags)
}

func (t *target) wait(w fleet.Wait) {
	if w.Cause == "" {
		t.message, t.routine = w.For, w
	} else {
		t.blockers = append(t.blockers, w.Blocker())
	}
}

func (p *pass) judge(t *target, node *corev1.Node) verdict.Node {
	return verdict.Node{Node: node, Rules: t.machine.DrainRules, CordonedAt: t.Since(v1.StateCordoned), Options: plan.Options(p.Spec.Action, t.settings, p.now)}
}

func (t *target) label() string { return fleet.DisplayName(t.MachineRef) }
