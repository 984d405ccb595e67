package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/request"
)

// paceFlags are those that a rotation has beside a removal's.
type paceFlags struct {
	v1.Pace
	readyTimeout *metav1.Duration
}

func (p *paceFlags) bind(flags *pflag.FlagSet, mayDeleteFirst bool) {
	if mayDeleteFirst {
		limitFlags(flags, &p.Pace)
	} else {
		flags.Var(optional("amount", &p.MaxSurge, input.ParseLimit), "max-surge", "With --new-first, how many machines, or what percentage, may be added to a pool at once (default 1)")
	}
	durationFlag(flags, &p.readyTimeout, "ready-timeout", "How long a new machine may take to be ready before that is a blocker (default 15m)")
}

func (p *paceFlags) given() bool { return p.MaxSurge != nil || p.readyTimeout != nil }

// rotationSpec puts the flags that a rotation shares with a removal together with its own.
func (p *paceFlags) rotationSpec(of *v1.NodeRemovalSpec) (v1.NodeRotationSpec, error) {
	spec := v1.NodeRotationSpec{Pace: p.Pace, ReadyTimeout: p.readyTimeout, Reason: of.Reason, Drain: of.Drain, Allow: of.Allow, Protect: of.Protect}
	spec.Windows = of.Windows
	if err := request.CheckSpec(of); err != nil {
		return spec, err
	}
	return spec, request.CheckPace(spec.Pace)
}

func (a *app) rotateCommand() *cobra.Command {
	var run runFlags
	var pace paceFlags
	var filters v1.NodeRotationSpec
	var selectors []string
	cmd := &cobra.Command{
		Use:   "rotate POOL... | --cluster NAME",
		Short: "Replace the machines of pools, new ones first",
		Long: "Replace the machines of pools, or of a whole cluster, batch by batch: grow the pool, wait until the\n" +
			"new nodes are ready, and remove the old ones. It shows the plan, asks, and follows the work live.\n" +
			"Ctrl-C stops following; `nodeshed pause` and `nodeshed cancel` stop the work.",
		Example: "  nodeshed rotate workers --max-surge 25%\n" +
			"  nodeshed rotate --cluster prod --older-than 30d --window 'Sat,Sun 22:00-04:00 Europe/Berlin' --no-wait",
		RunE: func(cmd *cobra.Command, args []string) error {
			spec, err := pace.rotationSpec(&run.spec)
			if err != nil {
				return err
			}
			spec.Outdated, spec.OlderThan = filters.Outdated, filters.OlderThan
			if spec.NodeSelector, err = nodeSelector(selectors); err != nil {
				return err
			}
			names := input.SplitNames(strings.ToLower(strings.Join(args, " ")))
			if len(names) == 0 && (len(args) > 0 || normalize(a.cluster) == "") {
				return usage("name the pools, or give --cluster alone for all of a cluster's; `nodeshed get pools` lists them")
			}
			s, err := a.session()
			if err != nil {
				return err
			}
			cluster, pools, err := s.Pools(cmd.Context(), names)
			if err != nil {
				return err
			}
			spec.Pools = pools
			return a.rotate(cmd.Context(), s, cluster, spec, &run)
		},
	}
	run.bind(cmd)
	pace.bind(cmd.Flags(), true)
	cmd.Flags().BoolVar(&filters.Outdated, "outdated", false, "Only the machines from an earlier template than their pool has now")
	cmd.Flags().Var(optional("duration", &filters.OlderThan, input.ParseAge), "older-than", "Only the machines that are older than this, such as 30d")
	cmd.Flags().StringArrayVarP(&selectors, "selector", "l", nil, "Only the machines whose Nodes have these labels")
	return cmd
}

func nodeSelector(given []string) (*metav1.LabelSelector, error) {
	if len(given) == 0 {
		return nil, nil
	}
	if _, err := parseSelector(given); err != nil {
		return nil, err
	}
	selector, err := input.ParseLabelSelector(given[0])
	if err != nil {
		return nil, usage("--selector: %v", err)
	}
	return selector, nil
}

