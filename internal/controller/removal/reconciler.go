// Package removal is the controller of NodeRemovals. It does the I/O: load, observe, save and execute.
// What happens next is decided by lifecycle.Decide, and every action is safe to repeat after a crash.
package removal

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/lifecycle"
	"github.com/nodeshed/nodeshed/internal/shard"
	"github.com/nodeshed/nodeshed/internal/workload"
)

const (
	finalizer = "nodeshed.io/removal"
	// reconcileTimeout keeps a request that never returns from holding a worker.
	reconcileTimeout = time.Minute

	workers           = 32
	workersPerCluster = 16
)

// errQueued ends the reconcile of a removal that others of its cluster are ahead of. It is woken when it reaches the front.
var errQueued = errors.New("other removals of the cluster come first")

// Reconciler runs the removals of every cluster.
type Reconciler struct {
	Options
	life        context.Context
	acquirer    shard.Acquirer
	connections *workload.Connections
	*tracker
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	key := req.NamespacedName
	ctx, cancel := context.WithTimeout(log.IntoContext(ctx, log.FromContext(ctx).WithValues("removal", key.String())), reconcileTimeout)
	defer cancel()
	ours, wakeAt, err := r.acquire(ctx, key)
	if ours {
		wakeAt, err = r.reconcile(ctx, key)
	}
	if errors.Is(err, errQueued) {
		return ctrl.Result{}, nil
	}
	// One that was cancelled, or failed before its guards, must not hold up those behind it.
	r.reviews.Leave(key)
	r.workers.Leave(key)
	switch {
	case apierrors.IsConflict(err):
		log.FromContext(ctx).V(1).Info("Looking again after a conflict", "error", err.Error())
		return ctrl.Result{RequeueAfter: 20 * time.Millisecond}, nil
	case err != nil || wakeAt.IsZero():
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: max(wakeAt.Sub(r.Clock.Now()), time.Millisecond)}, nil
}

// acquire reports whether this operator is to work on a removal. If not, it may say when to ask again.
func (r *Reconciler) acquire(ctx context.Context, key types.NamespacedName) (ours bool, retryAt time.Time, err error) {
	r.stopWatching(key)
	removal, err := r.Store.Peek(ctx, key)
	if err != nil || r.Shard.Owns(removal) {
		return client.IgnoreNotFound(err) == nil, retryAt, client.IgnoreNotFound(err)
	}
	r.Store.Forget(key)
	r.release(key)
	if !removal.Status.Phase.Finished() {
		r.watchForeign(key, fleet.ClusterOf(removal))
	}
	return r.acquirer.Acquire(ctx, removal)
}

func (r *Reconciler) reconcile(ctx context.Context, key types.NamespacedName) (wakeAt time.Time, err error) {
	removal, err := r.Store.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		r.release(key)
		return wakeAt, nil
	} else if err != nil {
		return wakeAt, err
	}
	// The owner may be newer than the cache that acquire read.
	if !removal.Status.Phase.Finished() && r.Shard.Owns(removal) {
		state := r.track(r.life, removal)
		// New requests have a queue of their own, for their review.
		if removal.Status.Phase == v1.PhaseRunning && !r.workers.Join(fleet.ClusterOf(removal), key) {
			return wakeAt, errQueued
		}
		defer r.workers.Leave(key)
		run := &run{Reconciler: r, state: state, saved: removal, savedStatus: removal.Status}
		wakeAt, err = run.untilDone(ctx)
		removal = run.saved
	}
	if err == nil && removal.Status.Phase.Finished() {
		r.release(key)
		return r.retire(ctx, removal)
	}
	return wakeAt, err
}

// release frees what the process holds for a removal that it no longer runs.
func (r *Reconciler) release(key types.NamespacedName) {
	r.untrack(key)
	r.connections.Leave(key)
}

// retire lets a finished removal be deleted, takes it out of what is read, and deletes it when it expires.
func (r *Reconciler) retire(ctx context.Context, removal *v1.NodeRemoval) (wakeAt time.Time, err error) {
	if removal, err = r.answerLateEdit(ctx, removal); err != nil {
		return wakeAt, client.IgnoreNotFound(err)
	}
	consulted := false
	if !metav1.HasLabel(removal.ObjectMeta, v1.LabelFinished) {
		if consulted, err = r.Store.NeededByRunningPeer(ctx, removal); err != nil {
			return wakeAt, err
		}
	}
	removal, err = r.Store.PatchMetadata(ctx, removal, func(m *metav1.ObjectMeta) {
		m.Finalizers = slices.DeleteFunc(m.Finalizers, func(f string) bool { return f == finalizer })
		if !consulted {
			metav1.SetMetaDataLabel(m, v1.LabelFinished, "true")
		}
	})
	if err != nil {
		return wakeAt, client.IgnoreNotFound(err)
	}
	if consulted {
		wakeAt = r.Clock.Now().Add(lifecycle.ResyncEvery)
	}
	if expiry, err := r.Retention.Expiry(ctx, r.Live, removal, r.Clock.Now()); expiry.IsZero() || r.Clock.Now().Before(expiry) {
		return earliest(wakeAt, expiry), err
	}
	return time.Time{}, client.IgnoreNotFound(r.Store.Delete(ctx, removal))
}

// answerLateEdit keeps kubectl wait from waiting for good, since that ignores the conditions of an earlier generation.
func (r *Reconciler) answerLateEdit(ctx context.Context, removal *v1.NodeRemoval) (*v1.NodeRemoval, error) {
	if removal.Status.ObservedGeneration >= removal.Generation || removal.DeletionTimestamp != nil {
		return removal, nil
	}
	status := removal.Status.DeepCopy()
	status.ObservedGeneration = removal.Generation
	for i := range status.Conditions {
		status.Conditions[i].ObservedGeneration = removal.Generation
	}
	if status.Phase != v1.PhaseSucceeded || removal.Spec.DryRun {
		status.Message = audit.TooLate(status.Message, audit.KindRemoval)
	}
	return r.Store.UpdateStatus(ctx, removal, status)
}

// earliest ignores a zero time.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
