package removal

import (
	"context"
	"fmt"
	"strings"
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
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/workload"
)

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// Options are what a Reconciler works with.
type Options struct {
	// Live reads past every cache, and writes.
	Live client.Client
	// Cached reads NodeRemovals and PoolPolicies from a cache, which may lag.
	Cached client.Reader
	Fleet  fleet.Fleet
	Share  Share
	Clock  clock.PassiveClock
	// Configure says how to reach each workload cluster.
	Configure workload.Configure
}

// New returns a reconciler whose background work ends with life. It has a removal reconciled again by adding it to the queue.
func New(life context.Context, opts Options, q queue) *Reconciler {
	r := &Reconciler{life: life, live: opts.Live, cached: opts.Cached, fleet: opts.Fleet, share: opts.Share, clock: opts.Clock, tracker: newTracker()}
	r.connections = workload.NewConnections(life, opts.Configure, r.wake)
	if q != nil {
		r.queue.Store(&q)
	}
	return r
}

// Add runs the reconciler in a manager. The caller passes the platforms' changes to WakeCluster.
func Add(life context.Context, mgr ctrl.Manager, live client.Client, platforms fleet.Fleet, share Share, configure workload.Configure) (*Reconciler, error) {
	r := New(life, Options{Live: live, Cached: mgr.GetCache(), Fleet: platforms, Share: share, Clock: clock.RealClock{}, Configure: configure}, nil)
	return r, ctrl.NewControllerManagedBy(mgr).Named("removal").
		WatchesRawSource(source.Func(func(_ context.Context, q queue) error {
			r.queue.Store(&q)
			return nil
		})).
		WatchesRawSource(source.Kind(mgr.GetCache(), &v1.NodeRemoval{}, r.OnRemoval())).
		Watches(&v1.PoolPolicy{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, p client.Object) []ctrl.Request {
			r.WakeCluster(fleet.Key{Namespace: p.GetNamespace()})
			return nil
		})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			// A pool may be paused meanwhile, so a failure is never left for long.
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, 5*time.Second),
		}).
		Complete(r)
}

// Reachable reports whether each workload cluster in use answers.
func (r *Reconciler) Reachable() map[fleet.Key]bool { return r.connections.Reachable() }

// OnRemoval wakes a removal for its own edits, and its whole cluster when it frees or takes something.
func (r *Reconciler) OnRemoval() handler.TypedFuncs[*v1.NodeRemoval, ctrl.Request] {
	own := func(removal *v1.NodeRemoval, q queue) {
		q.Add(ctrl.Request{NamespacedName: client.ObjectKeyFromObject(removal)})
	}
	return handler.TypedFuncs[*v1.NodeRemoval, ctrl.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*v1.NodeRemoval], q queue) { own(e.Object, q) },
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*v1.NodeRemoval], q queue) {
			moved := milestones(&e.ObjectOld.Status) != milestones(&e.ObjectNew.Status) || claimOn(e.ObjectOld) != claimOn(e.ObjectNew)
			if moved {
				r.WakeCluster(clusterOf(e.ObjectNew))
			}
			// A deletion raises the generation too.
			edited := e.ObjectOld.Generation != e.ObjectNew.Generation
			if edited {
				r.hurry(client.ObjectKeyFromObject(e.ObjectNew))
			}
			if moved || edited || e.ObjectOld.UID != e.ObjectNew.UID {
				own(e.ObjectNew, q)
			}
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*v1.NodeRemoval], q queue) {
			r.setRecording(client.ObjectKeyFromObject(e.Object), nil)
			own(e.Object, q)
			r.WakeCluster(clusterOf(e.Object))
		},
	}
}

// milestones sums up the part of a status that other removals depend on.
func milestones(s *v1.NodeRemovalStatus) string {
	var b strings.Builder
	if s.Phase != v1.PhasePending {
		b.WriteString(string(s.Phase))
	}
	for i := range s.Machines {
		b.WriteString(string(s.Machines[i].State) + s.Machines[i].Replacement)
	}
	for _, pool := range s.Pools {
		fmt.Fprint(&b, pool.Commit)
	}
	return b.String()
}

func clusterOf(removal *v1.NodeRemoval) fleet.Key {
	return fleet.Key{Namespace: removal.Namespace, Name: removal.Spec.Cluster}
}