// replaceNewFirst is a rotation of the named machines, in which none goes before its replacement is ready.
func (a *app) replaceNewFirst(cmd *cobra.Command, targets targetFlags, args []string, pace *paceFlags, run *runFlags) error {
	if surge := pace.MaxSurge; surge != nil && slices.Contains([]string{"0", "0%"}, surge.String()) {
		return usage("--max-surge 0 would delete first, so leave out --new-first")
	}
	pace.MaxUnavailable = new(intstr.FromInt32(0))
	spec, err := pace.rotationSpec(&run.spec)
	if err != nil {
		return err
	}
	s, sel, err := a.choose(cmd, targets, args)
	if err != nil {
		return err
	}
	spec.Targets = sel.Targets()
	return a.rotate(cmd.Context(), s, sel.Cluster, spec, run)
}

func (a *app) rotate(ctx context.Context, s *request.Session, cluster *fleet.Cluster, spec v1.NodeRotationSpec, run *runFlags) error {
	draft, err := s.DraftRotation(ctx, cluster, spec)
	if errors.Is(err, request.ErrNothingToRotate) {
		a.planScreen(run).Say("No machine matches, so there is nothing to rotate.")
		if run.output.structured() {
			return encode(a, run.output, &v1.Plan{Cluster: cluster.Name, Namespace: cluster.Namespace, Action: v1.ActionReplace, Rotation: &v1.PlannedRotation{}})
		}
		return nil
	} else if err != nil {
		return err
	}
	return a.run(ctx, s, draft, run, nil)
}

// submitRotation records a rotation and follows it.
func (a *app) submitRotation(ctx context.Context, s *request.Session, confirmed *request.Confirmed, flags *runFlags) error {
	waiting, cancel := flags.within(ctx)
	defer cancel()
	rotation, err := s.SubmitRotation(waiting, confirmed, a.sayWaiting)
	switch {
	case rotation == nil:
		return notTakenUp(err)
	case err == nil && !flags.noWait:
		rotation, err = a.followRotation(waiting, s, rotation, finished)
	}
	if err != nil {
		return stoppedFollowing(ctx, rotationRecord(rotation), err)
	}
	return conclude(a, rotationRecord(rotation), rotationManifest(rotation), flags.output)
}

func finished(r *v1.NodeRotation) bool { return r.Status.Phase.Finished() }

func (a *app) followRotation(ctx context.Context, s *request.Session, rotation *v1.NodeRotation, until func(*v1.NodeRotation) bool) (*v1.NodeRotation, error) {
	live := a.err.Live()
	defer live.Close()
	return s.FollowRotation(ctx, rotation, func(r *v1.NodeRotation) bool {
		live.ShowRotation(r)
		return until(r)
	})
}

func rotationRecord(r *v1.NodeRotation) record {
	return record{noun: "Rotation", meta: &r.ObjectMeta, phase: r.Status.Phase, message: r.Status.Message}
}

// rotationManifest returns a rotation as kubectl would print it.
func rotationManifest(r *v1.NodeRotation) *v1.NodeRotation {
	r = r.DeepCopy()
	r.SetGroupVersionKind(v1.GroupVersion.WithKind("NodeRotation"))
	r.ManagedFields = nil
	return r
}

// steerRotation makes a change, and follows the rotation until an operator has answered it and then, if asked, until it has taken effect.
func (a *app) steerRotation(ctx context.Context, s *request.Session, rotation *v1.NodeRotation, wait waitFlags,
	change func(context.Context, *v1.NodeRotation) error, until func(*v1.NodeRotation) bool) (*v1.NodeRotation, error) {
	if err := change(ctx, rotation); err != nil {
		return nil, err
	}
	answer, stop := context.WithTimeout(ctx, request.TakeUpWithin)
	defer stop()
	rotation, err := s.FollowRotation(answer, rotation, func(r *v1.NodeRotation) bool { return r.Status.ObservedGeneration >= r.Generation || finished(r) })
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("it is recorded, but no operator has taken it up within %s; it takes effect when one runs", request.TakeUpWithin)
	}
	if err == nil && !wait.noWait {
		waiting, stop := wait.within(ctx)
		defer stop()
		rotation, err = a.followRotation(waiting, s, rotation, func(r *v1.NodeRotation) bool { return finished(r) || until(r) })
	}
	if err != nil {
		return nil, stoppedFollowing(ctx, rotationRecord(rotation), err)
	}
	return rotation, nil
}
