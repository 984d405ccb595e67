package gardener

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// The types here hold the fields that nodeshed reads.

// Machine is one VM.
//
// +kubebuilder:object:root=true
type Machine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              MachineSpec   `json:"spec"`
	Status            MachineStatus `json:"status"`
}

// Trim implements crd.Trimmer. Each machine has its pool's node template, of which only two labels are read.
func (m *Machine) Trim() {
	labels := m.Spec.NodeTemplate.Metadata.Labels
	m.Spec.NodeTemplate = NodeTemplate{Metadata: metav1.ObjectMeta{Labels: map[string]string{
		versionLabel: labels[versionLabel], corev1.LabelTopologyZone: labels[corev1.LabelTopologyZone],
	}}}
}

// MachineSpec is a Machine's spec.
//
// +kubebuilder:object:generate=true
type MachineSpec struct {
	Class        ClassRef     `json:"class"`
	ProviderID   string       `json:"providerID"`
	NodeTemplate NodeTemplate `json:"nodeTemplate"`
	DrainTimeout crd.Duration `json:"drainTimeout"`
}

// ClassRef names a MachineClass.
type ClassRef struct {
	Name string `json:"name"`
}

// NodeTemplate is what MCM puts on a Machine's Node.
//
// +kubebuilder:object:generate=true
type NodeTemplate struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     corev1.NodeSpec   `json:"spec"`
}

// MachineStatus is a Machine's status.
//
// +kubebuilder:object:generate=true
type MachineStatus struct {
	Addresses     []corev1.NodeAddress `json:"addresses"`
	CurrentStatus CurrentStatus        `json:"currentStatus"`
	LastOperation Operation            `json:"lastOperation"`
}

// CurrentStatus holds a Machine's phase.
type CurrentStatus struct {
	Phase string `json:"phase"`
}

// Operation is what MCM last did to a Machine.
type Operation struct {
	Type        string `json:"type"`
	State       string `json:"state"`
	ErrorCode   string `json:"errorCode"`
	Description string `json:"description"`
}

// MachineDeployment is a pool.
//
// +kubebuilder:object:root=true
type MachineDeployment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              PoolSpec   `json:"spec"`
	Status            PoolStatus `json:"status"`
}

// MachineSet is a pool's machines of one template.
//
// +kubebuilder:object:root=true
type MachineSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              PoolSpec   `json:"spec"`
	Status            PoolStatus `json:"status"`
}

// PoolSpec is a deployment's or a set's spec.
//
// +kubebuilder:object:generate=true
type PoolSpec struct {
	Replicas int32                `json:"replicas"`
	Paused   bool                 `json:"paused"`
	Selector metav1.LabelSelector `json:"selector"`
	Template Template             `json:"template"`
}

// Template is what a pool makes its Machines from.
//
// +kubebuilder:object:generate=true
type Template struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     MachineSpec       `json:"spec"`
}

// PoolStatus is a deployment's or a set's status.
type PoolStatus struct {
	ObservedGeneration int64 `json:"observedGeneration"`
	Replicas           int32 `json:"replicas"`
}

// MachineClass describes a kind of VM.
//
// +kubebuilder:object:root=true
type MachineClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	NodeTemplate      ClassNode `json:"nodeTemplate"`
}

// ClassNode is what a class tells an autoscaler of its nodes.
//
// +kubebuilder:object:generate=true
type ClassNode struct {
	Capacity        corev1.ResourceList `json:"capacity"`
	VirtualCapacity corev1.ResourceList `json:"virtualCapacity"`
	InstanceType    string              `json:"instanceType"`
	Region          string              `json:"region"`
	Zone            string              `json:"zone"`
	Architecture    string              `json:"architecture"`
}

// Worker is Gardener's record of a cluster's worker pools.
//
// +kubebuilder:object:root=true
type Worker struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            WorkerStatus `json:"status"`
}

// WorkerStatus lists the deployments that Gardener made.
//
// +kubebuilder:object:generate=true
type WorkerStatus struct {
	MachineDeployments []Bounds `json:"machineDeployments"`
}

// Bounds are one deployment's share of its worker pool's bounds.
type Bounds struct {
	Name    string `json:"name"`
	Minimum int32  `json:"minimum"`
	Maximum int32  `json:"maximum"`
}

// MachineList is a list of them.
//
// +kubebuilder:object:root=true
type MachineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Machine `json:"items"`
}

// MachineDeploymentList is a list of them.
//
// +kubebuilder:object:root=true
type MachineDeploymentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []MachineDeployment `json:"items"`
}

// MachineSetList is a list of them.
//
// +kubebuilder:object:root=true
type MachineSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []MachineSet `json:"items"`
}

// MachineClassList is a list of them.
//
// +kubebuilder:object:root=true
type MachineClassList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []MachineClass `json:"items"`
}

// WorkerList is a list of them.
//
// +kubebuilder:object:root=true
type WorkerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Worker `json:"items"`
}
