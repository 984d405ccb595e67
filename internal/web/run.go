package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/request"
)

var errChanged = errors.New("things have changed since this plan was shown; look it over again")

// runPlan drafts again: a request need not have come from the dialog, and the cluster has moved on since.
func (s *server) runPlan(ctx context.Context, r *http.Request) (answer, error) {
	m, err := s.preparePlan(ctx, r)
	if err != nil {
		return answer{}, err
	}
	result, err := m.run(ctx)
	if err != nil {
		return answer{planDialog(m, err), err}, nil
	}
	return result, nil
}

func (m *planModel) run(ctx context.Context) (answer, error) {
	if m.problem != nil {
		return answer{}, m.problem
	}
	if m.action == actionUncordon {
		return m.uncordon(ctx)
	}
	confirmed, err := m.draft.Confirm(m.checkConfirmation)
	if err != nil {
		return answer{}, err
	}
	removal, err := m.session.Submit(ctx, confirmed, func(string) {})
	if err != nil {
		return answer{}, err
	}
	if m.action == actionGrow {
		return answer{body: done(fmt.Sprintf("Pool %s is growing to %d.", m.pool.Name, m.plan.Pools[0].After), "")}, nil
	}
	return m.started(removal)
}

// checkConfirmation fails unless the form confirms this very plan.
func (m *planModel) checkConfirmation() error {
	name := m.nameToType()
	switch {
	case m.Get("shown") != m.shown():
		return errChanged
	case name != "" && !request.NameMatches(m.Get("confirm"), name):
		return fleet.BadInput("type %s to go ahead", name)
	}
	return nil
}

func (m *planModel) uncordon(ctx context.Context) (answer, error) {
	if err := m.checkConfirmation(); err != nil {
		return answer{}, err
	}
	err := m.session.Uncordon(ctx, &request.Selection{Cluster: m.Cluster, Machines: m.machines})
	return answer{body: done("Uncordoned "+m.names()+".", "")}, err
}

// started reports the operator's answer. After a refusal, the dialog shows the operator's plan.
func (m *planModel) started(removal *v1.NodeRemoval) (answer, error) {
	status := removal.Status
	if status.Phase == v1.PhaseRefused && status.Plan != nil && len(status.Plan.Refusals) > 0 {
		m.plan, m.draft.Plan = status.Plan, status.Plan
		return answer{}, m.draft.Check()
	}
	if status.Phase != v1.PhaseRunning && status.Phase != v1.PhaseSucceeded {
		return answer{}, fmt.Errorf("removal %s ended as %s: %s", removal.Name, status.Phase, status.Message)
	}
	return answer{body: done("Started: "+titleOf(removal)+".", removalURL(removal.Namespace, removal.Name))}, nil
}
