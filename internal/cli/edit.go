package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/request"
)

func (a *app) editCommand() *cobra.Command {
	var change v1.NodeRemovalSpec
	var pace v1.Pace
	cmd := &cobra.Command{
		Use:     "edit REMOVAL|ROTATION|NAME",
		Short:   "Change the drain settings or the pace of a removal or a rotation, or waive a guard",
		Example: "  nodeshed edit worker-3 --surge\n  nodeshed edit worker-3 --drain-timeout 5m --on-timeout delete-pods",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, limited := cmd.Context(), pace.MaxSurge != nil || pace.MaxUnavailable != nil
			if change.Drain == (v1.DrainSettings{}) && len(change.Allow)+len(pace.Windows) == 0 && !limited {
				return usage("give a setting to change, such as --drain-timeout 5m")
			}
			s, removal, rotation, err := a.findRecord(ctx, args[0])
			switch {
			case err != nil:
				return err
			case rotation != nil:
				if err := s.EditRotation(ctx, rotation, change.Drain, pace, change.Allow...); err != nil {
					return err
				}
				a.out.Say("Rotation %s is changed.", rotation.Name)
				return nil
			case limited:
				return usage("--max-surge and --max-unavailable are for a rotation, and %s is a removal", removal.Name)
			}
			if err := s.Edit(ctx, removal, change.Drain, change.Allow...); err != nil {
				return err
			}
			if len(pace.Windows) > 0 {
				if err := s.SetWindows(ctx, removal, pace.Windows); err != nil {
					return err
				}
			}
			a.out.Say("Removal %s is changed.", removal.Name)
			if change.Drain.Timeout != nil || change.Drain.OnTimeout != "" {
				a.sayDeadlines(ctx, s, removal)
			}
			return nil
		},
	}
	drainFlags(cmd.Flags(), &change.Drain)
	allowFlag(cmd.Flags(), &change.Allow)
	limitFlags(cmd.Flags(), &pace)
	windowFlag(cmd.Flags(), &pace.Windows, "Start machines at these times instead")
	return cmd
}

func (a *app) sayDeadlines(ctx context.Context, s *request.Session, removal *v1.NodeRemoval) {
	settings, _ := s.SettingsOf(ctx, removal, removal.Spec.Drain) // the edit stands in any case
	for i := range removal.Status.Machines {
		m := &removal.Status.Machines[i]
		if its, known := settings[m.UID]; known && m.State.Reversible() {
			a.out.Say("%s: %s.", fleet.DisplayName(m.MachineRef), request.Deadline(m, its, time.Now()))
		}
	}
}
