// Package keda is a stand-in for KEDA. It keeps an HPA for each ScaledObject, and reads no trigger.
package keda

import (
	"context"
	_ "embed"
	"fmt"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

//go:embed crd.yaml
var manifest []byte

var scaledObjectKind = schema.GroupVersionKind{Group: "keda.sh", Version: "v1alpha1", Kind: "ScaledObject"}

// ScaledObject asks KEDA to scale a workload.
type ScaledObject = kube.Resource[Spec, Status]

// Spec is the part of a ScaledObject's spec that bounds its HPA.
type Spec struct {
	ScaleTargetRef  autoscalingv2.CrossVersionObjectReference `json:"scaleTargetRef"`
	MinReplicaCount *int32                                    `json:"minReplicaCount,omitempty"`
	MaxReplicaCount *int32                                    `json:"maxReplicaCount,omitempty"`
}

// Status names a ScaledObject's HPA.
type Status struct {
	HPAName string `json:"hpaName,omitempty"`
}

// AddToScheme registers the ScaledObject.
func AddToScheme(s *runtime.Scheme) { kube.Register[ScaledObject](s, scaledObjectKind) }

// Install defines the ScaledObject in a workload cluster.
func Install(ctx context.Context, c client.Client) error {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := yaml.Unmarshal(manifest, crd); err != nil {
		return fmt.Errorf("reading the ScaledObject's CRD: %w", err)
	}
	return kube.Define(ctx, c, crd)
}
