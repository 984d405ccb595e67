package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/request"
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
				if removal, err = a.follow(ctx, s, removal); err != nil {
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

func (a *app) findRemoval(ctx context.Context, name string) (*request.Session, *v1.NodeRemoval, error) {
	s, err := a.session()
	if err != nil {
		return nil, nil, err
	}
	removal, err := s.Removal(ctx, tidy(name))
	return s, removal, err
}
