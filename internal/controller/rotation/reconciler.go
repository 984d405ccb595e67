// Package rotation is the controller of NodeRotations. It does the I/O, and internal/rotation decides what happens next.
package rotation

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/rotation"
)

const (
	// reconcileTimeout keeps a request that never returns from holding a worker.
	reconcileTimeout = time.Minute
	// resyncEvery is how often a rotation is looked at although no watch has fired.
	resyncEvery = 30 * time.Second
	// gather lets one pass serve a burst of changes.
	gather = 50 * time.Millisecond
)

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	key := req.NamespacedName
	ctx, cancel := context.WithTimeout(log.IntoContext(ctx, log.FromContext(ctx).WithValues("rotation", key.String())), reconcileTimeout)
	defer cancel()
	wakeAt, err := r.reconcile(ctx, key)
	switch {
	case apierrors.IsConflict(err):
		log.FromContext(ctx).V(1).Info("Looking again after a conflict", "error", err.Error())
		return ctrl.Result{RequeueAfter: gather}, nil
	case err != nil || wakeAt.IsZero():
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: max(wakeAt.Sub(r.Clock.Now()), time.Millisecond)}, nil
}

func (r *Reconciler) reconcile(ctx context.Context, key types.NamespacedName) (wakeAt time.Time, err error) {
	current, err := r.get(ctx, key)
	if err != nil {
		return wakeAt, err
	}
	if current != nil && !current.Status.Phase.Finished() {
		state := r.track(current)
		if ours, err := r.serves(ctx, current); !ours {
			state.answered = false // another operator writes the status now
			r.connections.Leave(key)
			return wakeAt, err
		}
		run := &run{Reconciler: r, state: state, saved: current}
		if wakeAt, err = run.untilDone(ctx); err != nil || !run.saved.Status.Phase.Finished() {
			return wakeAt, err
		}
		current = run.saved
	}
	r.connections.Leave(key)
	if err := r.orphanRemovals(ctx, key); err != nil || current == nil {
		return time.Time{}, err
	}
	return r.retire(ctx, current)
}

// get returns nil for a rotation that is gone. A cache may lag, so it never returns one that is older than this process's last write.
func (r *Reconciler) get(ctx context.Context, key types.NamespacedName) (*v1.NodeRotation, error) {
	all, err := r.Rotations(ctx, fleet.Query{Namespace: key.Namespace, Cached: true})
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(r v1.NodeRotation) bool { return r.Name == key.Name })
	r.mu.Lock()
	defer r.mu.Unlock()
	if i < 0 || all[i].Status.Phase.Finished() {
		delete(r.running, key)
	}
	if i < 0 {
		return nil, nil
	}
	if s := r.running[key]; s != nil && s.written != nil && s.written.UID == all[i].UID {
		if order, _ := resourceversion.CompareResourceVersion(s.written.ResourceVersion, all[i].ResourceVersion); order > 0 {
			return s.written, nil
		}
	}
	return all[i].DeepCopy(), nil
}

// serves goes by the cluster's labels. Should two operators run a rotation at once while those change, each write has one winner.
func (r *Reconciler) serves(ctx context.Context, current *v1.NodeRotation) (bool, error) {
	cluster, err := r.Fleet.Cluster(ctx, clusterOf(current), true)
	if err != nil && !errors.Is(err, fleet.ErrNotInstalled) {
		return false, err
	}
	return cluster == nil || cluster.In(r.Selector), nil
}

// orphanRemovals frees the removals of a rotation that was deleted past its finalizer.
func (r *Reconciler) orphanRemovals(ctx context.Context, key types.NamespacedName) error {
	var list v1.NodeRemovalList
	if err := r.Cached.List(ctx, &list, client.InNamespace(key.Namespace), client.HasLabels{v1.LabelRotation}, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for i := range list.Items {
		removal := &list.Items[i]
		if removal.Annotations[v1.AnnotationRotation] != key.Name || !controllerutil.ContainsFinalizer(removal, v1.FinalizerRotation) {
			continue
		}
		// The cache may not show its rotation yet.
		owner := &v1.NodeRotation{}
		if err := r.Live.Get(ctx, key, owner); client.IgnoreNotFound(err) != nil {
			return err
		}
		if string(owner.UID) == removal.Labels[v1.LabelRotation] && !owner.Status.Phase.Finished() {
			continue
		}
		if _, err := r.updateRemoval(ctx, rotation.Orphan(removal)); err != nil {
			return err
		}
	}
	return nil
}

// retire lets a finished rotation be deleted, and deletes it when it expires.
func (r *Reconciler) retire(ctx context.Context, finished *v1.NodeRotation) (wakeAt time.Time, err error) {
	if finished, err = r.setFinalizer(ctx, finished, controllerutil.RemoveFinalizer); err != nil {
		return wakeAt, client.IgnoreNotFound(err)
	}
	if err := r.answerLateEdit(ctx, finished); err != nil {
		return wakeAt, client.IgnoreNotFound(err)
	}
	if expiry, err := r.Retention.Expiry(ctx, r.Live, finished, r.Clock.Now()); expiry.IsZero() || r.Clock.Now().Before(expiry) {
		return expiry, err
	}
	return wakeAt, client.IgnoreNotFound(r.Live.Delete(ctx, finished, client.Preconditions{UID: &finished.UID}))
}

// answerLateEdit keeps kubectl wait from waiting for good, since that ignores the conditions of an earlier generation.
func (r *Reconciler) answerLateEdit(ctx context.Context, finished *v1.NodeRotation) error {
	if finished.Status.ObservedGeneration >= finished.Generation || finished.DeletionTimestamp != nil {
		return nil
	}
	answered := finished.DeepCopy()
	status := &answered.Status
	status.ObservedGeneration = finished.Generation
	for i := range status.Conditions {
		status.Conditions[i].ObservedGeneration = finished.Generation
	}
	if status.Phase != v1.PhaseSucceeded || finished.Spec.DryRun {
		status.Message = audit.TooLate(status.Message, audit.KindRotation)
	}
	return r.Live.Status().Update(ctx, answered)
}

func (r *Reconciler) setFinalizer(ctx context.Context, from *v1.NodeRotation, change func(client.Object, string) bool) (*v1.NodeRotation, error) {
	to := from.DeepCopy()
	if !change(to, v1.FinalizerRotation) {
		return from, nil
	}
	return to, r.Live.Patch(ctx, to, client.MergeFromWithOptions(from, client.MergeFromWithOptimisticLock{}))
}

func clusterOf(r *v1.NodeRotation) fleet.Key {
	return fleet.Key{Namespace: r.Namespace, Name: r.Spec.Cluster}
}
