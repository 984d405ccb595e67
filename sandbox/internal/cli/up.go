package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeshed/nodeshed/sandbox/internal/control"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/site"
)

func newUp(dir *site.Dir) *cobra.Command {
	var untilEOF bool
	cmd := &cobra.Command{
		Use:   "up FLEET_FILE [-- COMMAND...]",
		Short: "Start a fleet, and keep it until Ctrl-C or until COMMAND ends",
		Long: "Start a fleet, and keep it until Ctrl-C or until COMMAND ends.\n" +
			"Without a COMMAND, the kubeconfig's path is printed once the fleet is ready.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			data, err := os.ReadFile(args[0])
			if err != nil {
				return err
			}
			fleet, err := fleetfile.Parse(data)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			ctx, cancel := context.WithCancel(cmd.Context())
			defer cancel()
			if untilEOF {
				go func() {
					_, _ = io.Copy(io.Discard, cmd.InOrStdin())
					cancel()
				}()
			}
			if err := up(ctx, cmd, *dir, fleet, args[1:]); ctx.Err() == nil {
				return err
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&untilEOF, "until-eof", false, "also stop when standard input closes, so that a caller that dies leaves nothing running")
	return cmd
}

func up(ctx context.Context, cmd *cobra.Command, dir site.Dir, fleet *fleetfile.Fleet, command []string) error {
	debug.SetGCPercent(400) // as its components: there is memory to spare, and no time
	began := time.Now()
	cmd.PrintErrln("Starting the management cluster and Cluster API")
	s, err := site.Start(ctx, dir, fleet.ServeV1beta1)
	if err != nil {
		return err
	}
	defer s.Stop()
	cmd.PrintErrln("Starting the workload clusters, their machines and their pods")
	if err := errors.Join(s.Apply(s.Life(), fleet), control.Serve(s, dir)); err != nil {
		return err
	}
	cmd.PrintErrf("The fleet is ready after %s\n", time.Since(began).Round(time.Second))

	if len(command) > 0 {
		err := runInside(s.Life(), dir, command)
		if failure := context.Cause(s.Life()); failure != nil {
			return failure
		}
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), dir.Kubeconfig())
	<-s.Life().Done()
	return context.Cause(s.Life())
}
