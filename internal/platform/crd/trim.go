package crd

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Trimmer is a kind with more to drop before it is cached. Every write starts from an object that was read past the cache.
type Trimmer interface{ Trim() }

// TrimMeta drops kubectl's copy of the whole object.
func TrimMeta(meta *metav1.ObjectMeta) { delete(meta.Annotations, corev1.LastAppliedConfigAnnotation) }

func trim(obj any) (any, error) {
	if o, ok := obj.(metav1.Object); ok {
		o.SetManagedFields(nil)
	}
	if o, ok := obj.(Trimmer); ok {
		o.Trim()
	}
	return obj, nil
}

// nameOnly is for the CRDs, which are many, and whose annotations can hold their whole schemas.
func nameOnly(obj any) (any, error) {
	if o, ok := obj.(*metav1.PartialObjectMetadata); ok {
		o.ObjectMeta = metav1.ObjectMeta{Name: o.Name, ResourceVersion: o.ResourceVersion}
	}
	return obj, nil
}
