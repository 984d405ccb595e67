package cloud

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// SandboxMachinePool is the scale set behind the MachinePool of the same name.
type SandboxMachinePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Template    MachineSpec `json:"template"`
		ProviderIDs []string    `json:"providerIDList,omitempty"`
	} `json:"spec"`
	Status struct {
		Ready    bool `json:"ready"`
		Replicas int  `json:"replicas"`
		// MachineKind has Cluster API make a Machine for each of the set's VMs.
		MachineKind string `json:"infrastructureMachineKind"`
	} `json:"status,omitzero"`
}

// DeepCopyObject implements runtime.Object.
func (in *SandboxMachinePool) DeepCopyObject() runtime.Object {
	out := *in
	in.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Template.Zones = slices.Clone(in.Spec.Template.Zones)
	out.Spec.ProviderIDs = slices.Clone(in.Spec.ProviderIDs)
	return &out
}

// scaleSets keeps each set at its MachinePool's size. As in a real cloud, the
// set picks what to remove, and knows nothing of deletion marks.
type scaleSets struct {
	client client.Client
	// live keeps a stale count from adding or removing a VM twice.
	live client.Reader
}

func addScaleSets(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&SandboxMachinePool{}).
		Owns(&SandboxMachine{}, builder.MatchEveryOwner).
		Watches(&clusterv1.MachinePool{}, &handler.EnqueueRequestForObject{}).
		Complete(reconcile.AsReconciler(mgr.GetClient(), scaleSets{mgr.GetClient(), mgr.GetAPIReader()}))
}

func (s scaleSets) Reconcile(ctx context.Context, set *SandboxMachinePool) (ctrl.Result, error) {
	var pool clusterv1.MachinePool
	if err := s.client.Get(ctx, client.ObjectKeyFromObject(set), &pool); err != nil || !pool.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	labels := map[string]string{clusterv1.ClusterNameLabel: pool.Spec.ClusterName, clusterv1.MachinePoolNameLabel: pool.Name}
	var vms kube.List[SandboxMachine, *SandboxMachine]
	if err := s.live.List(ctx, &vms, client.InNamespace(set.Namespace), client.MatchingLabels(labels)); err != nil {
		return ctrl.Result{}, err
	}
	slices.SortStableFunc(vms.Items, func(a, b SandboxMachine) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })

	size := int(ptr.Deref(pool.Spec.Replicas, 0))
	for range size - len(vms.Items) {
		vm := &SandboxMachine{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, GenerateName: set.Name + "-", Labels: labels}, Spec: set.Spec.Template}
		if err := controllerutil.SetOwnerReference(set, vm, s.client.Scheme()); err != nil {
			return ctrl.Result{}, err
		}
		if err := s.client.Create(ctx, vm); err != nil {
			return ctrl.Result{}, err
		}
	}
	for _, vm := range vms.Items[min(size, len(vms.Items)):] {
		machine := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: vm.Namespace, Name: vm.Name}}
		if err := s.client.Delete(ctx, machine); client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
	}

	after := *set
	after.Spec.ProviderIDs = nil
	for _, vm := range vms.Items {
		if vm.Spec.ProviderID != "" {
			after.Spec.ProviderIDs = append(after.Spec.ProviderIDs, vm.Spec.ProviderID)
		}
	}
	after.Status.Ready, after.Status.Replicas, after.Status.MachineKind = true, len(after.Spec.ProviderIDs), "SandboxMachine"
	return ctrl.Result{}, s.client.Patch(ctx, &after, client.MergeFrom(set))
}
