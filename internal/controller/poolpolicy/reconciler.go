// Package poolpolicy keeps PoolPolicies in force: it puts their hooks and
// annotations on machines, takes them back, adopts deletions that others start, and rotates machines by age.
package poolpolicy

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/management"
	"github.com/nodeshed/nodeshed/internal/policy"
)

const (
	finalizer = "nodeshed.io/policy"
	// gather lets one pass serve the burst of changes that a new machine causes.
	gather = 100 * time.Millisecond
	// statusLag lets one pass over a whole namespace serve the changes of all its clusters.
	statusLag = 2 * time.Second
	// adoptedExpiry is how long the record of an adopted deletion is kept.
	adoptedExpiry = 24 * time.Hour
)

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// Reconciler takes two kinds of request: one that names a cluster, for its
// machines, and one for a whole namespace, whose policies compete for its pools.
type Reconciler struct {
	live   client.Client
	cached client.Reader
	fleet  fleet.Fleet
	shard  labels.Selector
	queue  queue
	// rotations lists a namespace's from a cache.
	rotations func(context.Context, string) ([]v1.NodeRotation, error)
}

// Add runs the reconciler in a manager. The caller passes the platforms' changes to WakeCluster.
func Add(mgr ctrl.Manager, conn *management.Conn, shard labels.Selector) (*Reconciler, error) {
	q := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, 10*time.Second))
	r := &Reconciler{live: conn, cached: mgr.GetCache(), fleet: conn.Fleet, shard: shard, queue: q,
		rotations: func(ctx context.Context, namespace string) ([]v1.NodeRotation, error) {
			return conn.ListRotations(ctx, fleet.Query{Namespace: namespace, Cached: true})
		}}
	namespace := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
		return []ctrl.Request{request(obj.GetNamespace())}
	})
	return r, ctrl.NewControllerManagedBy(mgr).Named("policy").
		Watches(&v1.PoolPolicy{}, namespace).
		Watches(&v1.NodeRemoval{}, namespace, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		// The queue is made here, so that it holds the changes that come before the controller starts.
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, NewQueue: func(string, workqueue.TypedRateLimiter[ctrl.Request]) queue { return q }}).
		Complete(r)
}

func request(namespace string) ctrl.Request {
	return ctrl.Request{NamespacedName: client.ObjectKey{Namespace: namespace}}
}

// WakeCluster has a cluster looked at again.
func (r *Reconciler) WakeCluster(cluster fleet.Key) {
	r.queue.AddAfter(ctrl.Request{NamespacedName: cluster}, gather)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var list v1.PoolPolicyList
	err := r.cached.List(ctx, &list, client.InNamespace(req.Namespace))
	switch {
	case err != nil:
	case req.Name == "":
		err = r.reconcileNamespace(ctx, req.Namespace, list.Items)
	default:
		err = r.reconcileCluster(ctx, req.NamespacedName, list.Items)
	}
	if apierrors.IsConflict(err) {
		return ctrl.Result{RequeueAfter: gather}, nil
	}
	return ctrl.Result{}, err
}

func (r *Reconciler) reconcileCluster(ctx context.Context, key fleet.Key, policies []v1.PoolPolicy) error {
	if len(policies) > 0 {
		r.queue.AddAfter(request(key.Namespace), statusLag)
	}
	c, err := r.fleet.Cluster(ctx, key, true)
	switch {
	case errors.Is(err, fleet.ErrNotInstalled):
		return nil
	case c == nil || !c.In(r.shard):
		return err
	}
	return r.enforce(ctx, c, policies)
}

func (r *Reconciler) reconcileNamespace(ctx context.Context, namespace string, policies []v1.PoolPolicy) error {
	leaving := false
	for i := range policies {
		leaving = leaving || policies[i].DeletionTimestamp != nil
		if policies[i].DeletionTimestamp == nil {
			if err := r.setFinalizer(ctx, &policies[i], controllerutil.AddFinalizer); err != nil {
				return err
			}
		}
	}
	// A policy may only go once no machine has its hook or annotations, which a cache cannot prove.
	clusters, err := r.fleet.Clusters(ctx, fleet.Query{Namespace: namespace, Cached: !leaving})
	if errors.Is(err, fleet.ErrNotInstalled) {
		err = nil
	} else if err != nil {
		return err
	}
	// A policy's status and finalizer are for all the clusters of its namespace, whichever operators serve them.
	awaited := false
	for _, c := range clusters {
		if c.In(r.shard) {
			err = errors.Join(err, r.enforce(ctx, c, policies))
		} else if leaving {
			awaited = awaited || keepsPolicyAnnotations(c, policies)
		}
	}
	if err != nil {
		return err
	}
	for i := range policies {
		if failure := r.record(ctx, &policies[i]); failure != nil {
			err = errors.Join(err, failure)
		} else if policies[i].DeletionTimestamp == nil {
			err = errors.Join(err, r.report(ctx, &policies[i], policies, clusters))
		} else if !awaited {
			err = errors.Join(err, r.setFinalizer(ctx, &policies[i], controllerutil.RemoveFinalizer))
		}
	}
	return err
}

