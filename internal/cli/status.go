package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/request"
)

func (a *app) statusCommand() *cobra.Command {
	var output format
	var watch bool
	cmd := &cobra.Command{
		Use:   "status REMOVAL|ROTATION|NAME",
		Short: "Show what a removal or a rotation waits for, and the way out",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			s, removal, rotation, err := a.findRecord(ctx, args[0])
			switch {
			case err != nil:
				return err
			case rotation != nil:
				return a.rotationStatus(ctx, s, rotation, output, watch)
			case watch:
				removal, err = a.follow(ctx, s, removal)
				if err != nil {
					return stoppedFollowing(ctx, removalRecord(removal), err)
				}
				return conclude(a, removalRecord(removal), manifest(removal), output)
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

func (a *app) rotationStatus(ctx context.Context, s *request.Session, rotation *v1.NodeRotation, output format, watch bool) (err error) {
	switch {
	case watch:
		if rotation, err = a.followRotation(ctx, s, rotation, finished); err != nil {
			return stoppedFollowing(ctx, rotationRecord(rotation), err)
		}
		return conclude(a, rotationRecord(rotation), rotationManifest(rotation), output)
	case output.structured():
		return encode(a, output, rotationManifest(rotation))
	}
	a.out.RotationStatus(rotation, time.Now())
	return nil
}
