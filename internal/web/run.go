package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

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
	if m.rotates() {
		return m.startRotation(ctx, confirmed)
	}
	removal, err := m.session.Submit(ctx, confirmed, func(string) {})
	if err != nil {
		return answer{}, err
	}
	if m.action == actionGrow {
		return answer{body: done(fmt.Sprintf("Pool %s is growing to %d.", m.pool.Name, m.plan.Pools[0].After), "")}, nil
	}
	if err := m.notStarted("removal "+removal.Name, removal.Status.Phase, removal.Status.Message, removal.Status.Plan); err != nil {
		return answer{}, err
	}
	return answer{body: done("Started: "+titleOf(removal)+".", removalURL(removal.Namespace, removal.Name))}, nil
}

// checkConfirmation fails unless the form confirms this very plan.
func (m *planModel) checkConfirmation() error {
	name := m.nameToType()
	switch {
	case m.Get("shown") != m.shown() && m.draft != nil && m.Has("stakes"):
		if added := m.draft.Stakes().Beyond(strings.Fields(m.Get("stakes"))); len(added) > 0 {
			return fmt.Errorf("%w; look it over again", &request.Changed{Added: added})
		}
		return errChanged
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
	err := m.session.Uncordon(ctx, &request.Selection{Cluster: m.Cluster, Machines: m.machines}, m.text("reason"))
	return answer{body: done("Uncordoned "+m.names()+".", "")}, err
}

// notStarted returns the operator's answer, unless that is yes. After a refusal, the dialog shows the operator's plan.
func (m *planModel) notStarted(what string, phase v1.Phase, message string, plan *v1.Plan) error {
	switch {
	case phase == v1.PhaseRefused && plan != nil && len(plan.Refusals) > 0:
		m.plan, m.draft.Plan = plan, plan
		return m.draft.Check()
	case phase != v1.PhaseRunning && phase != v1.PhaseSucceeded:
		return fmt.Errorf("%s ended as %s: %s", what, phase, message)
	}
	return nil
}
