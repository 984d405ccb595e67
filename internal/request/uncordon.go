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
		if claim, claimed := claims[m.UID]; claimed {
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
	}
	return err
}
