package crd

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/again"
)

const voidLabel = "nodeshed.io/void"

// Void makes any write fail that was prepared for the object as it is now, such as that of an
// operator that stalled. It adds a label, if needed is set, and in any case takes it off again.
func Void(ctx context.Context, c client.Writer, obj client.Object, needed bool) error {
	if needed {
		if err := Patch(ctx, c, obj, Label(obj, func(l map[string]string) { l[voidLabel] = "true" })...); again.Denied(err) {
			return nil // and so is the late write
		} else if err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	return client.IgnoreNotFound(Patch(ctx, c, obj, Label(obj, func(l map[string]string) { delete(l, voidLabel) })...))
}
