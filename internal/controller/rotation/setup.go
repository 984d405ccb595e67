package rotation

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/store"
	"github.com/nodeshed/nodeshed/internal/workload"
)

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// Options are what a Reconciler works with.
type Options struct {
	// Store has the removals, and the cluster's lock. Connections are the removal controller's.
	Store       *store.Store
	Connections *workload.Connections
	// Live reads past every cache. Cached reads NodeRemovals and PoolPolicies from a cache.
	Live   client.Client
	Cached client.Reader
	// Rotations lists none where their CRD is missing, so an operator runs without it.
	Rotations func(context.Context, fleet.Query) ([]v1.NodeRotation, error)
	Fleet     fleet.Fleet
	Selector  labels.Selector
	Clock     clock.PassiveClock
	Retention audit.Retention
	// Notices is nil without a webhook.
	Notices *audit.Notices
}

// Reconciler runs the rotations of every cluster.
type Reconciler struct {
	Options
	queue       queue
	connections *workload.Connections

	mu      sync.Mutex
	running map[types.NamespacedName]*state
}

// state is what lasts from one reconcile of a rotation to the next. Losing it loses nothing.
type state struct {
	cluster   fleet.Key
	deadlines *workload.Deadlines
	// written is the rotation as this process last wrote it. It is under the reconciler's lock.
	written *v1.NodeRotation
	// answered is set if this process's last write of the status, conflicts aside, succeeded. No earlier one can then still land.
	answered bool
}

// New returns a reconciler that has a rotation reconciled again by adding it to the queue. The
// caller passes the changes of rotations, removals and policies to OnChange, and the platforms' to WakeCluster.
func New(opts Options, q queue) *Reconciler {
	r := &Reconciler{Options: opts, queue: q, running: map[types.NamespacedName]*state{}}
	r.connections = opts.Connections.For(r.wake)
	return r
}

// Add is New for a reconciler that a manager runs. That passes it the changes of removals and policies.
func Add(mgr ctrl.Manager, opts Options) (*Reconciler, error) {
	// The queue is made here, so that it holds the changes that come before the controller starts.
	q := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, 5*time.Second))
	r := New(opts, q)
	changed := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
		r.OnChange(obj)
		return nil
	})
	return r, ctrl.NewControllerManagedBy(mgr).Named("rotation").
		Watches(&v1.NodeRemoval{}, changed).
		Watches(&v1.PoolPolicy{}, changed).
		WithOptions(controller.Options{MaxConcurrentReconciles: 8, NewQueue: func(string, workqueue.TypedRateLimiter[ctrl.Request]) queue { return q }}).
		Complete(r)
}

// OnChange wakes the rotations that one of nodeshed's own objects concerns.
func (r *Reconciler) OnChange(obj client.Object) {
	switch o := obj.(type) {
	case *v1.NodeRotation:
		r.queue.Add(ctrl.Request{NamespacedName: client.ObjectKeyFromObject(o)})
	case *v1.NodeRemoval:
		if slices.Contains(o.Finalizers, v1.FinalizerRotation) {
			r.wake(types.NamespacedName{Namespace: o.Namespace, Name: o.Annotations[v1.AnnotationRotation]})
		} else {
			r.WakeCluster(fleet.ClusterOf(o))
		}
	default:
		r.WakeCluster(fleet.Key{Namespace: obj.GetNamespace()})
	}
}

// WakeCluster has a cluster's rotations look again; without a name, those of the whole namespace.
func (r *Reconciler) WakeCluster(cluster fleet.Key) {
	var keys []types.NamespacedName
	r.mu.Lock()
	for key, s := range r.running {
		if s.cluster.Namespace == cluster.Namespace && (cluster.Name == "" || cluster.Name == s.cluster.Name) {
			keys = append(keys, key)
		}
	}
	r.mu.Unlock()
	slices.SortFunc(keys, func(a, b types.NamespacedName) int { return strings.Compare(a.Name, b.Name) })
	for _, key := range keys {
		r.wake(key)
	}
}

func (r *Reconciler) wake(key types.NamespacedName) {
	r.queue.AddAfter(ctrl.Request{NamespacedName: key}, gather)
}

func (r *Reconciler) track(current *v1.NodeRotation) *state {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := client.ObjectKeyFromObject(current)
	if s := r.running[key]; s == nil || s.cluster != clusterOf(current) {
		r.running[key] = &state{cluster: clusterOf(current), deadlines: workload.NewDeadlines()}
	}
	return r.running[key]
}
