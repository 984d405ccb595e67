package rancher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// AddStandIn runs the stand-in in the management cluster's manager.
func AddStandIn(mgr ctrl.Manager, c *cloud.Cloud) error {
	api := mgr.GetClient()
	opts := controller.Options{MaxConcurrentReconciles: 8}
	itsCluster := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
		if name := obj.GetLabels()[clusterLabel]; name != "" {
			return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: name}}}
		}
		return nil
	})
	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).Named("rancher-render").For(&Cluster{}).WithOptions(opts).
			Owns(&clusterv1.Cluster{}).Owns(&clusterv1.MachineDeployment{}).
			Complete(reconcile.AsReconciler(api, &renderer{client: api, waiting: map[types.UID]backlog{}})),
		ctrl.NewControllerManagedBy(mgr).Named("rancher-plan").For(&Cluster{}).WithOptions(opts).
			Watches(&clusterv1.Machine{}, itsCluster).Watches(&corev1.Secret{}, itsCluster).
			Complete(reconcile.AsReconciler(api, planner{client: api, cloud: c})),
	)
}

// renderer keeps a provisioning Cluster's Cluster API objects as its pools say, but late.
type renderer struct {
	client client.Client

	mu      sync.Mutex
	waiting map[types.UID]backlog
}

// backlog holds, by deployment, the writes that are waiting out the delay.
type backlog map[string]change

// change brings one deployment in line with its pool, which is nil if it has left the list.
type change struct {
	pool  *Pool
	since time.Time
	write func(context.Context) error
}

func (r *renderer) Reconcile(ctx context.Context, c *Cluster) (ctrl.Result, error) {
	if !c.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, nil
	}
	delay, err := time.ParseDuration(cmp.Or(c.Annotations[delayAnnotation], "0"))
	if err != nil {
		return ctrl.Result{}, reconcile.TerminalError(fmt.Errorf("annotation %s: %w", delayAnnotation, err))
	}
	// Nothing can race with the first rendering, so a delay would only slow the start.
	if !c.Status.Ready {
		delay = 0
	}
	if c.Spec.RKEConfig != nil {
		if err := r.renderCluster(ctx, c); err != nil {
			return ctrl.Result{}, err
		}
		if wait, err := r.renderPools(ctx, c, delay); err != nil || wait > 0 {
			return ctrl.Result{RequeueAfter: wait}, err
		}
	}
	after := *c
	after.Status = Status{Ready: true, ClientSecretName: c.Name + "-kubeconfig", ObservedGeneration: c.Generation}
	if after.Status == c.Status {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, r.client.Status().Patch(ctx, &after, client.MergeFrom(c))
}

func (r *renderer) renderCluster(ctx context.Context, c *Cluster) error {
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(c), &clusterv1.Cluster{}); !apierrors.IsNotFound(err) {
		return err
	}
	spec := fleetfile.Cluster{Namespace: c.Namespace, Name: c.Name}
	cluster := capi.Cluster(spec)
	cluster.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(c, clusterKind)}
	return kube.Ensure(ctx, r.client, capi.Network(spec), cluster)
}

// renderPools makes the changes that are due, and returns the time until the next.
func (r *renderer) renderPools(ctx context.Context, c *Cluster, delay time.Duration) (next time.Duration, err error) {
	changes, err := r.changes(ctx, c)
	if err != nil {
		return 0, err
	}
	r.mu.Lock()
	earlier := r.waiting[c.UID]
	r.waiting[c.UID] = changes
	r.mu.Unlock()

	for name, ch := range changes {
		// A further edit of the pool starts its wait again, so none lands early.
		if was, ok := earlier[name]; ok && equality.Semantic.DeepEqual(was.pool, ch.pool) {
			ch.since = was.since
			changes[name] = ch
		}
		if wait := time.Until(ch.since.Add(delay)); wait > 0 {
			next = min(cmp.Or(next, wait), wait)
		} else if failure := ch.write(ctx); failure != nil {
			err = errors.Join(err, failure)
		} else {
			delete(changes, name)
		}
	}
	return next, err
}

func (r *renderer) changes(ctx context.Context, c *Cluster) (backlog, error) {
	var list clusterv1.MachineDeploymentList
	if err := r.client.List(ctx, &list, client.InNamespace(c.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: c.Name}); err != nil {
		return nil, err
	}
	now, changes, rendered := time.Now(), backlog{}, map[string]*clusterv1.MachineDeployment{}
	for _, d := range list.Items {
		if metav1.IsControlledBy(&d, c) {
			rendered[d.Name] = &d
		}
	}
	for _, p := range c.Spec.RKEConfig.MachinePools {
		name := joinName(c.Name, p.Name)
		have := rendered[name]
		delete(rendered, name)
		want := cmp.Or(have.DeepCopy(), &clusterv1.MachineDeployment{})
		renderPool(want, c, p)
		if have == nil {
			changes[name] = change{&p, now, func(ctx context.Context) error { return kube.Ensure(ctx, r.client, want) }}
		} else if !equality.Semantic.DeepEqual(have, want) {
			changes[name] = change{&p, now, func(ctx context.Context) error { return r.client.Patch(ctx, want, client.MergeFrom(have)) }}
		}
	}
	for name, d := range rendered {
		if d.DeletionTimestamp.IsZero() {
			changes[name] = change{nil, now, func(ctx context.Context) error { return client.IgnoreNotFound(r.client.Delete(ctx, d)) }}
		}
	}
	return changes, nil
}
