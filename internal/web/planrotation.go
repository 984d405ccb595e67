package web

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/window"
)

// prepareRotation drafts one of a pool, or of the selection if that is to be replaced new first.
func (m *planModel) prepareRotation(ctx context.Context, of v1.NodeRemovalSpec, sel *request.Selection) (err error) {
	spec := v1.NodeRotationSpec{Drain: of.Drain, Allow: of.Allow, Protect: of.Protect, Reason: of.Reason}
	if sel != nil {
		spec.Targets, spec.MaxUnavailable = sel.Targets(), new(intstr.FromInt32(0))
	} else {
		spec.Pools, spec.Outdated, spec.Pace = []string{m.pool.Name}, ptr.Deref(m.flag("outdated"), false), m.pace()
	}
	if m.draft, err = m.session.DraftRotation(ctx, m.Cluster, spec); errors.Is(err, request.ErrNothingToRotate) {
		return fleet.BadInput("no machine matches, so there is nothing to rotate")
	} else if err != nil {
		return err
	}
	m.machines = nil
	for _, planned := range m.draft.Plan.Machines {
		if machine := m.Cluster.Machine(planned.UID); machine != nil {
			m.machines = append(m.machines, machine)
		}
	}
	return nil
}

func (f *form) pace() v1.Pace {
	pace := v1.Pace{MaxSurge: field(f, "max-surge", "Extra machines", input.ParseLimit), MaxUnavailable: field(f, "max-unavailable", "Unavailable at most", input.ParseLimit)}
	if given := field(f, "window", "Window", window.Parse); given != nil {
		pace.Windows = v1.Windows{*given}
	}
	return pace
}

func (m *planModel) rotates() bool { return m.draft != nil && m.draft.Rotation != nil }

func (m *planModel) startRotation(ctx context.Context, confirmed *request.Confirmed) (answer, error) {
	rotation, err := m.session.SubmitRotation(ctx, confirmed, func(string) {})
	if err != nil {
		return answer{}, err
	}
	if err := m.notStarted("rotation "+rotation.Name, rotation.Status.Phase, rotation.Status.Message, rotation.Status.Plan); err != nil {
		return answer{}, err
	}
	return answer{body: done("Started: "+rotationTitle(rotation)+".", rotationURL(rotation.Namespace, rotation.Name))}, nil
}
