package kube

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

type object[T any] interface {
	*T
	runtime.Object
}

// List is the list of one of the sandbox's own kinds.
type List[T any, P object[T]] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []T `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (in *List[T, P]) DeepCopyObject() runtime.Object {
	out := *in
	out.Items = make([]T, len(in.Items))
	for i := range in.Items {
		out.Items[i] = *P(&in.Items[i]).DeepCopyObject().(P)
	}
	return &out
}

// Register adds a kind and its List to a scheme.
func Register[T any, P object[T]](s *runtime.Scheme, kind schema.GroupVersionKind) {
	s.AddKnownTypeWithName(kind, P(new(T)))
	s.AddKnownTypeWithName(kind.GroupVersion().WithKind(kind.Kind+"List"), &List[T, P]{})
	metav1.AddToGroupVersion(s, kind.GroupVersion())
}
