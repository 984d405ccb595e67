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
	// awaitNew is scale's --wait.
	awaitNew bool
	output   format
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
	windowFlag(flags, &r.spec.Windows, "Start machines only at these times")
}

// run takes a draft through its remaining steps, and follows the removal that results.
func (a *app) run(ctx context.Context, s *request.Session, d *request.Draft, flags *runFlags, why map[string]string) error {
	// A growth has no record, so its plan is the result even when it is refused.
	if flags.dryRun || (d.Growth != nil && d.Check() != nil) {
		return a.showPlan(d, flags.output, why)
	}
	if err := checkRunsHere(flags); err != nil && d.RunsHere() {
		return err
	}
	confirmed, err := d.Confirm(func() error {
		if err := a.ask(ctx, d, flags, why); err != nil || flags.yes {
			return err
		}
		// A prompt can stand for hours.
		return s.CheckUnchanged(ctx, d)
	})
	if changed, ok := errors.AsType[*request.Changed](err); ok {
		a.err.Say("")
		a.err.Plan(changed.Now.Plan, why)
		a.err.Say("")
		return exitWith(exitFailed, "Stopped, as %s. Nothing was changed; run it again to confirm the new plan.", changed)
	}
	if errors.As(err, new(*request.Refused)) {
		a.planScreen(flags).Plan(d.Plan, why)
	}
	switch {
	case err != nil:
		return checkExit(err)
	case d.Growth != nil:
		return a.grow(ctx, s, confirmed, d, flags)
	case d.RunsHere():
		return a.drainHere(ctx, s, confirmed, flags)
	case d.Rotation != nil:
		return a.submitRotation(ctx, s, confirmed, flags)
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
	case removal == nil:
		return notTakenUp(err)
	case err == nil && !flags.noWait:
		removal, err = a.follow(waiting, s, removal)
	}
	if err != nil {
		return stoppedFollowing(ctx, removalRecord(removal), err)
	}
	return conclude(a, removalRecord(removal), manifest(removal), flags.output)
}

func notTakenUp(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("no operator took the request up before --wait-timeout, so it was withdrawn and nothing was changed")
	}
	return err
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
	if d.Rotation != nil {
		return fmt.Sprintf("Rotate %s?", text.Count(len(d.Plan.Machines), "machine"))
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

// record is what the last words of a command need of a removal or a rotation.
type record struct {
	noun    string
	meta    *metav1.ObjectMeta
	phase   v1.Phase
	message string
}

func removalRecord(r *v1.NodeRemoval) record {
	return record{noun: "Removal", meta: &r.ObjectMeta, phase: r.Status.Phase, message: r.Status.Message}
}

func stoppedFollowing(ctx context.Context, r record, err error) error {
	how := fmt.Sprintf("see `nodeshed status %s -n %s`, or stop it with `nodeshed cancel %[1]s -n %[2]s`", r.meta.Name, r.meta.Namespace)
	switch {
	case ctx.Err() != nil:
		return exitWith(exitInterrupted, "Stopped following. The %s goes on: %s.", strings.ToLower(r.noun), how)
	case errors.Is(err, context.DeadlineExceeded):
		return exitWith(exitRunning, "Still running (%s): %s.", r.message, how)
	}
	return fmt.Errorf("following %s %s: %w", strings.ToLower(r.noun), r.meta.Name, err)
}

// conclude prints a record as a command's result, and returns the exit code of its phase.
func conclude[T any](a *app, r record, manifest T, output format) error {
	code, name := map[v1.Phase]int{v1.PhaseRefused: exitRefused, v1.PhaseCancelled: exitFailed, v1.PhaseFailed: exitFailed}[r.phase], r.meta.Name
	switch {
	case output.structured():
		if err := encode(a, output, manifest); err != nil {
			return err
		}
	case output == formatName:
		a.out.Say("%s", name)
	case r.phase == v1.PhaseRunning:
		a.out.Say("%s %s is running; follow it with `nodeshed status %[2]s -n %s -w`.", r.noun, name, r.meta.Namespace)
	case code == 0:
		a.out.Say("%s %s succeeded: %s.", r.noun, name, r.message)
	}
	if code == 0 {
		return nil
	}
	ending := r.message
	if phase := strings.ToLower(string(r.phase)); r.phase != v1.PhaseCancelled || !strings.HasPrefix(ending, phase) {
		ending = phase + ": " + ending
	}
	return exitWith(code, "%s %s %s.", r.noun, name, ending)
}
