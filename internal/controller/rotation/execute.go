package rotation

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/retry"
	"github.com/nodeshed/nodeshed/internal/rotation"
)

func (r *run) execute(ctx context.Context, action rotation.Action) (result rotation.Result) {
	name := reflect.TypeOf(action).Name()
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("action", name))
	switch action.(type) {
	case rotation.Grow, rotation.MarkNodes, rotation.UnmarkNodes:
		// An earlier status write may record that these are over, and a mark put on now could then stay.
		if result.Err = r.fenceStatus(ctx); result.Err != nil {
			return result
		}
	}
	o := &r.observed
	switch a := action.(type) {
	case rotation.Continue:
	case rotation.Refresh:
		result.Err = r.readCluster(ctx, true)
	case rotation.Review:
		result.Err = r.review(ctx, a)
	case rotation.Authorize:
		result.Answers, result.Err = audit.Authorize(ctx, r.Live, r.saved.Namespace, a.Signers, a.Permissions)
	case rotation.Revert:
		result.Err = r.revert(ctx, a)
	case rotation.Grow:
		a.Current, o.Fresh = r.checkCurrent, false
		result.Grown, result.Err = o.Cluster.Driver.Grow(ctx, &a.Growth)
	case rotation.ReleaseGrowth:
		result.Err = o.Cluster.Driver.ReleaseGrowth(ctx, &a.Growth)
	case rotation.MarkNodes:
		result.Err = r.mark(ctx, a.Marks, false)
	case rotation.UnmarkNodes:
		result.Err = r.mark(ctx, a.Marks, true)
	case rotation.CreateRemoval:
		result.Err = r.createRemoval(ctx, a.Removal)
	case rotation.UpdateRemoval:
		var updated *v1.NodeRemoval
		if updated, result.Err = r.updateRemoval(ctx, a); result.Err == nil {
			o.Own[updated.Name] = updated
		}
	default:
		result.Err = fmt.Errorf("a bug in nodeshed: nothing executes the action %s", name)
	}
	return result
}

// review reads what the guards of a new request need, and leaves the cluster locked.
func (r *run) review(ctx context.Context, a rotation.Review) (err error) {
	o := &r.observed
	// Before the lock, since a webhook may be slow to answer.
	o.Rehearsals = drain.Rehearse(ctx, r.conn.Client, o.Workload, a.Machines)
	if r.unlock, err = r.Store.Lock(ctx, clusterOf(r.saved)); err != nil {
		return err
	}
	if o.Others, err = r.Rotations(ctx, fleet.Query{Namespace: r.saved.Namespace}); err != nil {
		return err
	}
	o.Others = slices.DeleteFunc(o.Others, func(other v1.NodeRotation) bool { return other.UID == r.saved.UID })
	if err := r.readCluster(ctx, true); err != nil || o.Cluster == nil {
		return err
	}
	spec := &r.saved.Spec
	machines, _ := plan.RotationTargets(plan.Input{Cluster: o.Cluster, Workload: o.Workload, Policies: o.Policies, Removals: o.Removals, Now: r.Clock.Now()}, spec) // an unknown one is refused
	request := plan.RotationRequest(spec, machines)
	asked := request.Needs(o.Policies, o.Cluster)
	if spec.DryRun {
		asked = request.Restrictions(o.Policies, o.Cluster) // its plan shows all that is forbidden
	}
	if o.Permissions, err = audit.Authorize(ctx, r.Live, r.saved.Namespace, audit.SignersOf(spec.Authors, 0, r.saved.Generation), asked); err != nil {
		return err
	}
	// Its removals waive the guards of a scale-down, on the operator's own permission.
	if slices.ContainsFunc(request.Restrictions(o.Policies, o.Cluster), func(p policy.Permission) bool { return p.Restriction == v1.RestrictWaiveGuards }) {
		o.Unvouched, err = audit.Doubt(ctx, r.Live, r.saved.Namespace, audit.Signers{})
	}
	return err
}

// revert ends in a conflict even if it succeeds, since this reconcile has the spec from before it.
func (r *run) revert(ctx context.Context, a rotation.Revert) error {
	reverted := r.saved.DeepCopy()
	audit.HoldRotation(&reverted.Spec, a.Terms)
	if err := r.Live.Patch(ctx, reverted, client.MergeFromWithOptions(r.saved, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("taking a refused edit back: %w", err)
	}
	return r.checkCurrent(ctx)
}

func (r *run) mark(ctx context.Context, marks []rotation.NodeMark, thenTake bool) error {
	var group errgroup.Group
	group.SetLimit(16)
	for _, m := range marks {
		group.Go(func() error {
			err := drain.Put(ctx, r.conn.Client, m.Node, m.Mark, r.checkCurrent)
			// Where this write is denied, so is a late one.
			if !thenTake || (err != nil && !retry.Denied(err)) {
				return err
			}
			return drain.Take(ctx, r.conn.Client, m.Node, m.Mark)
		})
	}
	return group.Wait()
}

func (r *run) createRemoval(ctx context.Context, removal *v1.NodeRemoval) error {
	if err := r.checkCurrent(ctx); err != nil {
		return err
	}
	created := removal.DeepCopy()
	err := r.Live.Create(ctx, created)
	if apierrors.IsAlreadyExists(err) {
		return r.readOwn(ctx, removal.Name)
	} else if err != nil {
		return fmt.Errorf("creating removal %s: %w", removal.Name, err)
	}
	r.observed.Own[created.Name] = created
	return nil
}

// updateRemoval needs a precondition only for the finalizers, since a patch replaces the whole list.
func (r *Reconciler) updateRemoval(ctx context.Context, a rotation.UpdateRemoval) (*v1.NodeRemoval, error) {
	patch, updated := client.MergeFrom(a.From), a.To.DeepCopy()
	if !slices.Equal(a.From.Finalizers, a.To.Finalizers) {
		patch = client.MergeFromWithOptions(a.From, client.MergeFromWithOptimisticLock{})
	}
	if err := r.Live.Patch(ctx, updated, patch); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("updating removal %s: %w", updated.Name, err)
	}
	return updated, nil
}
