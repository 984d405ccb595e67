package cloud

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// templates reports what each template's Nodes would be like, for an autoscaler
// that has none to look at. A topology copies a template without its status.
type templates struct{ client client.Client }

func addTemplates(mgr ctrl.Manager) error {
	api := mgr.GetClient()
	return ctrl.NewControllerManagedBy(mgr).For(&SandboxMachineTemplate{}).Complete(reconcile.AsReconciler(api, templates{api}))
}

func (t templates) Reconcile(ctx context.Context, before *SandboxMachineTemplate) (ctrl.Result, error) {
	capacity, err := before.Spec.Template.Spec.Capacity()
	if err != nil {
		return ctrl.Result{}, reconcile.TerminalError(err)
	}
	after := *before
	after.Status = TemplateStatus{Capacity: capacity, NodeInfo: NodeInfo{Architecture: Architecture, OperatingSystem: operatingSystem}}
	if equality.Semantic.DeepEqual(before.Status, after.Status) {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, client.IgnoreNotFound(t.client.Patch(ctx, &after, client.MergeFrom(before)))
}
