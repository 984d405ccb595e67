package cloud

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// GroupVersion is the API of the cloud's Cluster API infrastructure provider.
var GroupVersion = schema.GroupVersion{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta2"}

// AddToScheme registers the provider's kinds.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &SandboxCluster{}, &SandboxMachine{}, &SandboxMachineList{}, &SandboxMachineTemplate{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}

// SandboxCluster stands for a cluster's network, which is always there.
type SandboxCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            Status `json:"status"`
}

// SandboxMachine asks for one VM.
type SandboxMachine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              MachineSpec `json:"spec"`
	Status            Status      `json:"status,omitzero"`
}

// SandboxMachineList is a list of SandboxMachines.
type SandboxMachineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []SandboxMachine `json:"items"`
}

// SandboxMachineTemplate is what a pool stamps its SandboxMachines from.
type SandboxMachineTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Template struct {
			Spec MachineSpec `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

// MachineSpec describes a VM. The fields are those of a pool in the fleet file.
type MachineSpec struct {
	ProviderID   string          `json:"providerID,omitempty"`
	Pool         string          `json:"pool"`
	Image        string          `json:"image,omitempty"`
	CPU          string          `json:"cpu"`
	Memory       string          `json:"memory"`
	Zones        []string        `json:"zones,omitempty"`
	BootTime     metav1.Duration `json:"bootTime"`
	ShutdownTime metav1.Duration `json:"shutdownTime"`
	NeverJoins   bool            `json:"neverJoins,omitempty"`
	NodeName     string          `json:"nodeName,omitempty"`
}

// Status is what Cluster API's contract asks a provider to report.
type Status struct {
	Initialization struct {
		Provisioned bool `json:"provisioned"`
	} `json:"initialization"`
	Addresses []clusterv1.MachineAddress `json:"addresses,omitempty"`
}

// DeepCopyObject implements runtime.Object.
func (in *SandboxCluster) DeepCopyObject() runtime.Object {
	out := *in
	in.DeepCopyInto(&out.ObjectMeta)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (in *SandboxMachine) DeepCopyObject() runtime.Object { return in.clone() }

func (in *SandboxMachine) clone() *SandboxMachine {
	out := *in
	in.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Zones = slices.Clone(in.Spec.Zones)
	out.Status.Addresses = slices.Clone(in.Status.Addresses)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (in *SandboxMachineList) DeepCopyObject() runtime.Object {
	out := *in
	out.Items = make([]SandboxMachine, len(in.Items))
	for i := range in.Items {
		out.Items[i] = *in.Items[i].clone()
	}
	return &out
}

// DeepCopyObject implements runtime.Object.
func (in *SandboxMachineTemplate) DeepCopyObject() runtime.Object {
	out := *in
	in.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Template.Spec.Zones = slices.Clone(in.Spec.Template.Spec.Zones)
	return &out
}

// CRDs defines the provider's kinds. Only the sandbox writes them, so they have no schema.
func CRDs() []*apiextensionsv1.CustomResourceDefinition {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for kind, plural := range map[string]string{
		"SandboxCluster":         "sandboxclusters",
		"SandboxMachine":         "sandboxmachines",
		"SandboxMachineTemplate": "sandboxmachinetemplates",
	} {
		crds = append(crds, &apiextensionsv1.CustomResourceDefinition{
			ObjectMeta: metav1.ObjectMeta{
				Name:   plural + "." + GroupVersion.Group,
				Labels: map[string]string{clusterv1.GroupVersion.String(): GroupVersion.Version},
			},
			Spec: apiextensionsv1.CustomResourceDefinitionSpec{
				Group: GroupVersion.Group,
				Scope: apiextensionsv1.NamespaceScoped,
				Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
				Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
					Name: GroupVersion.Version, Served: true, Storage: true,
					Schema: &apiextensionsv1.CustomResourceValidation{
						OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
					},
				}},
			},
		})
	}
	return crds
}
