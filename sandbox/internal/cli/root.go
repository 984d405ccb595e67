// Package cli is the command line of nodeshed-sandbox.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nodeshed/nodeshed/sandbox/internal/site"
)

const dirVariable = "NODESHED_SANDBOX"

// Main runs the command line and returns its exit code.
func Main() int {
	if code, ok := runUpstream(); ok {
		return code
	}
	var flag string
	var dir site.Dir
	root := &cobra.Command{
		Use:           "nodeshed-sandbox",
		Short:         "A Kubernetes fleet on this machine: real controllers, simulated VMs",
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			abs, err := filepath.Abs(flag)
			dir = site.Dir(abs)
			return err
		},
	}
	root.PersistentFlags().StringVar(&flag, "dir", cmp.Or(os.Getenv(dirVariable), ".sandbox"), "the sandbox's folder ($"+dirVariable+")")
	root.AddCommand(
		newUp(&dir), newRun(&dir), newApply(&dir), newLedger(&dir), newKubectl(&dir),
		newLag(&dir), newMove(&dir),
		newOrder(&dir, "restart CLUSTER", "Kill the controllers that run a cluster's machines, and start them again"),
		newOrder(&dir, "stop-vm NAME", "Power off a VM, by its machine's or its node's name"),
		newOrder(&dir, "cut CLUSTER", "Make a workload cluster unreachable through its kubeconfig Secret"),
		newOrder(&dir, "mend CLUSTER", "Undo cut"),
	)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return max(exit.ExitCode(), 1)
	}
	fmt.Fprintln(os.Stderr, "error:", err)
	return 1
}
