package request

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/policy"
)

// CheckCancel fails if a cancel could undo nothing.
func CheckCancel(removal *v1.NodeRemoval) error {
	reversible := slices.ContainsFunc(removal.Status.Machines, func(m v1.MachineStatus) bool { return m.State.Reversible() })
	switch {
	case removal.Spec.Action == v1.ActionAdopt:
		return fmt.Errorf("removal %s drains a machine that someone else deleted, which cannot be undone", removal.Name)
	case slices.Contains([]v1.Action{v1.ActionRemove, v1.ActionReplace}, removal.Spec.Action) && removal.Status.Phase == v1.PhaseRunning && !reversible && !removal.Spec.Cancel:
		return fmt.Errorf("too late: every machine of removal %s is past its point of no return", removal.Name)
	}
	return nil
}

// Cancel asks the operator to undo a removal.
func (s *Session) Cancel(ctx context.Context, removal *v1.NodeRemoval) error {
	if err := CheckCancel(removal); err != nil {
		return err
	}
	return s.patchSpec(ctx, removal, func(spec *v1.NodeRemovalSpec) { spec.Cancel = true })
}

// Edit sets the drain settings that are given, and waives more guards.
func (s *Session) Edit(ctx context.Context, removal *v1.NodeRemoval, drain v1.DrainSettings, allow ...v1.Guard) error {
	return s.patchSpec(ctx, removal, func(spec *v1.NodeRemovalSpec) {
		spec.Drain, spec.Allow = policy.Overlay(spec.Drain, drain), waiveToo(spec.Allow, allow)
	})
}

// SetWindows replaces a removal's windows.
func (s *Session) SetWindows(ctx context.Context, removal *v1.NodeRemoval, windows v1.Windows) error {
	return s.patchSpec(ctx, removal, func(spec *v1.NodeRemovalSpec) { spec.Windows = windows })
}

func waiveToo(waived, more []v1.Guard) []v1.Guard {
	if len(more) == 0 {
		return waived
	}
	return sets.List(sets.New(waived...).Insert(more...))
}

func (s *Session) patchSpec(ctx context.Context, removal *v1.NodeRemoval, change func(*v1.NodeRemovalSpec)) error {
	if removal.Status.Phase.Finished() {
		return fmt.Errorf("removal %s has already ended as %s", removal.Name, removal.Status.Phase)
	}
	before := removal.DeepCopy()
	change(&removal.Spec)
	return explainUnknownField(s.Patch(ctx, removal, client.MergeFrom(before), strict))
}
