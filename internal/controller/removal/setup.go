package removal

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/lifecycle"
	"github.com/nodeshed/nodeshed/internal/shard"
	"github.com/nodeshed/nodeshed/internal/store"
	"github.com/nodeshed/nodeshed/internal/workload"
)

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// Options are what a Reconciler works with.
type Options struct {
	// OwnCluster is the cluster that the operator runs in, whether or not it serves that.
	OwnCluster fleet.Key
	Store      *store.Store
	// Live reads past every cache, and writes Events. Cached reads PoolPolicies from a cache, which may lag.
	Live   store.Client
	Cached client.Reader
	Fleet  fleet.Fleet
	Shard  shard.Shard
	Clock  clock.PassiveClock
	// Configure says how to reach each workload cluster.
	Configure workload.Configure
	// OwnRights are those in the cluster that needs no Secret.
	OwnRights workload.Rights
	Retention audit.Retention
	// Notices is nil without a webhook.
	Notices *audit.Notices
}

// New returns a reconciler whose background work ends with life, and logs to its logger. It has a removal
// reconciled again by adding it to the queue. The caller passes the platforms' changes to WakeCluster.
func New(life context.Context, opts Options, q queue) *Reconciler {
	r := &Reconciler{Options: opts, life: life, tracker: newTracker(),
		acquirer: shard.Acquirer{Shard: opts.Shard, Store: opts.Store, Fleet: opts.Fleet, Leases: opts.Live, Clock: opts.Clock}}
	r.connections = workload.NewConnections(life, opts.Configure, opts.OwnRights, r.wake)
	if q != nil {
		r.queue.Store(&q)
	}
	return r
}

// Add is New for a reconciler that a manager runs.
func Add(life context.Context, mgr ctrl.Manager, opts Options) (*Reconciler, error) {
	r := New(life, opts, nil)
	return r, ctrl.NewControllerManagedBy(mgr).Named("removal").
		WatchesRawSource(source.Func(func(_ context.Context, q queue) error {
			r.queue.Store(&q)
			return nil
		})).
		WatchesRawSource(source.Kind(mgr.GetCache(), &v1.NodeRemoval{}, r.OnRemoval())).
		Watches(&v1.PoolPolicy{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, p client.Object) []ctrl.Request {
			r.wakeCluster(fleet.Key{Namespace: p.GetNamespace()}, true)
			return nil
		})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			// A pool may be paused meanwhile, so a failure is never left for long.
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, 5*time.Second),
		}).
		Complete(r)
}

// Connections are those to the workload clusters, for others to share.
func (r *Reconciler) Connections() *workload.Connections { return r.connections }

// OnRemoval wakes a removal for its own edits, and its whole cluster when it frees or takes something.
func (r *Reconciler) OnRemoval() handler.TypedFuncs[*v1.NodeRemoval, ctrl.Request] {
	own := func(removal *v1.NodeRemoval, q queue) {
		q.Add(ctrl.Request{NamespacedName: client.ObjectKeyFromObject(removal)})
	}
	return handler.TypedFuncs[*v1.NodeRemoval, ctrl.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*v1.NodeRemoval], q queue) { own(e.Object, q) },
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*v1.NodeRemoval], q queue) {
			moved := lifecycle.Milestones(&e.ObjectOld.Status) != lifecycle.Milestones(&e.ObjectNew.Status) || shard.OwnerOf(e.ObjectOld) != shard.OwnerOf(e.ObjectNew)
			if committing := lifecycle.CommitProgress(&e.ObjectOld.Status) != lifecycle.CommitProgress(&e.ObjectNew.Status); moved || committing {
				r.wakeCluster(fleet.ClusterOf(e.ObjectNew), committing)
			}
			// A deletion raises the generation too.
			edited := e.ObjectOld.Generation != e.ObjectNew.Generation
			if edited {
				r.hurry(client.ObjectKeyFromObject(e.ObjectNew))
			}
			confirmed := e.ObjectOld.Annotations[v1.AnnotationUnconfirmed] != e.ObjectNew.Annotations[v1.AnnotationUnconfirmed]
			if moved || edited || confirmed || e.ObjectOld.UID != e.ObjectNew.UID {
				own(e.ObjectNew, q)
			}
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*v1.NodeRemoval], q queue) {
			r.Store.Deleted(client.ObjectKeyFromObject(e.Object))
			own(e.Object, q)
			r.wakeCluster(fleet.ClusterOf(e.Object), true)
		},
	}
}
