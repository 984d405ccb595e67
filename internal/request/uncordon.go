package request

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/retry"
	"github.com/nodeshed/nodeshed/internal/text"
)

// NodesToUncordon returns the machines' nodes, unless a running removal or a deletion holds one of them. It returns none if they are out of reach.
func NodesToUncordon(in plan.Input, machines []*fleet.Machine) (nodes []*corev1.Node, err error) {
	if refusal := plan.RefuseUncordon(plan.Reservations(in.Removals, in.Cluster.Key), machines); refusal != nil {
		return nil, &Refused{*refusal}
	}
	for i := 0; i < len(machines) && in.Workload != nil; i++ {
		node := in.Workload.NodeOf(machines[i].MachineRef)
		if node == nil {
			return nil, fmt.Errorf("machine %s has no node", machines[i].Name)
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

// Uncordon makes the machines' nodes schedulable. If the user cannot reach them or may not write them, it has the operator do that.
func (s *Session) Uncordon(ctx context.Context, sel *Selection, reason string) error {
	f, err := s.gather(ctx, sel.Cluster, true)
	if err != nil {
		return err
	}
	nodes, err := NodesToUncordon(f.Input, sel.Machines)
	if err != nil {
		return err
	}
	if f.unreachable != nil {
		return s.askToUncordon(ctx, uncordoning(sel.Cluster, sel.Machines, reason), fmt.Errorf("%w; give --workload-context", f.unreachable))
	}
	var done []string
	for i := 0; i < len(nodes) && err == nil; i++ {
		if err = retry.OnConflict(func() error { return drain.Uncordon(ctx, s.workloadOf(ctx, sel.Cluster).api, nodes[i].Name) }); err == nil {
			done, err = append(done, nodes[i].Name), s.endMaintenance(ctx, sel.Cluster, sel.Machines[i], nodes[i])
		}
	}
	if len(done) > 0 {
		change := uncordoning(sel.Cluster, sel.Machines[:len(done)], reason)
		change.Spec.Done = "uncordoned " + text.List(done)
		s.note(ctx, change)
	} else if apierrors.IsForbidden(err) {
		return s.askToUncordon(ctx, uncordoning(sel.Cluster, sel.Machines, reason), err)
	}
	return err
}

func uncordoning(c *fleet.Cluster, machines []*fleet.Machine, reason string) *v1.ClusterChange {
	change := audit.Change(c.Key, v1.ChangeUncordon, fleet.DisplayName(machines[0].MachineRef))
	for _, m := range machines {
		change.Spec.Targets = append(change.Spec.Targets, v1.Target{Name: fleet.DisplayName(m.MachineRef), UID: m.UID})
	}
	change.Spec.Reason = reason
	return change
}

// askToUncordon returns cause, the reason for asking, where there is no way to ask.
func (s *Session) askToUncordon(ctx context.Context, change *v1.ClusterChange, cause error) error {
	change, err := record(ctx, s, changes, change, func(string) {})
	switch {
	case change == nil && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)):
		return cause
	case err != nil:
		return err
	case change.Status.Phase == v1.PhaseRefused:
		return refused(change.Status.Guard, change.Status.Message)
	case change.Status.Phase != v1.PhaseSucceeded:
		return errors.New(change.Status.Message)
	}
	return nil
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