// wantedIn is by pool.
func wantedIn(c *fleet.Cluster, policies []v1.PoolPolicy) map[string]fleet.PolicyAnnotations {
	wanted := map[string]fleet.PolicyAnnotations{}
	for _, pool := range c.Pools {
		// Deleting a cluster is never held up.
		if !c.Deleting {
			wanted[pool.Name] = policy.AnnotationsIn(c, policy.Governing(policies, c.Key, pool))
		}
	}
	return wanted
}

// keepsPolicyAnnotations reports whether a cluster's operator has yet to take something off a machine.
func keepsPolicyAnnotations(c *fleet.Cluster, policies []v1.PoolPolicy) bool {
	wanted := wantedIn(c, policies)
	return slices.ContainsFunc(c.Machines, func(m *fleet.Machine) bool {
		return m.CommittedBy.UID == "" && (m.PolicyAnnotations.Hook && !wanted[m.Pool].Hook || m.PolicyAnnotations.NoDrain && !wanted[m.Pool].NoDrain)
	})
}

func (r *Reconciler) enforce(ctx context.Context, c *fleet.Cluster, policies []v1.PoolPolicy) (err error) {
	wanted := wantedIn(c, policies)
	for _, m := range c.Machines {
		if m.CommittedBy.UID != "" || m.Moving {
			continue
		}
		want := wanted[m.Pool]
		// It is too late to hook a deleting machine, and one without a node has nothing to drain.
		want.Hook = want.Hook && (!m.Deleting || m.PolicyAnnotations.Hook && m.Node != "")
		// The platform may skip the drain already.
		want.NoDrain = want.NoDrain && (m.PolicyAnnotations.NoDrain || ptr.Deref(m.Drain.Enabled, true) && !m.Deleting)
		if want != m.PolicyAnnotations {
			err = errors.Join(err, c.Driver.SetPolicyAnnotations(ctx, c.Key, m.MachineRef, want))
		}
		if want.Hook && m.Deleting {
			err = errors.Join(err, r.adopt(ctx, c, m))
		}
	}
	return errors.Join(err, r.rotateByAge(ctx, c, policies))
}

// adopt creates the removal that drains a deleting machine. Its name comes from the machine, so there is only ever one.
func (r *Reconciler) adopt(ctx context.Context, c *fleet.Cluster, m *fleet.Machine) error {
	removal := &v1.NodeRemoval{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: fleet.Slug("adopt", fleet.DisplayName(m.MachineRef)) + "-" + string(m.UID[:min(len(m.UID), 8)])},
		Spec: v1.NodeRemovalSpec{
			Cluster: c.Name, Action: v1.ActionAdopt, Targets: []v1.Target{{Name: m.Name, UID: m.UID}},
			Reason: "someone else is deleting the machine", ExpireAfter: &metav1.Duration{Duration: adoptedExpiry},
		},
	}
	if err := r.cached.Get(ctx, client.ObjectKeyFromObject(removal), &v1.NodeRemoval{}); !apierrors.IsNotFound(err) {
		return err
	}
	err := r.live.Create(ctx, removal)
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return c.Driver.SetPolicyAnnotations(ctx, c.Key, m.MachineRef, fleet.PolicyAnnotations{})
	}
	return client.IgnoreAlreadyExists(err)
}

func (r *Reconciler) setFinalizer(ctx context.Context, p *v1.PoolPolicy, change func(client.Object, string) bool) error {
	before := p.DeepCopy()
	if !change(p, finalizer) {
		return nil
	}
	return client.IgnoreNotFound(r.live.Patch(ctx, p, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}
