package removal

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

// admit starts the drain of each cordoned machine whose turn it is.
func (p *pass) admit(ctx context.Context) error {
	waiting := p.working(v1.StateCordoned)
	if len(waiting) == 0 || len(p.working(v1.StateRemoving)) > 0 {
		return nil
	}
	defer p.lockCluster(p.cluster.Key)()
	peers, err := p.peers(ctx, false)
	if err != nil {
		return err
	}
	p.sortByUrgency(waiting)
	var admitted []*target
	for _, t := range waiting {
		wait := p.awaitLoadBalancers(t)
		if !wait.Waiting() {
			wait = p.awaitSlot(t, peers)
		}
		if !wait.Waiting() {
			wait = p.awaitVitalTurn(t, peers)
		}
		if t.wait(wait); !wait.Waiting() {
			t.State = v1.StateDraining // so that the next one counts it
			admitted = append(admitted, t)
		}
	}
	return p.move(ctx, v1.StateDraining, admitted...)
}

// sortByUrgency puts unhealthy machines first, as their going helps quorum, and those with side effects last.
func (p *pass) sortByUrgency(targets []*target) {
	rank := func(t *target) int {
		switch {
		case !plan.Healthy(t.machine, p.world):
			return 0
		case t.machine.Caution == "":
			return 1
		}
		return 2
	}
	slices.SortStableFunc(targets, func(a, b *target) int { return cmp.Compare(rank(a), rank(b)) })
}

func (p *pass) awaitLoadBalancers(t *target) fleet.Wait {
	if d := t.settings.LoadBalancerWait; d > 0 && !p.due(t.Since(v1.StateCordoned).Add(d)) {
		return fleet.Wait{For: "giving load balancers " + text.Duration(d) + " to drop the node"}
	}
	return fleet.Wait{}
}

// awaitSlot holds a pool to its policy's maxParallel, across all removals.
func (p *pass) awaitSlot(t *target, peers []v1.NodeRemoval) fleet.Wait {
	governing := p.policyOf(t)
	if governing.Spec.MaxParallel == nil {
		return fleet.Wait{}
	}
	together := p.groupOf(t)
	var ahead []string
	for _, r := range p.running(peers) {
		for _, m := range r.Status.Machines {
			// A drained machine may be waiting for its group, or for an adopted one to be gone.
			waitsForUs := slices.Contains(together, m.UID) || p.Spec.Action == v1.ActionAdopt && fleet.Vital(t.roles)
			draining := m.State == v1.StateDraining || m.State == v1.StateDetaching && !waitsForUs
			if m.Pool == t.Pool && draining {
				ahead = append(ahead, fleet.Label(m.MachineRef))
			}
		}
	}
	if len(ahead) < int(*governing.Spec.MaxParallel) {
		return fleet.Wait{}
	}
	return fleet.Wait{For: fmt.Sprintf("waiting for %s: policy %s lets %d drain at once", text.List(ahead), governing.Name, *governing.Spec.MaxParallel)}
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
	if pool := p.cluster.Pool(m.Pool); pool == nil || !pool.Together || !r.Spec.Action.Shrinks() {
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
