package cli

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/request"
)

func (a *app) pauseCommand() *cobra.Command {
	var wait waitFlags
	cmd := &cobra.Command{
		Use:   "pause ROTATION|POOL",
		Short: "Let a rotation's batch end, and start no other",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, rotation, err := a.findRotation(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			paused := func(r *v1.NodeRotation) bool {
				return meta.IsStatusConditionTrue(r.Status.Conditions, v1.ConditionPaused)
			}
			switch rotation, err = a.steerRotation(cmd.Context(), s, rotation, wait, s.Pause, paused); {
			case err != nil:
				return err
			case finished(rotation):
				return conclude(a, rotationRecord(rotation), rotation, "")
			case paused(rotation):
				a.out.Say("Rotation %s is paused, with %s done; `nodeshed resume %[1]s -n %[3]s` goes on.", rotation.Name, rotation.Status.Progress, rotation.Namespace)
			default:
				a.out.Say("Rotation %s pauses once its batch has ended.", rotation.Name)
			}
			return nil
		},
	}
	wait.bind(cmd)
	return cmd
}

func (a *app) resumeCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "resume ROTATION|POOL",
		Short: "Let a rotation go on that is paused, or has stopped at a failure",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, rotation, err := a.findRotation(cmd.Context(), args[0])
			if err == nil && rotation.Spec.Cancel {
				a.sayTakenBack(rotation)
			}
			if err == nil && rotation.Status.Halt != nil {
				halt := rotation.Status.Halt
				if a.out.Say("It has stopped: %s.", halt.Blocker.Message); len(halt.Unforeseen) > 0 {
					err = a.confirm(cmd.Context(), yes, "Go on, even if that is still so?", "")
				}
			}
			if err == nil {
				rotation, err = a.steerRotation(cmd.Context(), s, rotation, waitFlags{noWait: true}, s.Resume, nil)
			}
			if err == nil {
				a.out.Say("Rotation %s goes on; follow it with `nodeshed status %[1]s -n %s -w`.", rotation.Name, rotation.Namespace)
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Accept the downtime or loss at which it has stopped")
	return cmd
}

func (a *app) findRotation(ctx context.Context, name string) (*request.Session, *v1.NodeRotation, error) {
	s, err := a.session()
	if err != nil {
		return nil, nil, err
	}
	rotation, err := s.Rotation(ctx, normalize(name))
	if rotation == nil && err == nil {
		err = fleet.BadInput("no rotation is named %q, or has a pool of that name; `nodeshed get rotations` lists them", name)
	}
	return s, rotation, err
}
