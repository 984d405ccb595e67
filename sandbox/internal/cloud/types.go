package cloud

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// SandboxMachine asks for one VM.
type SandboxMachine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              MachineSpec `json:"spec"`
	Status            Status      `json:"status,omitzero"`
}

// CustomMachine is a SandboxMachine under the kind that Rancher gives to a
// machine that somebody registered by hand.
type CustomMachine struct {
	SandboxMachine `json:",inline"`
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
	Status TemplateStatus `json:"status,omitzero"`
}

// TemplateStatus is what Cluster API's contract asks for, so that a pool can be scaled from zero.
type TemplateStatus struct {
	Capacity corev1.ResourceList `json:"capacity"`
	NodeInfo NodeInfo            `json:"nodeInfo"`
}

// NodeInfo says what a template's Nodes run on.
type NodeInfo struct {
	Architecture    string `json:"architecture"`
	OperatingSystem string `json:"operatingSystem"`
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
	OutOfStock   bool            `json:"outOfStock,omitempty"`
	NodeName     string          `json:"nodeName,omitempty"`
	// StartupTaint is the key of a NoExecute taint that its Node registers with.
	StartupTaint string `json:"startupTaint,omitempty"`
	// Kubeadm makes a control-plane node as kubeadm does, with an etcd member.
	Kubeadm bool  `json:"kubeadm,omitempty"`
	RKE2    Roles `json:"rke2,omitzero"`
}

// Roles are those of an RKE2 node.
type Roles struct {
	Etcd         bool `json:"etcd,omitempty"`
	ControlPlane bool `json:"controlPlane,omitempty"`
	Worker       bool `json:"worker,omitempty"`
}

// Status is what Cluster API's contract asks a provider to report.
type Status struct {
	Initialization struct {
		Provisioned bool `json:"provisioned"`
	} `json:"initialization"`
	Addresses  []clusterv1.MachineAddress `json:"addresses,omitempty"`
	Conditions []metav1.Condition         `json:"conditions,omitempty"`
}

// DeepCopyObject implements runtime.Object.
func (in *SandboxMachine) DeepCopyObject() runtime.Object { return in.clone() }

// DeepCopyObject implements runtime.Object.
func (in *CustomMachine) DeepCopyObject() runtime.Object { return &CustomMachine{*in.clone()} }

func (in *SandboxMachine) machine() *SandboxMachine { return in }

func (in *SandboxMachine) clone() *SandboxMachine {
	out := *in
	in.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Zones = slices.Clone(in.Spec.Zones)
	out.Status.Addresses = slices.Clone(in.Status.Addresses)
	out.Status.Conditions = slices.Clone(in.Status.Conditions)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (in *SandboxMachineTemplate) DeepCopyObject() runtime.Object {
	out := *in
	in.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Template.Spec.Zones = slices.Clone(in.Spec.Template.Spec.Zones)
	out.Status.Capacity = in.Status.Capacity.DeepCopy()
	return &out
}
