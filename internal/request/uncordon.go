package request

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/retry"
)

// NodesToUncordon returns the machines' nodes, unless a running removal or a deletion holds one of them.
func NodesToUncordon(in plan.Input, machines []*fleet.Machine) (nodes []*corev1.Node, err error) {
	claims := plan.Claims(in.Removals, in.Cluster.Key)
	for _, m := range machines {
		node := in.Workload.NodeOf(m.MachineRef)
		if claim, claimed := claims[m.UID]; claim.InProcess {
			return nil, refused(v1.GuardInProgress, "another `nodeshed drain` is draining "+fleet.DisplayName(m.MachineRef)+"; Ctrl-C there uncordons it")
		} else if claimed {
			return nil, refused(v1.GuardInProgress, fmt.Sprintf("%s is in removal %s; `nodeshed cancel %[2]s` uncordons it", fleet.DisplayName(m.MachineRef), claim.Removal))
		} else if m.Deleting {
			return nil, refused(v1.GuardInProgress, fleet.DisplayName(m.MachineRef)+" is being deleted")
		} else if node == nil {
			return nil, fmt.Errorf("machine %s has no node", m.Name)
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

// Uncordon makes the machines' nodes schedulable.
func (s *Session) Uncordon(ctx context.Context, sel *Selection) error {
	f, err := s.gather(ctx, sel.Cluster, true)
	if err != nil {
		return err
	}
	if f.unreachable != nil {
		return fmt.Errorf("%w; give --workload-context", f.unreachable)
	}
	nodes, err := NodesToUncordon(f.Input, sel.Machines)
	for i := 0; i < len(nodes) && err == nil; i++ {
		err = retry.OnConflict(func() error { return drain.Uncordon(ctx, s.workloadOf(ctx, sel.Cluster).api, nodes[i].Name) })
		if err == nil {
			err = s.endMaintenance(ctx, sel.Cluster, sel.Machines[i], nodes[i])
		}
	}
	return err
}

// endMaintenance leaves the Machine to the operator, unless the user may write it too.
func (s *Session) endMaintenance(ctx context.Context, c *fleet.Cluster, m *fleet.Machine, node *corev1.Node) error {
	if drain.InMaintenance(node) {
		if err := retry.OnConflict(func() error { return drain.EndMaintenance(ctx, s.workloadOf(ctx, c).api, node) }); err != nil {
			return err
		}
	}
	if m.Maintenance == nil {
		return nil
	}
	if err := retry.OnConflict(func() error { return c.Driver.SetMaintenance(ctx, c.Key, m.MachineRef, m.Maintenance, nil) }); !retry.Denied(err) {
		return err
	}
	return nil
}
