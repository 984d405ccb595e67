package removal

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/check"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/lifecycle"
)

// execute carries an action out, and files its result for the next decision. An error that it returns ends the reconcile.
func (r *run) execute(ctx context.Context, action lifecycle.Action) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("action", nameOf(action)))
	o, results := &r.observed, &r.observed.Results
	for _, recheck := range results.Recheck {
		recheck.Stale = true
	}
	switch a := action.(type) {
	case lifecycle.Continue:
	case lifecycle.Lock:
		o.Err = r.lock(ctx)
	case lifecycle.Refresh:
		results.Refresh = outcome(r.refresh(ctx))
	case lifecycle.Review:
		r.state.awaitsReviewSince = cmp.Or(r.state.awaitsReviewSince, tick())
		if !r.reviews.Join(o.Cluster.Key, r.key()) {
			return errQueued
		}
		results.Review = r.review(ctx, a)
	case lifecycle.Recheck:
		results.Recheck[a.Pool] = r.recheck(ctx, a)
	case lifecycle.Authorize:
		answers, err := audit.Authorize(ctx, r.Live, r.saved.Namespace, a.Signers, a.Permissions)
		results.Authorize = &lifecycle.Authorization{Answers: answers, Err: err}
	case lifecycle.Revert:
		results.Revert = outcome(r.revert(ctx, a))
	case lifecycle.DeletePolicies:
		results.DeletePolicies = outcome(r.deletePolicies(ctx, a))
	case lifecycle.RunChecks:
		began := r.Clock.Now()
		results.RunChecks[a.Pool] = &lifecycle.CheckResult{At: began, Failure: check.Run(ctx, r.conn.Client.Discovery().RESTClient(), a.Checks)}
	case lifecycle.ListPods:
		results.ListPods = r.readNodes(ctx, a.Machines, true)
	case lifecycle.GetNodes:
		results.GetNodes = r.readNodes(ctx, a.Machines, false)
	case lifecycle.Cordon:
		results.Cordon = r.cordon(ctx, a)
	case lifecycle.InspectDrain:
		results.InspectDrain = r.inspectDrain(a)
	case lifecycle.Evict:
		results.Evict = outcome(r.evict(ctx, a))
	case lifecycle.EndSurges:
		results.EndSurges = outcome(drain.RestoreDeployments(ctx, r.conn.Client, o.Workload, r.owner(), a.Deployments))
	case lifecycle.Undo:
		results.Undo = outcome(r.undo(ctx, a), a.Machines...)
	case lifecycle.CleanUp:
		results.CleanUp = r.cleanUp(ctx, a)
	case lifecycle.Restore:
		results.Restore = outcome(r.restore(ctx, a))
	case lifecycle.Prepare:
		progress, err := o.Cluster.Driver.Prepare(ctx, r.order(a.Order))
		results.Prepare[a.Pool] = &lifecycle.Attempt{Progress: progress, Err: err}
	case lifecycle.Commit:
		results.Commit[a.Pool] = r.commit(ctx, a)
	case lifecycle.Release:
		results.Release[a.Pool] = outcome(o.Cluster.Driver.Release(ctx, r.order(a.Order)))
	case lifecycle.HandBack:
		results.HandBack = outcome(r.handBack(ctx, a), uids(a.Machines)...)
	case lifecycle.BeginMaintenance:
		results.BeginMaintenance = outcome(r.beginMaintenance(ctx, a))
	case lifecycle.DeletePool:
		results.DeletePool = outcome(r.deletePool(ctx, a))
	default:
		return fmt.Errorf("a bug in nodeshed: nothing executes the action %s", nameOf(action))
	}
	return nil
}

// sendsNothing reports whether an action stays within the process.
func sendsNothing(action lifecycle.Action) bool {
	switch action.(type) {
	case lifecycle.Continue, lifecycle.InspectDrain, lifecycle.Lock:
		return true
	}
	return false
}

func (r *run) lock(ctx context.Context) (err error) {
	r.unlock, err = r.Store.Lock(ctx, fleet.ClusterOf(r.saved))
	return err
}

