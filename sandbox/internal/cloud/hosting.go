package cloud

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// SandboxCluster stands for a cluster's network, which is always there.
type SandboxCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            Status `json:"status"`
}

// SandboxControlPlane is a control plane that the cloud hosts, without
// machines. A topology needs a control plane of some kind, and this one is free.
type SandboxControlPlane struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Version string `json:"version"`
	} `json:"spec"`
	Status struct {
		Version string `json:"version"`
		// Hosted makes Cluster API drain and delete Nodes with no control-plane Machine.
		Hosted         bool `json:"externalManagedControlPlane"`
		Initialization struct {
			Initialized bool `json:"controlPlaneInitialized"`
		} `json:"initialization"`
	} `json:"status,omitzero"`
}

type emptyTemplate struct {
	Template struct {
		Spec struct{} `json:"spec"`
	} `json:"template"`
}

// SandboxClusterTemplate is what a ClusterClass stamps a SandboxCluster from.
type SandboxClusterTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              emptyTemplate `json:"spec"`
}

// SandboxControlPlaneTemplate is what a ClusterClass stamps a SandboxControlPlane from.
type SandboxControlPlaneTemplate SandboxClusterTemplate

// DeepCopyObject implements runtime.Object.
func (in *SandboxCluster) DeepCopyObject() runtime.Object {
	out := *in
	in.DeepCopyInto(&out.ObjectMeta)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (in *SandboxControlPlane) DeepCopyObject() runtime.Object {
	out := *in
	in.DeepCopyInto(&out.ObjectMeta)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (in *SandboxClusterTemplate) DeepCopyObject() runtime.Object {
	out := *in
	in.DeepCopyInto(&out.ObjectMeta)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (in *SandboxControlPlaneTemplate) DeepCopyObject() runtime.Object {
	out := *in
	in.DeepCopyInto(&out.ObjectMeta)
	return &out
}

// addHosting reports networks and hosted control planes ready as soon as they are asked for.
func addHosting(mgr ctrl.Manager) error {
	api := mgr.GetClient()
	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).For(&SandboxCluster{}).Complete(reconcile.AsReconciler(api, networks{api})),
		ctrl.NewControllerManagedBy(mgr).For(&SandboxControlPlane{}).Complete(reconcile.AsReconciler(api, controlPlanes{api})),
	)
}

type networks struct{ client client.Client }

func (n networks) Reconcile(ctx context.Context, before *SandboxCluster) (ctrl.Result, error) {
	if before.Status.Initialization.Provisioned {
		return ctrl.Result{}, nil
	}
	after := *before
	after.Status.Initialization.Provisioned = true
	return ctrl.Result{}, client.IgnoreNotFound(n.client.Patch(ctx, &after, client.MergeFrom(before)))
}

type controlPlanes struct{ client client.Client }

func (c controlPlanes) Reconcile(ctx context.Context, before *SandboxControlPlane) (ctrl.Result, error) {
	if before.Status.Version == before.Spec.Version {
		return ctrl.Result{}, nil
	}
	after := *before
	after.Status.Version, after.Status.Hosted, after.Status.Initialization.Initialized = before.Spec.Version, true, true
	return ctrl.Result{}, client.IgnoreNotFound(c.client.Patch(ctx, &after, client.MergeFrom(before)))
}
