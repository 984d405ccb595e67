package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Apply creates each object, or merges its fields into the one that exists.
func Apply(ctx context.Context, c client.Client, objects ...client.Object) error {
	for _, obj := range objects {
		err := c.Create(ctx, obj)
		if apierrors.IsAlreadyExists(err) {
			err = c.Patch(ctx, obj, client.Merge)
		}
		if err != nil {
			return fmt.Errorf("applying %T %s: %w", obj, obj.GetName(), err)
		}
	}
	return nil
}

// Namespace returns a namespace to apply.
func Namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
}
