package kube

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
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

// Ensure creates each object, and leaves alone one that exists.
func Ensure(ctx context.Context, c client.Client, objects ...client.Object) error {
	for _, obj := range objects {
		if err := c.Create(ctx, obj); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("creating %T %s: %w", obj, obj.GetName(), err)
		}
	}
	return nil
}

// Define applies CRDs and waits until they are served.
func Define(ctx context.Context, c client.Client, crds ...*apiextensionsv1.CustomResourceDefinition) error {
	for _, crd := range crds {
		if err := Apply(ctx, c, crd); err != nil {
			return err
		}
	}
	for _, crd := range crds {
		if err := Await(ctx, crd.Name, func(ctx context.Context) error {
			if err := c.Get(ctx, client.ObjectKeyFromObject(crd), crd); err != nil || apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
				return err
			}
			return errors.New("not established")
		}); err != nil {
			return err
		}
	}
	return nil
}
