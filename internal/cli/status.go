package cli

import (
	"time"

	"github.com/spf13/cobra"
)

func (a *app) statusCommand() *cobra.Command {
	var output format
	var watch bool
	cmd := &cobra.Command{
		Use:   "status REMOVAL|NAME",
		Short: "Show what a removal waits for, and the way out",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			s, removal, err := a.findRemoval(ctx, args[0])
			switch {
			case err != nil:
				return err
			case watch:
				removal, err = a.follow(ctx, s, removal)
				if err != nil {
					return stoppedFollowing(ctx, removal, err)
				}
				return a.conclude(removal, output)
			case output.structured():
				return encode(a, output, manifest(removal))
			}
			a.out.Status(removal, time.Now())
			return nil
		},
	}
	output.bind(cmd, formatJSON, formatYAML)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Follow it to its end, and exit as remove would")
	return cmd
}
