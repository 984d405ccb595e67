package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/render"
	"github.com/nodeshed/nodeshed/internal/request"
)

func (a *app) cancelCommand() *cobra.Command {
	var wait waitFlags
	cmd := &cobra.Command{
		Use:   "cancel REMOVAL|ROTATION|NAME",
		Short: "Stop a removal or a rotation, and undo it for every machine that is not yet being deleted",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, removal, rotation, err := a.findRecord(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if rotation != nil {
				return a.cancelRotation(cmd.Context(), s, rotation, wait)
			}
			return a.cancel(cmd.Context(), s, removal, wait)
		},
	}
	wait.bind(cmd)
	return cmd
}

func (a *app) cancel(ctx context.Context, s *request.Session, removal *v1.NodeRemoval, wait waitFlags) error {
	if removal.Status.Phase == v1.PhaseCancelled {
		a.out.Say("Removal %s is cancelled already.", removal.Name)
		return nil
	}
	if err := s.Cancel(ctx, removal); err != nil {
		return err
	}

	answer, stop := context.WithTimeout(ctx, request.TakeUpWithin)
	defer stop()
	removal, err := s.Follow(answer, removal, func(r *v1.NodeRemoval) bool {
		return r.Status.ObservedGeneration >= r.Generation || r.Status.Phase.Finished()
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the cancel is recorded, but no operator has taken it up within %s; it takes effect when one runs", request.TakeUpWithin)
	}
	if err == nil && !wait.noWait {
		waiting, stop := wait.within(ctx)
		defer stop()
		removal, err = a.follow(waiting, s, removal)
	}
	switch phase := removal.Status.Phase; {
	case err != nil:
		return stoppedFollowing(ctx, removalRecord(removal), err)
	case phase == v1.PhaseCancelled:
		a.out.Say("Removal %s %s.", removal.Name, removal.Status.Message)
	case phase.Finished():
		return fmt.Errorf("too late: removal %s ended as %s: %s", removal.Name, phase, removal.Status.Message)
	default:
		a.out.Say("Removal %s is being cancelled.", removal.Name)
	}
	return nil
}

func (a *app) cancelRotation(ctx context.Context, s *request.Session, rotation *v1.NodeRotation, wait waitFlags) error {
	if rotation.Status.Phase == v1.PhaseCancelled {
		a.out.Say("Rotation %s is cancelled already.", rotation.Name)
		return nil
	}
	a.sayTakenBack(rotation)
	switch rotation, err := a.steerRotation(ctx, s, rotation, wait, s.CancelRotation, finished); {
	case err != nil:
		return err
	case rotation.Status.Phase == v1.PhaseCancelled:
		a.out.Say("Rotation %s %s.", rotation.Name, rotation.Status.Message)
	case finished(rotation):
		return fmt.Errorf("too late: rotation %s ended as %s: %s", rotation.Name, rotation.Status.Phase, rotation.Status.Message)
	default:
		a.out.Say("Rotation %s is being cancelled.", rotation.Name)
	}
	return nil
}

// sayTakenBack asks nothing, since the confirmed plan has said that a cancel removes the extra machines.
func (a *app) sayTakenBack(rotation *v1.NodeRotation) {
	if names := render.TakenBack(rotation); len(names) > 0 && !finished(rotation) {
		a.err.Say("This drains and removes the extra machines, unless an old one has made way by then: %s.", strings.Join(names, ", "))
	}
}
