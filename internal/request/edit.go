package request

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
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

// SettingsOf returns the drain settings that each machine of a removal has under some spec, by its UID. One that is gone has none.
func (s *Session) SettingsOf(ctx context.Context, removal *v1.NodeRemoval, drain v1.DrainSettings) (map[types.UID]policy.Settings, error) {
	c, err := s.Fleet.Cluster(ctx, fleet.ClusterOf(removal), s.Cached)
	if c == nil {
		return nil, err
	}
	policies, err := s.Policies(ctx, removal.Namespace)
	settings := map[types.UID]policy.Settings{}
	for _, status := range removal.Status.Machines {
		if m := c.Machine(status.UID); m != nil {
			settings[m.UID] = policy.Resolve(removal.Spec.Action, drain, policy.Governing(policies, c.Key, c.Pool(m.Pool)), m.Drain)
		}
	}
	return settings, err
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
		return alreadyEnded("removal", removal.Name, removal.Status.Phase)
	}
	before := removal.DeepCopy()
	change(&removal.Spec)
	var machines []v1.MachineRef
	for _, m := range removal.Status.Machines {
		machines = append(machines, m.MachineRef)
	}
	edit := policy.Request{Action: removal.Spec.Action, Terms: audit.RemovalTerms(&removal.Spec), Before: new(audit.RemovalTerms(&before.Spec))}
	if err := s.checkEdit(ctx, fleet.ClusterOf(removal), edit, machines); err != nil {
		return err
	}
	return explainUnknownField(s.Patch(ctx, removal, client.MergeFrom(before), strict))
}
