// Package maintenance looks after the nodes that the action Drain has left cordoned. It shows on each Node
// who drained it, keeps autoscalers away, uncordons it when its time is up, and cleans up once anyone has.
//
// The record is an annotation on the Machine. A maintenance may last for weeks, so the few Nodes are polled, which needs no cache of their cluster.
package maintenance

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/workload"
)

const (
	pollEvery        = 5 * time.Second
	reconcileTimeout = 30 * time.Second
	// gather lets one pass serve a burst of changes.
	gather = 100 * time.Millisecond
)

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// Reconciler takes requests that name a cluster.
type Reconciler struct {
	fleet     fleet.Fleet
	configure workload.Configure
	clock     clock.PassiveClock
	queue     queue
	// polls has a *poll for each cluster with a machine in maintenance.
	polls sync.Map
}

// poll is what one cluster's reconciles share.
type poll struct {
	api kubernetes.Interface
	at  time.Time
	// seen are the maintenances as they were then.
	seen []v1.Maintenance
}

// Add runs the reconciler in a manager, for a fleet that has only this operator's clusters. The caller passes the platforms' changes to WakeCluster.
func Add(mgr ctrl.Manager, platforms fleet.Fleet, configure workload.Configure, clock clock.PassiveClock) (*Reconciler, error) {
	// The queue is made here, so that it holds the changes that come before the controller starts.
	q := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](gather, 30*time.Second))
	r := &Reconciler{fleet: platforms, configure: configure, clock: clock, queue: q}
	return r, ctrl.NewControllerManagedBy(mgr).Named("maintenance").
		WatchesRawSource(source.Func(func(context.Context, queue) error { return nil })).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, NewQueue: func(string, workqueue.TypedRateLimiter[ctrl.Request]) queue { return q }}).
		Complete(r)
}

// WakeCluster has a cluster looked at again.
func (r *Reconciler) WakeCluster(cluster fleet.Key) {
	if cluster.Name != "" {
		r.queue.AddAfter(ctrl.Request{NamespacedName: cluster}, gather)
	}
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	c, err := r.fleet.Cluster(ctx, req.NamespacedName, true)
	if err != nil && !errors.Is(err, fleet.ErrNotInstalled) {
		return ctrl.Result{}, err
	}
	var machines []*fleet.Machine
	var current []v1.Maintenance
	if c != nil && !c.Deleting {
		for _, m := range c.Machines {
			if m.Maintenance != nil && !m.Deleting {
				machines, current = append(machines, m), append(current, *m.Maintenance)
			}
		}
	}
	if len(machines) == 0 {
		r.polls.Delete(req.NamespacedName)
		return ctrl.Result{}, nil
	}

	stored, _ := r.polls.LoadOrStore(req.NamespacedName, &poll{})
	p := stored.(*poll)
	if wait := pollEvery - r.clock.Since(p.at); wait > 0 && equality.Semantic.DeepEqual(p.seen, current) {
		return ctrl.Result{RequeueAfter: wait}, nil
	}
	p.at, p.seen = r.clock.Now(), current
	if p.api == nil {
		if p.api, err = workload.Dial(ctx, func(ctx context.Context) (*rest.Config, error) { return r.configure(ctx, c) }); err != nil {
			p.api = nil
			return ctrl.Result{}, err
		}
	}
	for _, m := range machines {
		logger := log.FromContext(ctx).WithValues("removal", c.Namespace+"/"+m.Maintenance.Removal, "action", "Maintain")
		err = errors.Join(err, r.maintain(log.IntoContext(ctx, logger), p.api, c, m))
	}
	if err != nil {
		p.api = nil // its kubeconfig may have changed
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: pollEvery}, nil
}

func (r *Reconciler) maintain(ctx context.Context, api kubernetes.Interface, c *fleet.Cluster, m *fleet.Machine) error {
	node, err := api.CoreV1().Nodes().Get(ctx, m.Node, metav1.GetOptions{})
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err != nil || !workload.Belongs(node, m.MachineRef) {
		node = nil
	}
	switch next(m.Maintenance, node, r.clock.Now()) {
	case uncordon:
		// The cache may lack a second drain, which has moved the end.
		live, err := r.fleet.Cluster(ctx, c.Key, false)
		if live == nil || !slices.ContainsFunc(live.Machines, func(now *fleet.Machine) bool {
			return now.UID == m.UID && !now.Deleting && now.Maintenance != nil && now.Maintenance.Removal == m.Maintenance.Removal
		}) {
			return err
		}
		if err := drain.Reopen(ctx, api, node); err != nil {
			return err
		}
		fallthrough
	case end:
		if err := drain.EndMaintenance(ctx, api, node); err != nil {
			return err
		}
		log.FromContext(ctx).Info("The maintenance has ended", "node", m.Node)
		return c.Driver.SetMaintenance(ctx, c.Key, m.MachineRef, m.Maintenance, nil)
	case reportOverdue:
		log.FromContext(ctx).Info("The maintenance is over, and the node stays cordoned since it is not ready", "node", m.Node)
		overdue := *m.Maintenance
		overdue.Overdue = true
		return c.Driver.SetMaintenance(ctx, c.Key, m.MachineRef, m.Maintenance, &overdue)
	case show:
		return drain.ShowMaintenance(ctx, api, node, m.Maintenance)
	}
	return nil
}

type step int

const (
	nothing step = iota
	show
	reportOverdue
	uncordon
	end
)

// next decides what a maintenance needs. node is nil if it is gone.
func next(m *v1.Maintenance, node *corev1.Node, now time.Time) step {
	over := m.Until != nil && !now.Before(m.Until.Time)
	ready, inRemoval := false, false
	if node != nil {
		_, inRemoval = drain.CordonedBy(node)
		ready = workload.Readiness(node) == corev1.ConditionTrue
	}
	switch {
	case node != nil && !node.Spec.Unschedulable && !inRemoval:
		return end
	case over && ready && !inRemoval:
		return uncordon
	case over && !ready && !m.Overdue:
		return reportOverdue
	case node != nil:
		return show
	}
	return nothing
}
