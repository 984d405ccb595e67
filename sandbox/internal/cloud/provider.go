package cloud

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const finalizer = "sandbox.nodeshed.io/cloud"

// machineObject is a SandboxMachine or a CustomMachine.
type machineObject interface {
	client.Object
	machine() *SandboxMachine
}

// provider is the Cluster API infrastructure provider: a VM for each object of one kind.
type provider struct {
	cloud  *Cloud
	client client.Client
	kind   machineObject
	// starting has the UID of each object, by name, whose VM is not yet on its record.
	starting sync.Map
}

// AddProvider runs the infrastructure provider in the management cluster's manager.
func (c *Cloud) AddProvider(mgr ctrl.Manager) error {
	errs := []error{addHosting(mgr), addScaleSets(mgr), addTemplates(mgr)}
	for _, kind := range []machineObject{&SandboxMachine{}, &CustomMachine{}} {
		errs = append(errs, ctrl.NewControllerManagedBy(mgr).For(kind).
			WithOptions(controller.Options{MaxConcurrentReconciles: 16}).
			Complete(&provider{cloud: c, client: mgr.GetClient(), kind: kind}))
	}
	return errors.Join(errs...)
}

func clone(obj machineObject) machineObject { return obj.DeepCopyObject().(machineObject) }

func (p *provider) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	m := clone(p.kind)
	if err := p.client.Get(ctx, req.NamespacedName, m); apierrors.IsNotFound(err) {
		return ctrl.Result{}, p.reap(ctx, req.NamespacedName)
	} else if err != nil {
		return ctrl.Result{}, err
	}
	// A real provider leaves a paused cluster alone, so its VMs outlive a move.
	if _, moved := m.GetAnnotations()[clusterctlv1.DeleteForMoveAnnotation]; moved {
		return ctrl.Result{}, nil
	}
	act := p.provision
	if !m.GetDeletionTimestamp().IsZero() {
		act = p.terminate
	}
	wait, err := act(ctx, m)
	return ctrl.Result{RequeueAfter: wait}, client.IgnoreNotFound(err)
}

// reap destroys the VM of an object that went while it started. An API server
// carries out a deletion that it began before the finalizer was added.
func (p *provider) reap(ctx context.Context, name types.NamespacedName) error {
	stored, _ := p.starting.Load(name)
	uid, _ := stored.(types.UID)
	if v := p.cloud.find(uid); v != nil {
		if err := p.cloud.destroy(ctx, uid, v); err != nil {
			return err
		}
	}
	p.starting.Delete(name)
	return nil
}

func (p *provider) provision(ctx context.Context, obj machineObject) (time.Duration, error) {
	m := obj.machine()
	owner := metav1.GetControllerOf(m)
	if owner == nil || owner.Kind != "Machine" || m.Status.Initialization.Provisioned {
		return 0, nil
	}
	v := p.cloud.find(m.UID)
	if v == nil && m.Spec.OutOfStock {
		return 0, p.reportOutOfStock(ctx, obj)
	}
	if v == nil {
		// The lock keeps a stale read from making a VM for a machine that is gone.
		before := clone(obj)
		controllerutil.AddFinalizer(m, finalizer)
		if err := p.client.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
			return 0, err
		}
		_, controlPlane := m.Labels[clusterv1.MachineControlPlaneLabel]
		v = &vm{spec: m.Spec, cluster: m.Labels[clusterv1.ClusterNameLabel], machine: owner.Name, controlPlane: controlPlane}
		p.starting.Store(client.ObjectKeyFromObject(obj), m.UID)
		if err := p.cloud.create(m.UID, v); err != nil {
			return 0, err
		}
	}
	if wait := time.Until(v.bootsAt); wait > 0 {
		return wait, nil
	}
	if err := p.cloud.boot(ctx, v); err != nil {
		return 0, err
	}
	before := clone(obj)
	m.Spec.ProviderID = v.providerID
	m.Status.Initialization.Provisioned = true
	m.Status.Addresses = []clusterv1.MachineAddress{{Type: clusterv1.MachineInternalIP, Address: v.address}}
	err := p.client.Patch(ctx, obj, client.MergeFrom(before))
	if err == nil {
		p.starting.Delete(client.ObjectKeyFromObject(obj))
	}
	return 0, err
}

// reportOutOfStock sets the condition that the Machine mirrors as InfrastructureReady.
func (p *provider) reportOutOfStock(ctx context.Context, obj machineObject) error {
	before := clone(obj)
	if !meta.SetStatusCondition(&obj.machine().Status.Conditions, metav1.Condition{
		Type: clusterv1.ReadyCondition, Status: metav1.ConditionFalse, Reason: "InsufficientCapacity", Message: ErrOutOfStock.Error(),
	}) {
		return nil
	}
	return p.client.Patch(ctx, obj, client.MergeFrom(before))
}

func (p *provider) terminate(ctx context.Context, obj machineObject) (time.Duration, error) {
	m := obj.machine()
	if v := p.cloud.find(m.UID); v != nil {
		if wait := v.shutDown(); wait > 0 {
			return wait, nil
		}
		if err := p.cloud.destroy(ctx, m.UID, v); err != nil {
			return 0, err
		}
	}
	before := clone(obj)
	controllerutil.RemoveFinalizer(m, finalizer)
	return 0, p.client.Patch(ctx, obj, client.MergeFrom(before))
}
