package autoscaler

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/autoscaler/wire"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
)

const (
	requesterLabel, requester = "nodeshed.io/requested-by", "cluster-autoscaler"

	// acceptWithin keeps a request that an outage held up from taking a node that is busy again.
	acceptWithin = 5 * time.Minute
	expireAfter  = 24 * time.Hour
)

// NodeGroupDeleteNodes records a removal of the nodes, and answers without waiting for it.
func (p *Provider) NodeGroupDeleteNodes(ctx context.Context, d *wire.Deletion) (*wire.Nothing, error) {
	if len(d.GetNodes()) > v1.MaxTargets {
		return nil, status.Errorf(codes.InvalidArgument, "one call takes at most %d nodes", v1.MaxTargets)
	}
	return p.change(ctx, d.GetId(), func(s *sized) error {
		unreachable := p.connect(s) // a repeat succeeds without it
		machines, err := p.staying(ctx, s, d.GetNodes())
		if err != nil || len(machines) == 0 {
			return err
		}
		if s.pool.RollingOut {
			return status.Errorf(codes.FailedPrecondition, "refused by %s: pool %s is rolling out", v1.GuardRollout, s.pool.Name)
		}
		if unreachable != nil {
			return unreachable
		}
		removal, err := draft(s, machines, "chosen by the cluster-autoscaler")
		if err != nil {
			return err
		}
		return p.record(ctx, removal)
	})
}

// staying returns the nodes' machines, less those that are going or gone, so that a repeat changes nothing.
func (p *Provider) staying(ctx context.Context, s *sized, nodes []*wire.Node) (machines []*fleet.Machine, err error) {
	known, reservations := newSnapshot(s.Cluster), plan.Reservations(s.Removals, s.Cluster.Key)
	// Only a repeat that comes after the machine has gone needs the finished records.
	var finished []v1.NodeRemoval
	if slices.ContainsFunc(nodes, func(node *wire.Node) bool { return known.machineOf(node) == nil }) {
		if finished, err = p.removals.Finished(ctx, s.Cluster.Namespace); err != nil {
			return nil, err
		}
	}
	for _, node := range nodes {
		switch m := known.machineOf(node); {
		case m == nil && (removed(s, s.Removals, node) || removed(s, finished, node)):
		case m == nil:
			return nil, status.Errorf(codes.NotFound, "no machine of cluster %s has node %q with provider ID %q", s.Cluster.Key, node.GetName(), node.GetProviderId())
		case m.Pool != s.pool.Name:
			return nil, status.Errorf(codes.InvalidArgument, "node %q is not in pool %s", node.GetName(), s.pool.Name)
		case m.Deleting, reservations[m.UID].Action.Shrinks(), slices.Contains(machines, m):
		case !m.Provisioning && standsForNoNode(s, node, m):
			// The autoscaler keeps its list of instances for minutes. It has not judged this node, which may be busy.
			return nil, status.Errorf(codes.FailedPrecondition, "machine %s has joined as node %s since it was listed", m.Name, m.Node)
		default:
			machines = append(machines, m)
		}
	}
	return machines, nil
}

// standsForNoNode reports whether the autoscaler takes a machine to have no node, although it has joined.
// It then names it by its instance's ID. That is right only for one whose Node has since been lost.
func standsForNoNode(s *sized, node *wire.Node, m *fleet.Machine) bool {
	if node.GetProviderId() == placeholder(m.MachineRef) {
		return true
	}
	return node.GetName() == node.GetProviderId() && s.Workload != nil && s.Workload.NodeOf(m.MachineRef) != nil
}

func removed(s *sized, by []v1.NodeRemoval, node *wire.Node) bool {
	return slices.ContainsFunc(by, func(r v1.NodeRemoval) bool {
		return r.Spec.Cluster == s.Cluster.Name && slices.ContainsFunc(r.Status.Machines, func(m v1.MachineStatus) bool {
			return m.Pool == s.pool.Name && (node.GetProviderId() == instanceID(m.MachineRef) || node.GetProviderId() == placeholder(m.MachineRef))
		})
	})
}

// connect adds the workload cluster, without which the guards cannot judge.
func (p *Provider) connect(s *sized) (err error) {
	if s.Workload, err = p.workload(s.Cluster); err != nil {
		return status.Errorf(codes.Unavailable, "cannot reach cluster %s: %v", s.Cluster.Name, err)
	}
	return nil
}

// draft returns a removal of the machines, if the guards let it pass.
func draft(s *sized, machines []*fleet.Machine, reason string) (*v1.NodeRemoval, error) {
	removal := &v1.NodeRemoval{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Cluster.Namespace, Name: fleet.Slug("autoscaler", fleet.DisplayName(machines[0].MachineRef)) + "-" + rand.String(8),
			Labels: map[string]string{requesterLabel: requester}},
		Spec: v1.NodeRemovalSpec{Cluster: s.Cluster.Name, Action: v1.ActionRemove, Reason: reason,
			// The autoscaler has drained the node, but uncordons it if it restarts. Only a drain of ours keeps it closed.
			Drain:        v1.DrainSettings{Enabled: new(true)},
			AcceptWithin: &metav1.Duration{Duration: acceptWithin}, ExpireAfter: &metav1.Duration{Duration: expireAfter}},
	}
	for _, m := range machines {
		removal.Spec.Targets = append(removal.Spec.Targets, v1.Target{Name: m.Name, UID: m.UID})
	}
	// A machine that never joined is no worker to lose, and a pool that failed to grow from zero could never give it back.
	if !slices.ContainsFunc(machines, func(m *fleet.Machine) bool { return !m.Provisioning || s.Workload.NodeOf(m.MachineRef) != nil }) {
		removal.Spec.Allow = []v1.Guard{v1.GuardLastWorker}
	}
	in := s.Input
	in.Spec, in.Targets = &removal.Spec, machines
	return removal, refusal(plan.Refusals(in))
}

func (p *Provider) record(ctx context.Context, removal *v1.NodeRemoval) error {
	err := p.removals.Create(ctx, removal)
	if err == nil {
		p.log.Info("Recorded a removal for the autoscaler", "removal", removal.Name)
	}
	return err
}
