package standin

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// Spec is the spec of an operator's main resource.
type Spec interface{ Settings() Settings }

// Step moves one resource on. It may change the status, and may ask to run again after a while.
type Step[S Spec, Status any] func(context.Context, *kube.Resource[S, Status]) (time.Duration, error)

// AddController runs a step whenever a resource changes, or a pod or budget in its namespace, or a node that its pods may use.
func AddController[S Spec, Status any](mgr ctrl.Manager, live client.Client, step Step[S, Status]) error {
	c := controller[S, Status]{cache: mgr.GetCache(), live: live, step: step}
	wake := handler.EnqueueRequestsFromMapFunc(c.affected)
	return ctrl.NewControllerManagedBy(mgr).For(&kube.Resource[S, Status]{}).
		Watches(&corev1.Pod{}, wake).
		Watches(&policyv1.PodDisruptionBudget{}, wake, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&corev1.Node{}, wake, builder.WithPredicates(predicate.Or(predicate.Predicate(predicate.LabelChangedPredicate{}), nodeSpecChanged))).
		Complete(c)
}

var nodeSpecChanged predicate.Predicate = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	return !equality.Semantic.DeepEqual(e.ObjectOld.(*corev1.Node).Spec, e.ObjectNew.(*corev1.Node).Spec)
}}

type controller[S Spec, Status any] struct {
	cache client.Reader
	live  client.Client
	step  Step[S, Status]
}

func (c controller[S, Status]) affected(ctx context.Context, changed client.Object) (requests []ctrl.Request) {
	var list kube.List[kube.Resource[S, Status], *kube.Resource[S, Status]]
	if err := c.cache.List(ctx, &list, client.InNamespace(changed.GetNamespace())); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Listing a stand-in's resources")
	}
	_, isNode := changed.(*corev1.Node)
	for _, r := range list.Items {
		if !isNode || labels.SelectorFromSet(r.Spec.Settings().Template.Spec.NodeSelector).Matches(labels.Set(changed.GetLabels())) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&r)})
		}
	}
	return requests
}

func (c controller[S, Status]) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	before := &kube.Resource[S, Status]{}
	if err := c.live.Get(ctx, req.NamespacedName, before); err != nil || before.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	after := before.DeepCopy()
	wait, err := c.step(ctx, after)
	if err != nil {
		return ctrl.Result{}, err
	}
	if !equality.Semantic.DeepEqual(before.Status, after.Status) {
		if err := c.live.Patch(ctx, after, client.MergeFrom(before)); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
	}
	return ctrl.Result{RequeueAfter: wait}, nil
}

// Until is how long a step has to wait for a moment: 0 once it has come.
func Until(t *metav1.MicroTime) time.Duration { return max(0, time.Until(t.Time)) }
