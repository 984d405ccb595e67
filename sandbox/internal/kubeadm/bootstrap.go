package kubeadm

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// bootstrap is a stand-in for the kubeadm bootstrap provider. Simulated VMs need no data to boot.
type bootstrap struct{ client client.Client }

// AddBootstrap runs the stand-in in the management cluster's manager.
func AddBootstrap(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&bootstrapv1.KubeadmConfig{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		Complete(reconcile.AsReconciler(mgr.GetClient(), bootstrap{mgr.GetClient()}))
}

func (b bootstrap) Reconcile(ctx context.Context, config *bootstrapv1.KubeadmConfig) (ctrl.Result, error) {
	if config.Status.DataSecretName != "" {
		return ctrl.Result{}, nil
	}
	if _, ok := config.Labels[clusterv1.MachineControlPlaneLabel]; ok {
		// Without this the controller would ask the node's API server for its certificate.
		before := config.DeepCopy()
		expiry := config.CreationTimestamp.AddDate(1, 0, 0).Format(time.RFC3339)
		metav1.SetMetaDataAnnotation(&config.ObjectMeta, clusterv1.MachineCertificatesExpiryDateAnnotation, expiry)
		if err := b.client.Patch(ctx, config, client.MergeFrom(before)); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
	}
	before := config.DeepCopy()
	config.Status.DataSecretName, config.Status.Initialization.DataSecretCreated = "unused", new(true)
	config.Status.Conditions = []metav1.Condition{{
		Type: clusterv1.ReadyCondition, Status: metav1.ConditionTrue, Reason: clusterv1.ReadyReason, LastTransitionTime: metav1.Now(),
	}}
	return ctrl.Result{}, client.IgnoreNotFound(b.client.Status().Patch(ctx, config, client.MergeFrom(before)))
}
