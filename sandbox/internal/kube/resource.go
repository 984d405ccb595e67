package kube

import (
	"encoding/json"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Resource is a stand-in's custom resource, with only the fields that the stand-in reads.
// Write one with a patch, since an update would drop the other fields.
type Resource[Spec, Status any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status,omitzero"`
}

// DeepCopy goes through JSON, which is fast enough for a few objects and needs no generator.
func (in *Resource[Spec, Status]) DeepCopy() *Resource[Spec, Status] {
	data, err := json.Marshal(in)
	utilruntime.Must(err)
	out := &Resource[Spec, Status]{}
	utilruntime.Must(json.Unmarshal(data, out))
	return out
}

// DeepCopyObject implements runtime.Object.
func (in *Resource[Spec, Status]) DeepCopyObject() runtime.Object { return in.DeepCopy() }

// SchemalessCRD defines a namespaced kind that keeps any field.
func SchemalessCRD(kind schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition {
	plural := strings.ToLower(kind.Kind) + "s"
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + kind.Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: kind.Group,
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: kind.Version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
			}},
		},
	}
}
