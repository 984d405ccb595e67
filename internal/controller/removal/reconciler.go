// Package removal carries out NodeRemovals. Each reconcile is one pass over a
// short list of steps, every one of which is safe to repeat after a crash.
package removal

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/workload"
)

const (
	finalizer = "nodeshed.io/removal"
	// passTimeout keeps a request that never returns from holding a worker.
	passTimeout = time.Minute
	// reportTimeout is for saying what went wrong, also in a pass that has timed out.
	reportTimeout = 10 * time.Second
	// requeueEvery has a removal look again although no watch has fired.
	requeueEvery = 30 * time.Second

	workers           = 32
	workersPerCluster = 16
)

// Reconciler runs the removals of every cluster.
type Reconciler struct {
	life        context.Context
	live        client.Client
	cached      client.Reader
	fleet       fleet.Fleet
	share       Share
	clock       clock.PassiveClock
	connections *workload.Connections
	*tracker
}

// steps run in this order on every pass. Each works on the machines that are
// ready for it, so one machine's wait, or one step's error, holds up no other.
func (p *pass) steps() []func(context.Context) error {
	return []func(context.Context) error{
		p.observe,           // cancelled? taken by someone else?
		p.admit,             // as many as may be out of service at once
		p.cordon,            // before any pod moves
		p.begin,             // once load balancers have had their time
		p.drain,             // evict, and escalate at the timeout
		p.detach,            // wait for volumes
		p.commit,            // the point of no return
		p.undo,              // when stopping, restore what has not passed that point
		p.awaitGone,         // the machine, then its Node and what was left on it
		p.awaitReplacements, // for that action
		p.deletePool,        // for that action
		p.finish,
	}
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	ours, wakeAt, err := r.takeUp(ctx, req.NamespacedName)
	if ours {
		wakeAt, err = r.work(ctx, req.NamespacedName)
	}
	if errors.Is(err, errInLine) {
		err = nil
	} else {
		// One that was cancelled, or failed before its guards, must not hold up those behind it.
		r.guarding.leave(req.NamespacedName)
		r.passing.leave(req.NamespacedName)
	}
	switch {
	case apierrors.IsConflict(err):
		// Routine: every write is conditional. Look again.
		return ctrl.Result{RequeueAfter: 20 * time.Millisecond}, nil
	case err != nil || wakeAt.IsZero():
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: max(wakeAt.Sub(r.clock.Now()), time.Millisecond)}, nil
}

func (r *Reconciler) work(ctx context.Context, key types.NamespacedName) (wakeAt time.Time, err error) {
	removal, err := r.load(ctx, key)
	if err != nil {
		if apierrors.IsNotFound(err) {
			r.connections.Leave(key)
		}
		return wakeAt, client.IgnoreNotFound(err)
	}
	// A claim may be newer than the cache that takeUp read.
	if !removal.Status.Phase.Finished() && r.share.Holds(removal) {
		// A new request takes no lock, and its client waits for an answer.
		if removal.Status.Phase != "" && !r.passing.join(clusterOf(removal), key) {
			return wakeAt, errInLine
		}
		defer r.passing.leave(key)
		p := r.newPass(removal)
		err = p.run(ctx)
		p.due(r.clock.Now().Add(requeueEvery))
		removal, wakeAt = p.saved, p.wakeAt
	}
	if err == nil && removal.Status.Phase.Finished() {
		r.connections.Leave(key)
		return r.retire(ctx, removal)
	}
	return wakeAt, err
}

func (p *pass) run(ctx context.Context) error {
	// A commit holds its pool, so it does not wait longer for a request that hung.
	committing := slices.ContainsFunc(p.Status.Pools, func(pool v1.PoolStatus) bool { return pool.Commit != nil })
	ctx, hurry := p.memory.deadlines.Bound(ctx, !committing && meta.IsStatusConditionTrue(p.Status.Conditions, v1.ConditionBlocked))
	defer hurry()
	p.memory.hurry.Store(&hurry)
	err := p.look(ctx)
	if err == nil && p.Status.Phase != v1.PhaseRunning {
		err = p.accept(ctx)
	}
	if err == nil && p.Status.Phase == v1.PhaseRunning {
		for _, step := range p.steps() {
			// Nothing may be done on a state that could not be recorded.
			if err = errors.Join(err, step(ctx)); p.unsaved {
				return err
			}
		}
	}
	if p.unsaved || apierrors.IsConflict(err) || errors.Is(err, errInLine) {
		return err
	}
	reporting, cancel := context.WithTimeout(log.IntoContext(p.life, log.FromContext(ctx)), reportTimeout)
	defer cancel()
	return errors.Join(err, p.report(reporting, err))
}

// retire lets a finished removal be deleted, and deletes it when it expires.
func (r *Reconciler) retire(ctx context.Context, removal *v1.NodeRemoval) (time.Time, error) {
	before := removal
	if removal = removal.DeepCopy(); controllerutil.RemoveFinalizer(removal, finalizer) {
		if err := r.live.Patch(ctx, removal, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
			return time.Time{}, client.IgnoreNotFound(err)
		}
	}
	if removal.Spec.ExpireAfter == nil || removal.Status.FinishedAt == nil {
		return time.Time{}, nil
	}
	if expiry := removal.Status.FinishedAt.Add(removal.Spec.ExpireAfter.Duration); r.clock.Now().Before(expiry) {
		return expiry, nil
	}
	return time.Time{}, client.IgnoreNotFound(r.live.Delete(ctx, removal, client.Preconditions{UID: &removal.UID, ResourceVersion: &removal.ResourceVersion}))
}
