package crd

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/retry"
)

const bumpLabel = "nodeshed.io/void"

// StrayBump returns BumpResourceVersion's label as a stray, if the object has it. It is there for good only after a crash between the two writes.
func StrayBump(kind string, obj metav1.Object) []fleet.Stray {
	if _, ok := obj.GetLabels()[bumpLabel]; !ok {
		return nil
	}
	return []fleet.Stray{{Object: v1.ObjectRef{Kind: kind, Name: obj.GetName(), UID: obj.GetUID()}, Key: bumpLabel}}
}

// BumpResourceVersion makes any write fail that was prepared for the object as it is now, such as that of an
// operator that stalled. It adds a label, if needed is set, and in any case takes it off again.
func BumpResourceVersion(ctx context.Context, c client.Writer, obj client.Object, needed bool) error {
	if needed {
		if err := putBump(ctx, c, obj); retry.Denied(err) {
			return nil // and so is the late write
		} else if err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	return client.IgnoreNotFound(Patch(ctx, c, obj, Label(obj, func(l map[string]string) { delete(l, bumpLabel) })...))
}

// Bump is BumpResourceVersion against a late delete. It fails unless the object is still as it was read.
func Bump(ctx context.Context, c client.Writer, obj client.Object) error {
	if err := putBump(ctx, c, obj); err != nil {
		return err
	}
	return BumpResourceVersion(ctx, c, obj, false)
}

func putBump(ctx context.Context, c client.Writer, obj client.Object) error {
	return Patch(ctx, c, obj, Label(obj, func(l map[string]string) { l[bumpLabel] = "true" })...)
}