func (r *run) order(order fleet.Commit) *fleet.Commit {
	order.Current = r.checkCurrent
	return &order
}

func (r *run) commit(ctx context.Context, a lifecycle.Commit) *lifecycle.Attempt {
	// A later review sees this commit in the removal's status, and must see it in the pool too.
	defer r.state.reads.review.invalidate()
	attempt := &lifecycle.Attempt{Permitted: a.Order.Permitted}
	// An earlier status write may record this commit as settled, and a label put on now could then stay.
	if !r.state.answered {
		attempt.Err = r.fenceStatus(ctx, "resuming its commit in pool "+a.Pool)
	}
	if attempt.Err == nil {
		attempt.Err = r.announce(ctx, a.Overrides)
	}
	a.Order.Current = func(ctx context.Context) error {
		if err := r.Store.CheckUnedited(ctx, a.Guests); err != nil {
			return err
		}
		return r.checkCurrent(ctx)
	}
	if attempt.Err == nil {
		attempt.Progress, attempt.Err = r.observed.Cluster.Driver.Commit(ctx, &a.Order)
	}
	return attempt
}

func (r *run) handBack(ctx context.Context, a lifecycle.HandBack) error {
	if err := r.announce(ctx, a.Overrides); err != nil {
		return err
	}
	cluster := r.observed.Cluster
	return inParallel(a.Machines, func(_ int, m v1.MachineRef) error { return cluster.Driver.HandBack(ctx, cluster.Key, m) })
}

func (r *run) beginMaintenance(ctx context.Context, a lifecycle.BeginMaintenance) error {
	cluster := r.observed.Cluster
	return inParallel(a.Machines, func(_ int, m lifecycle.DrainedMachine) error {
		return cluster.Driver.SetMaintenance(ctx, cluster.Key, m.MachineRef, nil, &m.Maintenance)
	})
}

func (r *run) deletePool(ctx context.Context, a lifecycle.DeletePool) error {
	if err := r.checkCurrent(ctx); err != nil {
		return err
	}
	return r.observed.Cluster.Driver.DeletePool(ctx, r.observed.Cluster.Key, a.Pool)
}

// revert ends in a conflict even if it succeeds, since this reconcile has the spec from before it.
func (r *run) revert(ctx context.Context, a lifecycle.Revert) error {
	reverted := r.saved.DeepCopy()
	audit.HoldRemoval(&reverted.Spec, a.Terms)
	if err := r.Live.Patch(ctx, reverted, client.MergeFromWithOptions(r.saved, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("taking a refused edit back: %w", err)
	}
	return r.checkCurrent(ctx)
}

func (r *run) deletePolicies(ctx context.Context, a lifecycle.DeletePolicies) error {
	return inParallel(a.Policies, func(_ int, p v1.PoolPolicy) error {
		if err := r.Live.Delete(ctx, p.DeepCopy(), client.Preconditions{UID: &p.UID}, client.DryRunAll); err != nil {
			return client.IgnoreNotFound(err)
		}
		// The record comes first, since the policy's controller makes one without a name as soon as it sees the deletion.
		record := audit.PolicyDeletion(&p)
		record.Spec.RequestedBy, record.Spec.Reason = r.saved.Spec.RequestedBy, "removal "+r.saved.Name+" has deleted its pool"
		_ = r.Live.Create(ctx, record)
		return client.IgnoreNotFound(r.Live.Delete(ctx, p.DeepCopy(), client.Preconditions{UID: &p.UID}))
	})
}

func outcome(err error, machines ...types.UID) *lifecycle.Outcome {
	return &lifecycle.Outcome{Machines: machines, Err: err}
}

func uids(machines []v1.MachineRef) (ids []types.UID) {
	for _, m := range machines {
		ids = append(ids, m.UID)
	}
	return ids
}

func nameOf(action lifecycle.Action) string {
	if action == nil {
		return "nothing"
	}
	return reflect.TypeOf(action).Name()
}

// inParallel returns the first error. One item's failure does not cut another's request short.
func inParallel[T any](items []T, do func(int, T) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for i, item := range items {
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}
