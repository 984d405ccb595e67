package clusterapi

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

const (
	kindMachine      = "Machine"
	kindDeployment   = "MachineDeployment"
	kindSet          = "MachineSet"
	kindMachinePool  = "MachinePool"
	kindControlPlane = "KubeadmControlPlane"
)

var versions = []string{"v1beta2", "v1beta1"}

const (
	coreGroupName         = "cluster.x-k8s.io"
	controlPlaneGroupName = "controlplane.cluster.x-k8s.io"
)

func resourceOf(kind string) schema.GroupResource {
	resource := schema.GroupResource{Group: coreGroupName, Resource: strings.ToLower(kind) + "s"}
	if kind == kindControlPlane {
		resource.Group = controlPlaneGroupName
	}
	return resource
}

func coreGroup(server crd.Server) *crd.Group {
	return crd.NewGroup(server, coreGroupName, versions,
		crd.Kind{Resource: "machines", Object: &Machine{}, List: &MachineList{}},
		crd.Kind{Resource: "clusters", Object: &Cluster{}, List: &ClusterList{}},
		crd.Kind{Resource: "machinedeployments", Object: &MachineDeployment{}, List: &MachineDeploymentList{}},
		crd.Kind{Resource: "machinesets", Object: &MachineSet{}, List: &MachineSetList{}},
		crd.Kind{Resource: "machinepools", Object: &MachinePool{}, List: &MachinePoolList{}},
		crd.Kind{Resource: "machinedrainrules", Object: &MachineDrainRule{}, List: &MachineDrainRuleList{}},
	)
}

func controlPlaneGroup(server crd.Server) *crd.Group {
	return crd.NewGroup(server, controlPlaneGroupName, versions,
		crd.Kind{Resource: "kubeadmcontrolplanes", Object: &KubeadmControlPlane{}, List: &KubeadmControlPlaneList{}})
}

// anyPool is an object of any of the four kinds of pool.
type anyPool interface {
	client.Object
	pool() *PoolObject
}

func (p *PoolObject) pool() *PoolObject { return p }

// MachineDeployment is a kind of pool.
//
// +kubebuilder:object:root=true
type MachineDeployment struct {
	PoolObject `json:",inline"`
}

// MachineSet is a kind of pool.
//
// +kubebuilder:object:root=true
type MachineSet struct {
	PoolObject `json:",inline"`
}

// MachinePool is a kind of pool.
//
// +kubebuilder:object:root=true
type MachinePool struct {
	PoolObject `json:",inline"`
}

// KubeadmControlPlane is a kind of pool.
//
// +kubebuilder:object:root=true
type KubeadmControlPlane struct {
	PoolObject `json:",inline"`
}

// ClusterList is a list of Clusters.
//
// +kubebuilder:object:root=true
type ClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Cluster `json:"items"`
}

// MachineList is a list of Machines.
//
// +kubebuilder:object:root=true
type MachineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Machine `json:"items"`
}

// MachineDeploymentList is a list of MachineDeployments.
//
// +kubebuilder:object:root=true
type MachineDeploymentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []MachineDeployment `json:"items"`
}

// MachineSetList is a list of MachineSets.
//
// +kubebuilder:object:root=true
type MachineSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []MachineSet `json:"items"`
}

// MachinePoolList is a list of MachinePools.
//
// +kubebuilder:object:root=true
type MachinePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []MachinePool `json:"items"`
}

// KubeadmControlPlaneList is a list of KubeadmControlPlanes.
//
// +kubebuilder:object:root=true
type KubeadmControlPlaneList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []KubeadmControlPlane `json:"items"`
}

// MachineDrainRuleList is a list of MachineDrainRules.
//
// +kubebuilder:object:root=true
type MachineDrainRuleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []MachineDrainRule `json:"items"`
}
