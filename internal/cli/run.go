package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/render"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

// waitFlags belong to every command that follows a removal.
type waitFlags struct {
	noWait  bool
	timeout *metav1.Duration
}

func (w *waitFlags) bind(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&w.noWait, "no-wait", false, "Return once the operator has answered")
	durationFlag(cmd.Flags(), &w.timeout, "wait-timeout", "Stop following after this long, with exit code 5")
}

func (w *waitFlags) within(ctx context.Context) (context.Context, context.CancelFunc) {
	if w.timeout == nil || w.timeout.Duration == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, w.timeout.Duration)
}

// runFlags belong to every command that starts a removal.
type runFlags struct {
	waitFlags
	spec        v1.NodeRemovalSpec
	yes, dryRun bool
	output      format
}

func (r *runFlags) bind(cmd *cobra.Command) {
	r.waitFlags.bind(cmd)
	r.output.bind(cmd, formatJSON, formatYAML, formatName)
	flags := cmd.Flags()
	flags.BoolVarP(&r.yes, "yes", "y", false, "Answer every prompt with yes")
	flags.BoolVar(&r.dryRun, "dry-run", false, "Show the plan and stop")
	flags.StringVar(&r.spec.Reason, "reason", "", "Why, for the record")
	drainFlags(flags, &r.spec.Drain)
	allowFlag(flags, &r.spec.Allow)
	protectFlag(flags, &r.spec.Protect)
}

// run takes a draft through its remaining steps, and follows the removal that results.
func (a *app) run(ctx context.Context, s *request.Session, d *request.Draft, flags *runFlags, why map[string]string) error {
	// A growth has no record, so its plan is the result even when it is refused.
	if flags.dryRun || (d.Growth != nil && d.Check() != nil) {
		return a.showPlan(d, flags.output, why)
	}
	confirmed, err := d.Confirm(func() error { return a.ask(ctx, d, flags, why) })
	if errors.As(err, new(*request.Refused)) {
		a.planScreen(flags).Plan(d.Plan, why)
	}
	switch {
	case err != nil:
		return checkExit(err)
	case d.Growth != nil:
		return a.grow(ctx, s, confirmed, d.Plan, flags)
	}
	return a.submit(ctx, s, confirmed, flags)
}

// ask shows a draft's plan and cost, and waits for the user's answer.
func (a *app) ask(ctx context.Context, d *request.Draft, flags *runFlags, why map[string]string) error {
	screen := a.planScreen(flags)
	screen.Plan(d.Plan, why)
	screen.Say("")
	if d.Plan.Blocked {
		a.err.Say("The drain is expected to block; the plan gives the way out.")
	}
	screen.Cost(d.Plan)
	return a.confirm(ctx, flags.yes, question(d), d.NameToType())
}

// submit records a removal and follows it.
func (a *app) submit(ctx context.Context, s *request.Session, confirmed *request.Confirmed, flags *runFlags) error {
	waiting, cancel := flags.within(ctx)
	defer cancel()
	removal, err := s.Submit(waiting, confirmed, a.sayWaiting)
	switch {
	case removal == nil && errors.Is(err, context.DeadlineExceeded):
		return errors.New("no operator took the request up before --wait-timeout, so it was withdrawn and nothing was changed")
	case removal == nil:
		return err
	case err == nil && !flags.noWait:
		removal, err = a.follow(waiting, s, removal)
	}
	if err != nil {
		return stoppedFollowing(ctx, removal, err)
	}
	return a.conclude(removal, flags.output)
}

func (a *app) sayWaiting(reason string) { a.err.Say("Waiting: %s.", reason) }

// planScreen keeps the plan out of a structured result, and before the eyes of whoever is asked.
func (a *app) planScreen(flags *runFlags) *render.Screen {
	if flags.output != "" || (!flags.yes && a.interactive() && !a.out.IsTerminal()) {
		return a.err
	}
	return a.out
}

func question(d *request.Draft) string {
	if d.Growth != nil {
		return fmt.Sprintf("Add %s?", text.Count(d.Growth.By, "machine"))
	}
	return fmt.Sprintf("%s %s?", d.Plan.Action, text.Count(len(d.Plan.Machines), "machine"))
}

func (a *app) follow(ctx context.Context, s *request.Session, removal *v1.NodeRemoval) (*v1.NodeRemoval, error) {
	live := a.err.Live()
	defer live.Close()
	return s.Follow(ctx, removal, func(r *v1.NodeRemoval) bool {
		live.Show(r)
		return r.Status.Phase.Finished()
	})
}

func stoppedFollowing(ctx context.Context, r *v1.NodeRemoval, err error) error {
	how := fmt.Sprintf("see `nodeshed status %s -n %s`, or stop it with `nodeshed cancel %[1]s -n %[2]s`", r.Name, r.Namespace)
	switch {
	case ctx.Err() != nil:
		return exitWith(exitInterrupted, "Stopped following. The removal goes on: %s.", how)
	case errors.Is(err, context.DeadlineExceeded):
		return exitWith(exitRunning, "Still running (%s): %s.", r.Status.Message, how)
	}
	return fmt.Errorf("following removal %s: %w", r.Name, err)
}

// conclude prints a removal as a command's result, and returns the exit code of its phase.
func (a *app) conclude(r *v1.NodeRemoval, output format) error {
	code := map[v1.Phase]int{v1.PhaseRefused: exitRefused, v1.PhaseCancelled: exitFailed, v1.PhaseFailed: exitFailed}[r.Status.Phase]
	switch {
	case output.structured():
		if err := encode(a, output, manifest(r)); err != nil {
			return err
		}
	case output == formatName:
		a.out.Say("%s", r.Name)
	case r.Status.Phase == v1.PhaseRunning:
		a.out.Say("Removal %s is running; follow it with `nodeshed status %[1]s -n %s -w`.", r.Name, r.Namespace)
	case code == 0:
		a.out.Say("Removal %s succeeded: %s.", r.Name, r.Status.Message)
	}
	if code != 0 {
		return exitWith(code, "Removal %s %s: %s.", r.Name, strings.ToLower(string(r.Status.Phase)), r.Status.Message)
	}
	return nil
}
