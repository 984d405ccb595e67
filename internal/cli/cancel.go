package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/request"
)

func (a *app) cancelCommand() *cobra.Command {
	var wait waitFlags
	cmd := &cobra.Command{
		Use:   "cancel REMOVAL|NAME",
		Short: "Stop a removal, and undo it for every machine that is not yet being deleted",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, removal, err := a.findRemoval(cmd.Context(), args[0])
			if err != nil {
				return err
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
		return stoppedFollowing(ctx, removal, err)
	case phase == v1.PhaseCancelled:
		a.out.Say("Removal %s %s.", removal.Name, removal.Status.Message)
	case phase.Finished():
		return fmt.Errorf("too late: removal %s ended as %s: %s", removal.Name, phase, removal.Status.Message)
	default:
		a.out.Say("Removal %s is being cancelled.", removal.Name)
	}
	return nil
}
