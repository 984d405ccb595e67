package poolpolicy

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
)

// record comes before the status that acknowledges a change, so a crash in between loses none.
func (r *Reconciler) record(ctx context.Context, p *v1.PoolPolicy) error {
	var change *v1.ClusterChange
	switch {
	case p.DeletionTimestamp != nil && controllerutil.ContainsFinalizer(p, finalizer):
		change = audit.PolicyDeletion(p)
		change.Spec.RequestedBy = audit.Unknown
	case p.DeletionTimestamp != nil:
		return nil
	case p.Generation != p.Status.ObservedGeneration:
		change = audit.PolicyEdit(p)
	case metav1.HasAnnotation(p.ObjectMeta, v1.AnnotationChangedBy):
		// A copy of the policy could not be created with someone else's name on it.
		before := p.DeepCopy()
		delete(p.Annotations, v1.AnnotationChangedBy)
		return client.IgnoreNotFound(r.live.Patch(ctx, p, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
	default:
		return nil
	}
	switch err := client.IgnoreAlreadyExists(r.live.Create(ctx, change)); {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err), apierrors.IsInvalid(err):
		// The CRDs or the role are older, or the namespace is going. The policy must work regardless.
		audit.OfChange(change).Log(log.FromContext(ctx).WithValues("unrecorded", err.Error()))
	case err != nil:
		return fmt.Errorf("recording the change of PoolPolicy %s: %w", p.Name, err)
	}
	return nil
}
