package cloud

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

var (
	// GroupVersion is the API of the cloud's Cluster API infrastructure provider.
	GroupVersion = schema.GroupVersion{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta2"}
	// CustomMachineKind is in Rancher's group.
	CustomMachineKind = schema.GroupVersionKind{Group: "rke.cattle.io", Version: "v1", Kind: "CustomMachine"}
)

var kinds = map[schema.GroupVersionKind]func(*runtime.Scheme, schema.GroupVersionKind){
	GroupVersion.WithKind("SandboxCluster"):              kube.Register[SandboxCluster],
	GroupVersion.WithKind("SandboxClusterTemplate"):      kube.Register[SandboxClusterTemplate],
	GroupVersion.WithKind("SandboxControlPlane"):         kube.Register[SandboxControlPlane],
	GroupVersion.WithKind("SandboxControlPlaneTemplate"): kube.Register[SandboxControlPlaneTemplate],
	GroupVersion.WithKind("SandboxMachine"):              kube.Register[SandboxMachine],
	GroupVersion.WithKind("SandboxMachineTemplate"):      kube.Register[SandboxMachineTemplate],
	GroupVersion.WithKind("SandboxMachinePool"):          kube.Register[SandboxMachinePool],
	CustomMachineKind: kube.Register[CustomMachine],
}

// AddToScheme registers the provider's kinds.
func AddToScheme(s *runtime.Scheme) error {
	for kind, register := range kinds {
		register(s, kind)
	}
	return nil
}

// CRDs defines the provider's kinds. Only the sandbox writes them, so they have no schema.
func CRDs() []*apiextensionsv1.CustomResourceDefinition {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for kind := range kinds {
		crd := kube.SchemalessCRD(kind)
		crd.Labels = map[string]string{clusterv1.GroupVersion.String(): kind.Version, clusterctlv1.ClusterctlLabel: ""}
		crds = append(crds, crd)
	}
	return crds
}
