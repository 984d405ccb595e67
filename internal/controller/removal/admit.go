package removal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// admit gives machines their turn.
func (p *pass) admit(ctx context.Context) error {
	if len(p.queued()) == 0 {
		return nil
	}
	defer p.lockCluster(p.cluster.Key)()
	peers, err := p.peers(ctx, false)
	if err != nil || !p.grantTurns(peers) {
		return err
	}
	return p.save(ctx)
}

// queued returns the targets that need a turn and have none. One that is not drained needs
// none, unless it is replaced: then its pool is a machine short until the new one is healthy.
func (p *pass) queued() []*target {
	if p.stopping() != nil {
		return nil
	}
	return p.where(func(t *target) bool {
		needsTurn := t.machine != nil && t.node != nil && (t.settings.Drain || p.Spec.Action == v1.ActionReplace)
		return needsTurn && t.State.Reversible() && !hadTurn(t.MachineStatus)
	})
}

// grantTurns reports whether it admitted any. The caller holds the cluster's lock until that is saved.
func (p *pass) grantTurns(peers []v1.NodeRemoval) (granted bool) {
	queued := p.queued()
	p.sortByUrgency(queued)
	for _, t := range queued {
		wait := p.awaitSlot(t, peers)
		if !wait.Waiting() {
			wait = p.awaitVitalTurn(t, peers)
		}
		t.wait(wait)
		if !wait.Waiting() {
			t.Admitted, granted = true, true
		}
	}
	return granted
}

// hadTurn also goes by the history, since older records lack the field.
func hadTurn(m *v1.MachineStatus) bool { return m.Admitted || !m.Since(v1.StateDraining).IsZero() }

func (p *pass) sortByUrgency(targets []*target) {
	slices.SortStableFunc(targets, func(a, b *target) int {
		return cmp.Compare(plan.Urgency(a.machine, p.world), plan.Urgency(b.machine, p.world))
	})
}

// begin starts the drain of each machine that has its turn.
func (p *pass) begin(ctx context.Context) error {
	if len(p.toCordon(v1.StateRemoving)) > 0 {
		return nil
	}
	var starting []*target
	for _, t := range p.working(v1.StateCordoned) {
		if !t.Admitted || !t.closed {
			continue
		}
		wait := p.awaitLoadBalancers(t)
		t.wait(wait)
		if !wait.Waiting() {
			starting = append(starting, t)
		}
	}
	return p.move(ctx, v1.StateDraining, starting...)
}

func (p *pass) awaitLoadBalancers(t *target) fleet.Wait {
	d, since := t.settings.LoadBalancerWait, t.Since(v1.StateCordoned)
	excludedAt, excluded := drain.ExcludedAt(t.node)
	if excludedAt.After(since) {
		since = excludedAt
	}
	// Until the cache shows the label, it lacks the label's time too.
	unseen := t.settings.ExcludeFromLoadBalancers && !excluded
	if d > 0 && (unseen || !p.due(since.Add(d))) {
		return fleet.Wait{For: "giving load balancers " + text.Duration(d) + " to drop the node", Patience: d + time.Minute}
	}
	return fleet.Wait{}
}

// awaitSlot holds a pool to its policy's maxParallel, across all removals.
func (p *pass) awaitSlot(t *target, peers []v1.NodeRemoval) fleet.Wait {
	governing := p.policyOf(t)
	if governing.Spec.MaxParallel == nil {
		return fleet.Wait{}
	}
	var ahead []string
	for _, r := range p.running(peers) {
		for i := range r.Status.Machines {
			if m := &r.Status.Machines[i]; m.Pool == t.Pool && hadTurn(m) {
				if holder := p.slotHolder(t, r, m); holder != "" {
					ahead = append(ahead, holder)
				}
			}
		}
	}
	if len(ahead) < int(*governing.Spec.MaxParallel) {
		return fleet.Wait{}
	}
	return fleet.Wait{For: fmt.Sprintf("waiting for %s: policy %s lets %d drain at once", text.List(ahead), governing.Name, *governing.Spec.MaxParallel)}
}

// slotHolder says what keeps a machine that has had its turn in the way of a target, if anything does.
func (p *pass) slotHolder(t *target, r *v1.NodeRemoval, m *v1.MachineStatus) string {
	// A drained machine may be waiting for its group, or for an adopted one to be gone.
	adopted := p.Spec.Action == v1.ActionAdopt
	if m.State == v1.StateDetaching && ((adopted && fleet.IsControlPlaneOrEtcd(t.roles)) || slices.Contains(p.groupOf(t), m.UID)) {
		return ""
	}
	if m.State.Reversible() {
		return fleet.DisplayName(m.MachineRef)
	}
	// The target may itself be the replacement that has failed to come up.
	mayBeTheCause := r.UID != p.UID && (adopted || workload.Readiness(t.node) != corev1.ConditionTrue)
	if awaitsReplacement(r, m) && !mayBeTheCause {
		return "the replacement of " + fleet.DisplayName(m.MachineRef)
	}
	return ""
}

func awaitsReplacement(r *v1.NodeRemoval, m *v1.MachineStatus) bool {
	return r.Spec.Action == v1.ActionReplace && (m.State == v1.StateDeleting || m.State == v1.StateDeleted) && m.Replacement == ""
}

// running returns the cluster's running removals, this one included as it stands in this pass.
func (p *pass) running(peers []v1.NodeRemoval) []*v1.NodeRemoval {
	running := []*v1.NodeRemoval{p.NodeRemoval}
	for i := range peers {
		if r := &peers[i]; r.Spec.Cluster == p.Spec.Cluster && r.Status.Phase == v1.PhaseRunning {
			running = append(running, r)
		}
	}
	return running
}

// groupOf returns the machines that must be deleted in one commit with a target, itself included.
func (p *pass) groupOf(t *target) []types.UID { return p.groupIn(p.NodeRemoval, t.MachineStatus) }

func (p *pass) groupIn(r *v1.NodeRemoval, m *v1.MachineStatus) []types.UID {
	if pool := p.cluster.Pool(m.Pool); pool == nil || !pool.AtomicBatch || !r.Spec.Action.Shrinks() {
		return []types.UID{m.UID}
	}
	var group []types.UID
	for i := range r.Status.Machines {
		if other := &r.Status.Machines[i]; other.Pool == m.Pool {
			group = append(group, other.UID)
		}
	}
	return group
}

func uids(targets []*target) []types.UID {
	ids := make([]types.UID, len(targets))
	for i, t := range targets {
		ids[i] = t.UID
	}
	return ids
}
