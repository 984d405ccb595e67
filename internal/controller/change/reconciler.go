// Package change is the controller of ClusterChanges. It uncordons for those who cannot reach a cluster, and logs and expires the records.
package change

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/store"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/workload"
)

const (
	reconcileTimeout = 30 * time.Second
	// acceptWithin keeps a request from firing long after its client has given up.
	acceptWithin = 5 * time.Minute
)

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// Reconciler ends each ClusterChange in one pass.
type Reconciler struct {
	Live      client.Client
	Store     *store.Store
	Fleet     fleet.Fleet
	Selector  labels.Selector
	Configure workload.Configure
	Retention audit.Retention

	queue queue
}

// Add runs the reconciler in a manager. The caller passes the records' changes to OnChange.
func (r *Reconciler) Add(mgr ctrl.Manager) error {
	r.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](100*time.Millisecond, 30*time.Second))
	return ctrl.NewControllerManagedBy(mgr).Named("change").
		WatchesRawSource(source.Func(func(context.Context, queue) error { return nil })).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, NewQueue: func(string, workqueue.TypedRateLimiter[ctrl.Request]) queue { return r.queue }}).
		Complete(r)
}

// OnChange has a record looked at now, or when it expires.
func (r *Reconciler) OnChange(obj client.Object) {
	req := ctrl.Request{NamespacedName: client.ObjectKeyFromObject(obj)}
	if c, ok := obj.(*v1.ClusterChange); ok && c.Status.Phase == "" {
		r.queue.Add(req)
	} else if at := r.Retention.Earliest(obj); !at.IsZero() {
		r.queue.AddAfter(req, time.Until(at))
	}
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ctx, cancel := context.WithTimeout(log.IntoContext(ctx, log.FromContext(ctx).WithValues("change", req.String())), reconcileTimeout)
	defer cancel()
	c := &v1.ClusterChange{}
	if err := r.Live.Get(ctx, req.NamespacedName, c); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if c.Status.Phase == "" {
		return ctrl.Result{}, r.finish(ctx, c)
	}
	expiry, err := r.Retention.Expiry(ctx, r.Live, c, time.Now())
	switch left := time.Until(expiry); {
	case expiry.IsZero():
		return ctrl.Result{}, err
	case left > 0:
		return ctrl.Result{RequeueAfter: left}, nil
	}
	return ctrl.Result{}, client.IgnoreNotFound(r.Live.Delete(ctx, c, client.Preconditions{UID: &c.UID}))
}

func (r *Reconciler) finish(ctx context.Context, c *v1.ClusterChange) error {
	c.Status = v1.ClusterChangeStatus{Phase: v1.PhaseSucceeded, Message: c.Spec.Done}
	if c.Spec.Done == "" {
		cluster, err := r.Fleet.Cluster(ctx, fleet.Key{Namespace: c.Namespace, Name: c.Spec.Cluster}, false)
		if err != nil && !errors.Is(err, fleet.ErrNotInstalled) {
			return err
		}
		if cluster != nil && !cluster.In(r.Selector) {
			return nil
		}
		switch done, refusal, err := r.uncordon(ctx, c, cluster); {
		case refusal != nil:
			c.Status = v1.ClusterChangeStatus{Phase: v1.PhaseRefused, Guard: refusal.Guard, Message: refusal.Message}
		case err != nil:
			c.Status = v1.ClusterChangeStatus{Phase: v1.PhaseFailed, Message: err.Error()}
		default:
			c.Status.Message = done
		}
	}
	c.Status.Message, c.Status.FinishedAt = text.Clip(c.Status.Message, 4000), new(metav1.Now())
	// It must be answered even if its cluster has used the time up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if err := r.Live.Status().Update(ctx, c); apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // the watch brings whatever has changed it
	} else if err != nil {
		return fmt.Errorf("recording the status: %w", err)
	}
	audit.OfChange(c).Log(log.FromContext(ctx))
	return nil
}
