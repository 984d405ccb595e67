package cli

import (
	"github.com/spf13/cobra"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

func (a *app) editCommand() *cobra.Command {
	var change v1.NodeRemovalSpec
	cmd := &cobra.Command{
		Use:     "edit REMOVAL|NAME",
		Short:   "Change a running removal's drain settings, or waive a guard",
		Example: "  nodeshed edit worker-3 --surge\n  nodeshed edit worker-3 --drain-timeout 5m --on-timeout delete-pods",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if change.Drain == (v1.DrainSettings{}) && len(change.Allow) == 0 {
				return usage("give a setting to change, such as --drain-timeout 5m")
			}
			s, removal, err := a.findRemoval(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if err := s.Edit(cmd.Context(), removal, change.Drain, change.Allow...); err != nil {
				return err
			}
			a.out.Say("Removal %s is changed.", removal.Name)
			return nil
		},
	}
	drainFlags(cmd.Flags(), &change.Drain)
	allowFlag(cmd.Flags(), &change.Allow)
	return cmd
}
