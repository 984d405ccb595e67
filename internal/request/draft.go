package request

import (
	"context"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
)

const (
	// acceptWithin covers a client that dies before it can withdraw its request.
	acceptWithin = 5 * time.Minute
	expireAfter  = audit.DefaultRetention
)

const recordsHidden = "you may not list NodeRemovals and PoolPolicies, so the forecast does without them"

// Draft is a change that has been planned and not yet made: a removal, a rotation, or a pool's growth.
// Its targets are pinned by UID, so what is confirmed is what runs.
type Draft struct {
	Plan *v1.Plan
	// One of Removal, Rotation and Growth is set.
	Removal  *v1.NodeRemoval
	Rotation *v1.NodeRotation
	Growth   *Growth

	// unchecked says why the plan knows nothing of the pods, if it does not.
	unchecked error
	// denied is set if that is because the dry run was not admitted.
	denied *Denied
	// installed is false if there are no CRDs to record a removal in.
	installed bool
	// input is set for a removal.
	input *draftInput
}

// Growth is a pool's scale-up, which needs no NodeRemoval.
type Growth struct {
	Pool *fleet.Pool
	By   int32

	cluster *fleet.Cluster
	reason  string
}

// draftInput is what a plan is made from, apart from the request.
type draftInput struct {
	plan.Input
	installed   bool
	unreachable error
	// hidden is set if the user may not read the records.
	hidden bool
	// dead are the killed drains that have left something on the nodes.
	dead sets.Set[types.UID]
}

func (s *Session) gather(ctx context.Context, c *fleet.Cluster, withPods bool) (*draftInput, error) {
	f := &draftInput{Input: plan.Input{Cluster: c, Now: time.Now()}}
	var group errgroup.Group
	group.Go(func() error {
		records, err := s.readRecords(ctx, c.Namespace, s.UnfinishedRemovals)
		f.Removals, f.Policies, f.installed = records.Removals, records.Policies, records.Installed
		f.hidden = c.Access.Local && apierrors.IsForbidden(err)
		if f.hidden {
			return nil
		}
		return err
	})
	if withPods {
		w := s.workloadOf(ctx, c)
		f.Workload, f.unreachable = w.snapshot, w.err
	}
	if err := group.Wait(); err != nil || !withPods {
		return f, err
	}
	processes, err := s.Processes(ctx, c)
	f.Removals, f.dead = slices.Concat(f.Removals, processes.Running), processes.Dead
	return f, err
}

func (s *Session) rehearse(ctx context.Context, f *draftInput, machines []*fleet.Machine) {
	f.Rehearsals = drain.Rehearse(ctx, s.workloadOf(ctx, f.Cluster).api, f.Workload, machines)
}

// Draft plans an action on some machines. The spec gives the action and its settings.
func (s *Session) Draft(ctx context.Context, sel *Selection, spec v1.NodeRemovalSpec) (*Draft, error) {
	f, err := s.gather(ctx, sel.Cluster, true)
	if err != nil {
		return nil, err
	}
	s.rehearse(ctx, f, sel.Machines)
	return s.draft(ctx, f, sel.Machines, spec), nil
}

// DraftDeletePool plans the deletion of a whole pool.
func (s *Session) DraftDeletePool(ctx context.Context, c *fleet.Cluster, pool *fleet.Pool, spec v1.NodeRemovalSpec) (*Draft, error) {
	spec.Action, spec.Pool = v1.ActionDeletePool, &v1.Target{Name: pool.Name, UID: pool.Object.UID}
	machines, err := plan.Targets(c, &spec, nil)
	if err != nil {
		return nil, err
	}
	return s.Draft(ctx, &Selection{Cluster: c, Machines: machines}, spec)
}

func (s *Session) draft(ctx context.Context, f *draftInput, machines []*fleet.Machine, spec v1.NodeRemovalSpec) *Draft {
	spec.Cluster = f.Cluster.Name
	spec.AcceptWithin, spec.ExpireAfter = &metav1.Duration{Duration: acceptWithin}, &metav1.Duration{Duration: expireAfter}
	var subject string
	if spec.Pool != nil {
		subject, spec.PoolMachines = spec.Pool.Name, make([]types.UID, len(machines))
		for i, m := range machines {
			spec.PoolMachines[i] = m.UID
		}
	} else {
		subject, spec.Targets = fleet.DisplayName(machines[0].MachineRef), (&Selection{Machines: machines}).Targets()
	}
	f.Spec, f.Targets = &spec, machines
	f.Permissions = s.answers(ctx, f.Cluster.Namespace, plan.RequestOf(f.Cluster, &spec, machines).Restrictions(f.Policies, f.Cluster))
	if spec.Action.Shrinks() {
		f.Resizes = plan.Resizes(f.Cluster.RehearseShrinks(ctx, machines)).WithoutRBAC()
	}
	d := &Draft{
		Removal: &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: f.Cluster.Namespace, GenerateName: fleet.Slug(string(spec.Action), subject) + "-"}, Spec: spec},
		Plan:    plan.Make(f.Input), unchecked: f.unreachable, installed: f.installed, input: f,
	}
	if f.hidden {
		d.Plan.AddWarning(recordsHidden, v1.Warning{Kind: v1.WarningIncomplete, Message: recordsHidden})
	}
	if d.unchecked != nil && d.installed && len(d.Plan.Refusals) == 0 {
		dry := d.Removal.DeepCopy()
		dry.Spec.DryRun, dry.Spec.ExpireAfter = true, &metav1.Duration{Duration: time.Minute}
		askOperator(ctx, s, d, removals, dry)
	}
	return d
}

// CheckSpec refuses what the API server would, before anything is planned.
func CheckSpec(spec *v1.NodeRemovalSpec) error {
	const maxReasonLength = 1024
	switch draining := spec.Action == v1.ActionDrain; {
	case draining && spec.Drain.Enabled != nil && !*spec.Drain.Enabled:
		return fleet.BadInput("a drain with --drain=false would do nothing")
	case draining && spec.Drain.OnTimeout == v1.OnTimeoutProceed:
		return fleet.BadInput("a drain deletes no machine, so --on-timeout is cancel or delete-pods")
	case utf8.RuneCountInString(spec.Reason) > maxReasonLength:
		return fleet.BadInput("--reason is longer than %d characters", maxReasonLength)
	}
	return nil
}

// CheckPace refuses what the API server would.
func CheckPace(pace v1.Pace) error {
	zero := func(limit *intstr.IntOrString) bool {
		return limit != nil && slices.Contains([]string{"0", "0%"}, limit.String())
	}
	if zero(pace.MaxSurge) && zero(pace.MaxUnavailable) {
		return fleet.BadInput("maxSurge and maxUnavailable are both 0, so no machine could ever go; raise one of them")
	}
	return nil
}
