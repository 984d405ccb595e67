package cloud

import (
	"context"
	"errors"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// StorageClass is the class of the cloud's volumes.
	StorageClass = "sandbox"

	csiDriver = "disk.sandbox.nodeshed.io"
	// On a claim: its volume does not detach while this is set.
	stuckAnnotation = "sandbox.nodeshed.io/stuck"
	// On a claim: the seconds that its volume takes to detach.
	detachAnnotation = "sandbox.nodeshed.io/detach-seconds"
)

// disks is a stand-in for a CSI driver. Kubernetes' own attach-detach
// controller decides when a volume attaches and detaches.
type disks struct{ client client.Client }

// AddVolumes runs the volume driver in a workload cluster's manager.
func AddVolumes(mgr ctrl.Manager) error {
	d := disks{mgr.GetClient()}
	opts := controller.Options{MaxConcurrentReconciles: 4, SkipNameValidation: new(true)}
	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).For(&corev1.PersistentVolumeClaim{}).WithOptions(opts).
			Complete(reconcile.AsReconciler(d.client, provisioner(d))),
		ctrl.NewControllerManagedBy(mgr).For(&storagev1.VolumeAttachment{}).WithOptions(opts).
			Complete(reconcile.AsReconciler(d.client, attacher(d))),
	)
}

type provisioner disks

func (p provisioner) Reconcile(ctx context.Context, claim *corev1.PersistentVolumeClaim) (ctrl.Result, error) {
	if claim.Spec.StorageClassName == nil || claim.Spec.VolumeName != "" {
		return ctrl.Result{}, nil
	}
	class, node := *claim.Spec.StorageClassName, claim.Annotations[selectedNodeAnnotation]
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(claim.UID)},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: class,
			Capacity:         claim.Spec.Resources.Requests,
			AccessModes:      claim.Spec.AccessModes,
			ClaimRef:         &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		},
	}
	switch {
	case class == StorageClass:
		volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: csiDriver, VolumeHandle: volume.Name}
	case class == LocalStorageClass && node != "":
		makeLocal(volume, node)
	default:
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, client.IgnoreAlreadyExists(p.client.Create(ctx, volume))
}

type attacher disks

func (a attacher) Reconcile(ctx context.Context, va *storagev1.VolumeAttachment) (ctrl.Result, error) {
	if va.Spec.Attacher != csiDriver {
		return ctrl.Result{}, nil
	}
	if va.DeletionTimestamp.IsZero() {
		if controllerutil.AddFinalizer(va, finalizer) {
			return ctrl.Result{}, a.client.Update(ctx, va)
		}
		va.Status.Attached = true
		return ctrl.Result{}, a.client.Status().Update(ctx, va)
	}

	claim := a.claimOf(ctx, va)
	if metav1.HasAnnotation(claim.ObjectMeta, stuckAnnotation) {
		return ctrl.Result{RequeueAfter: 250 * time.Millisecond}, nil
	}
	seconds, _ := strconv.Atoi(claim.Annotations[detachAnnotation])
	if wait := time.Until(va.DeletionTimestamp.Add(time.Duration(seconds) * time.Second)); wait > 0 {
		return ctrl.Result{RequeueAfter: wait}, nil
	}
	controllerutil.RemoveFinalizer(va, finalizer)
	return ctrl.Result{}, client.IgnoreNotFound(a.client.Update(ctx, va))
}

// claimOf returns an empty claim when the volume has none any more.
func (a attacher) claimOf(ctx context.Context, va *storagev1.VolumeAttachment) *corev1.PersistentVolumeClaim {
	volume, claim := &corev1.PersistentVolume{}, &corev1.PersistentVolumeClaim{}
	name := va.Spec.Source.PersistentVolumeName
	if name != nil && a.client.Get(ctx, client.ObjectKey{Name: *name}, volume) == nil && volume.Spec.ClaimRef != nil {
		_ = a.client.Get(ctx, client.ObjectKey{Namespace: volume.Spec.ClaimRef.Namespace, Name: volume.Spec.ClaimRef.Name}, claim)
	}
	return claim
}
