package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/request"
)

// kubectlFlags lets a drain take what scripts pass to kubectl drain. It comes after drainFlags.
func kubectlFlags(flags *pflag.FlagSet, spec *v1.NodeRemovalSpec) {
	flags.Bool("ignore-daemonsets", true, "As for kubectl; the pods of DaemonSets are always left")
	flags.VarPF(parsed{"bool", func(s string) error {
		force, err := input.ParseBool(s)
		if err == nil && !force {
			err = errors.New("pods without a controller are always evicted; `nodeshed plan` shows them as lost")
		}
		return err
	}}, "force", "", "As for kubectl; pods without a controller are always evicted, and the plan shows them as lost").NoOptDefVal = "true"
	flags.VarPF(parsed{"bool", func(s string) error {
		deletes, err := input.ParseBool(s)
		if err == nil && !deletes {
			spec.Protect, err = input.Protect(spec.Protect, string(v1.GuardLocalData))
		}
		return err
	}}, "delete-emptydir-data", "", "As for kubectl, and the default; =false is --protect local-data").NoOptDefVal = "true"
	flags.Var(parsed{"duration", func(s string) error {
		timeout, err := input.ParseDuration(s)
		// kubectl waits for no volume, so that wait must end too.
		spec.Drain.VolumeTimeout = cmp.Or(spec.Drain.VolumeTimeout, &timeout)
		// kubectl gives up then, so a pool's policy must not turn this into deleting pods.
		spec.Drain.Timeout = &timeout
		if spec.Drain.OnTimeout == "" {
			spec.Drain.OnTimeout = v1.OnTimeoutCancel
		}
		return err
	}}, "timeout", "As for kubectl: give up after this long, and undo the drain")
	flags.Var(parsed{"selector", func(s string) error {
		// The pods that stay go on serving.
		spec.PodSelector, spec.Drain.ExcludeFromLoadBalancers = s, cmp.Or(spec.Drain.ExcludeFromLoadBalancers, new(s == ""))
		_, err := labels.Parse(s)
		return err
	}}, "pod-selector", "As for kubectl: evict only the pods with these labels")

	grace := flags.Lookup("grace-period")
	duration := grace.Value
	grace.Value = parsed{"duration", func(s string) error {
		seconds, err := strconv.ParseInt(s, 10, 32)
		if err != nil {
			return duration.Set(s)
		}
		spec.Drain.GracePeriod = nil
		if seconds >= 0 {
			spec.Drain.GracePeriod = &metav1.Duration{Duration: time.Duration(seconds) * time.Second}
		}
		return nil
	}}
}

// checkRunsHere refuses the flags that need an operator.
func checkRunsHere(flags *runFlags) error {
	const why = "%s needs an operator, and nodeshed is not installed here: the drain runs in this process, and ends with it%s"
	switch {
	case flags.noWait:
		return usage(why, "--no-wait", "")
	case flags.timeout != nil:
		return usage(why, "--wait-timeout", "; --timeout gives up and undoes it")
	case flags.spec.UncordonAfter != nil:
		return usage(why, "--for", "")
	}
	return nil
}

// drainHere runs a drain in this process. The first interrupt undoes it, and the second leaves at once.
func (a *app) drainHere(ctx context.Context, s *request.Session, confirmed *request.Confirmed, flags *runFlags) error {
	drain, err := s.Standalone(ctx, confirmed)
	if err != nil {
		return err
	}
	// Writing to a closed pipe or terminal must not end the process before it has undone anything.
	signal.Ignore(syscall.SIGPIPE)
	interrupts, undo := make(chan os.Signal, 2), make(chan struct{})
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(interrupts, syscall.SIGHUP)
	}
	defer signal.Stop(interrupts)
	if ctx.Err() != nil {
		return exitWith(exitInterrupted, "Interrupted; nothing was changed.")
	}
	running, leave := context.WithCancel(context.WithoutCancel(ctx))
	defer leave()

	a.err.Say("nodeshed is not installed here, so the drain runs in this process. Ctrl-C undoes it.")
	live := a.err.Live()
	go func() {
		select {
		case <-interrupts:
			close(undo)
			live.Say("Undoing the drain. Press Ctrl-C again to leave at once.")
		case <-running.Done():
		}
		// A terminal that closes sends its signal more than once.
		for running.Err() == nil {
			select {
			case again := <-interrupts:
				if again == os.Interrupt {
					leave()
				}
			case <-running.Done():
			}
		}
	}()
	drain.Undo, drain.Show, drain.Tell = undo, live.Show, live.Say
	removal, err := drain.Run(running)
	live.Close()
	switch {
	case running.Err() != nil:
		return exitWith(exitInterrupted, "Left without undoing the drain. `nodeshed doctor --fix` cleans up, and so does running it again.")
	case err != nil && ctx.Err() != nil:
		return exitWith(exitInterrupted, "error: %v", err)
	case err != nil:
		return err
	}
	ended := removalRecord(removal)
	ended.noun = "Drain"
	err = conclude(a, ended, manifest(removal), flags.output)
	if failed, ok := errors.AsType[*exitError](err); ok && ctx.Err() != nil {
		failed.code = exitInterrupted
	}
	return err
}
