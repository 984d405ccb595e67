package keda

import (
	"context"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// AddStandIn runs the controller in a workload cluster's manager.
func AddStandIn(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&ScaledObject{}).Owns(&autoscalingv2.HorizontalPodAutoscaler{}).
		WithOptions(controller.Options{SkipNameValidation: new(true)}).
		Complete(reconcile.AsReconciler(mgr.GetClient(), reconciler{mgr.GetClient()}))
}

type reconciler struct{ client client.Client }

func (r reconciler) Reconcile(ctx context.Context, so *ScaledObject) (ctrl.Result, error) {
	if !so.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, nil
	}
	before := so.DeepCopy()
	if so.Labels[nameLabel] != so.Name {
		metav1.SetMetaDataLabel(&so.ObjectMeta, nameLabel, so.Name)
		return ctrl.Result{}, r.client.Patch(ctx, so, client.MergeFrom(before))
	}
	hpa := desiredHPA(so)
	if err := r.enforce(ctx, hpa); err != nil || so.Status.HPAName == hpa.Name {
		return ctrl.Result{}, err
	}
	so.Status.HPAName = hpa.Name
	return ctrl.Result{}, r.client.Status().Patch(ctx, so, client.MergeFrom(before))
}

// enforce replaces an HPA that differs whole, as KEDA does, so the annotations of others go with the edit.
func (r reconciler) enforce(ctx context.Context, want *autoscalingv2.HorizontalPodAutoscaler) error {
	var found autoscalingv2.HorizontalPodAutoscaler
	err := r.client.Get(ctx, client.ObjectKeyFromObject(want), &found)
	if apierrors.IsNotFound(err) {
		return client.IgnoreAlreadyExists(r.client.Create(ctx, want))
	}
	if err != nil || upToDate(&found, want) {
		return err
	}
	want.ResourceVersion = found.ResourceVersion
	return r.client.Update(ctx, want)
}

// upToDate tolerates further labels. It tolerates further annotations only if the ScaledObject has some itself.
func upToDate(found, want *autoscalingv2.HorizontalPodAutoscaler) bool {
	strayAnnotations := len(want.Annotations) == 0 && len(found.Annotations) > 0
	return !strayAnnotations && equality.Semantic.DeepEqual(found.Spec, want.Spec) &&
		includes(found.Labels, want.Labels) && includes(found.Annotations, want.Annotations)
}

func includes(all, some map[string]string) bool {
	return labels.SelectorFromValidatedSet(some).Matches(labels.Set(all))
}
