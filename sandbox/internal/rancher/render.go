package rancher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rancher/wrangler/v3/pkg/apply"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// AddStandIn runs the stand-in in the management cluster's manager.
func AddStandIn(mgr ctrl.Manager, c *cloud.Cloud) error {
	api := mgr.GetClient()
	applier, err := apply.NewForConfig(mgr.GetConfig())
	if err != nil {
		return err
	}
	opts := controller.Options{MaxConcurrentReconciles: 8}
	// Like Rancher, it does not hear of an edit to a deployment, and so reverts one only when it next looks at the Cluster.
	comesOrGoes := builder.WithPredicates(predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return false }})
	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).Named("rancher-render").For(&Cluster{}).WithOptions(opts).
			Owns(&clusterv1.Cluster{}, comesOrGoes).
			Watches(&clusterv1.MachineDeployment{}, clusterBy(clusterv1.ClusterNameLabel), comesOrGoes).
			Watches(&cloud.SandboxMachineTemplate{}, clusterBy(clusterv1.ClusterNameLabel), comesOrGoes).
			Complete(reconcile.AsReconciler(api, &renderer{client: api, live: mgr.GetAPIReader(), apply: applier, delays: map[types.UID]*delayLine{}})),
		ctrl.NewControllerManagedBy(mgr).Named("rancher-plan").For(&Cluster{}).WithOptions(opts).
			Watches(&clusterv1.Machine{}, clusterBy(clusterLabel)).Watches(&corev1.Secret{}, clusterBy(clusterLabel)).
			Complete(planner{client: api, cloud: c}),
	)
}

func clusterBy(label string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
		if name := obj.GetLabels()[label]; name != "" {
			return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: name}}}
		}
		return nil
	})
}

// renderer keeps a provisioning Cluster's Cluster API objects as its pools say, but late.
type renderer struct {
	client client.Client
	live   client.Reader
	apply  apply.Apply

	mu     sync.Mutex
	delays map[types.UID]*delayLine
}

func (r *renderer) Reconcile(ctx context.Context, c *Cluster) (result ctrl.Result, err error) {
	// Rancher's own types cannot hold such a Cluster, so it neither renders one nor reports on it.
	if !c.DeletionTimestamp.IsZero() || slices.ContainsFunc(c.pools(), func(p Pool) bool { return p.undecodable() }) {
		return result, nil
	}
	delay, err := time.ParseDuration(cmp.Or(c.Annotations[delayAnnotation], "0"))
	if err != nil {
		return result, reconcile.TerminalError(fmt.Errorf("annotation %s: %w", delayAnnotation, err))
	}
	// Nothing can race with the first rendering, so a delay would only slow the start.
	if !c.Status.Ready {
		delay = 0
	}
	rendered := Condition{Type: "RKECluster", Status: metav1.ConditionTrue}
	if c.Spec.RKEConfig != nil {
		if result.RequeueAfter, err = r.render(ctx, c, delay); err != nil {
			rendered.Status, rendered.Reason, rendered.Message, result = metav1.ConditionFalse, "Error", err.Error(), ctrl.Result{}
		}
	}
	return result, errors.Join(err, report(ctx, r.client, c, func(s *Status) {
		if s.set(rendered); err == nil && result.RequeueAfter == 0 {
			s.Ready, s.ClientSecretName, s.ObservedGeneration = true, c.Name+"-kubeconfig", c.Generation
		}
	}))
}

// report writes a change of the status.
func report(ctx context.Context, api client.Client, c *Cluster, change func(*Status)) error {
	after := c.DeepCopyObject().(*Cluster)
	if change(&after.Status); equality.Semantic.DeepEqual(after.Status, c.Status) {
		return nil
	}
	return unlessChanged(api.Status().Patch(ctx, after, client.MergeFromWithOptions(c, client.MergeFromWithOptimisticLock{})))
}

// render applies the pools as far as they are due, and returns the time until the next change is.
func (r *renderer) render(ctx context.Context, c *Cluster, delay time.Duration) (time.Duration, error) {
	if err := r.renderCluster(ctx, c); err != nil {
		return 0, err
	}
	// One pool's missing config stops them all.
	for _, p := range c.pools() {
		if err := r.findConfig(ctx, client.ObjectKey{Namespace: c.Namespace, Name: p.MachineConfigRef.Name}); err != nil {
			return 0, err
		}
	}
	r.mu.Lock()
	line := cmp.Or(r.delays[c.UID], &delayLine{passed: map[string]Pool{}})
	r.delays[c.UID] = line
	r.mu.Unlock()
	next := line.advance(c.pools(), time.Now(), delay)

	var deployments []runtime.Object
	for _, name := range slices.Sorted(maps.Keys(line.passed)) {
		switch p := line.passed[name]; {
		case !c.older():
			deployments = append(deployments, renderPool(c, p))
		case p.Quantity == nil || *p.Quantity > 0:
			d, err := asV1beta1(renderPool(c, p))
			if err != nil {
				return 0, err
			}
			deployments = append(deployments, d)
		}
	}
	return next, r.apply.WithContext(ctx).WithOwnerKey(client.ObjectKeyFromObject(c).String(), clusterKind).WithSetID("rke-cluster").
		WithDynamicLookup().WithListerNamespace(c.Namespace).WithGVK(deploymentKind(c.older())).ApplyObjects(deployments...)
}

func (r *renderer) findConfig(ctx context.Context, key client.ObjectKey) error {
	if r.client.Get(ctx, key, &cloud.SandboxMachineTemplate{}) == nil {
		return nil
	}
	return r.live.Get(ctx, key, &cloud.SandboxMachineTemplate{})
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
