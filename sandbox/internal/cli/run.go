package cli

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeshed/nodeshed/sandbox/internal/control"
	"github.com/nodeshed/nodeshed/sandbox/internal/site"
)

func newRun(dir *site.Dir) *cobra.Command {
	return &cobra.Command{
		Use:   "run -- COMMAND...",
		Short: "Run a command with the sandbox's kubeconfig and kubectl, and end it when the sandbox ends",
		Args:  cobra.MinimumNArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return runInside(cmd.Context(), *dir, args) },
	}
}

func runInside(ctx context.Context, dir site.Dir, command []string) error {
	if _, err := control.Send(ctx, dir, "ledger", ""); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = control.Send(ctx, dir, "wait", "") // returns when the sandbox is gone
		cancel()
	}()

	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(),
		dirVariable+"="+string(dir),
		"KUBECONFIG="+dir.Kubeconfig(),
		"KUBECACHEDIR="+dir.Cache(),
		"PATH="+dir.Bin()+string(os.PathListSeparator)+os.Getenv("PATH"))
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 2 * time.Second
	return cmd.Run()
}
