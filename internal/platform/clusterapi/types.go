package clusterapi

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// The types here hold the fields that nodeshed reads, of v1beta1 and v1beta2 side by side.

// Cluster is a Cluster API Cluster.
//
// +kubebuilder:object:root=true
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              ClusterSpec `json:"spec"`
	Status            Status      `json:"status"`
}

// ClusterSpec is a Cluster's spec.
//
// +kubebuilder:object:generate=true
type ClusterSpec struct {
	Paused   bool     `json:"paused"`
	Topology Topology `json:"topology"`
}

// Topology is what a ClusterClass renders.
//
// +kubebuilder:object:generate=true
type Topology struct {
	Version      string          `json:"version"`
	ControlPlane TopologyEntry   `json:"controlPlane"`
	Workers      TopologyWorkers `json:"workers"`
}

// TopologyWorkers lists a topology's pools.
//
// +kubebuilder:object:generate=true
type TopologyWorkers struct {
	MachineDeployments []TopologyEntry `json:"machineDeployments"`
	MachinePools       []TopologyEntry `json:"machinePools"`
}

// TopologyEntry is one pool of a topology.
//
// +kubebuilder:object:generate=true
type TopologyEntry struct {
	Name     string `json:"name"`
	Replicas *int32 `json:"replicas"`
}

// Machine is a Cluster API Machine.
//
// +kubebuilder:object:root=true
type Machine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              MachineSpec   `json:"spec"`
	Status            MachineStatus `json:"status"`
}

// MachineSpec is a Machine's spec.
//
// +kubebuilder:object:generate=true
type MachineSpec struct {
	ProviderID    string `json:"providerID"`
	Version       string `json:"version"`
	FailureDomain string `json:"failureDomain"`

	InfrastructureRef Reference      `json:"infrastructureRef"`
	Taints            []corev1.Taint `json:"taints"`

	Deletion                Deletion     `json:"deletion"`                // v1beta2
	NodeDrainTimeout        crd.Duration `json:"nodeDrainTimeout"`        // v1beta1
	NodeVolumeDetachTimeout crd.Duration `json:"nodeVolumeDetachTimeout"` // v1beta1
}

// Reference names a provider's object.
type Reference struct {
	APIGroup   string `json:"apiGroup"`   // v1beta2
	APIVersion string `json:"apiVersion"` // v1beta1
	Kind       string `json:"kind"`
	Name       string `json:"name"`
}

// Deletion holds a Machine's timeouts.
type Deletion struct {
	NodeDrainTimeoutSeconds        int32 `json:"nodeDrainTimeoutSeconds"`
	NodeVolumeDetachTimeoutSeconds int32 `json:"nodeVolumeDetachTimeoutSeconds"`
}

// MachineStatus is a Machine's status.
//
// +kubebuilder:object:generate=true
type MachineStatus struct {
	Status    `json:",inline"`
	NodeRef   NodeRef              `json:"nodeRef"`
	Addresses []corev1.NodeAddress `json:"addresses"`
	Failure   `json:",inline"`     // v1beta1
	// Deprecated is where v1beta2 keeps the failure of a provider that still reports one.
	Deprecated struct {
		V1Beta1 Failure `json:"v1beta1"`
	} `json:"deprecated"`
}

// Failure is a provider's verdict that a machine will never come up.
type Failure struct {
	FailureReason  string `json:"failureReason"`
	FailureMessage string `json:"failureMessage"`
}

// NodeRef names a Machine's Node.
type NodeRef struct {
	Name string `json:"name"`
}

// Status is what every kind reports.
//
// +kubebuilder:object:generate=true
type Status struct {
	Phase              string `json:"phase"`
	ObservedGeneration int64  `json:"observedGeneration"`
	Replicas           int32  `json:"replicas"`
	Conditions         `json:",inline"`
	// V1Beta2 is where v1beta1 keeps the conditions that v1beta2 has at the top.
	V1Beta2 Conditions `json:"v1beta2"`
}

// Conditions is a list of conditions.
//
// +kubebuilder:object:generate=true
type Conditions struct {
	List []Condition `json:"conditions"`
}

// Condition is one condition.
type Condition struct {
	Type    string                 `json:"type"`
	Status  metav1.ConditionStatus `json:"status"`
	Reason  string                 `json:"reason"`
	Message string                 `json:"message"`
	// Since is left as text, since a fleet has tens of thousands and only one is read.
	Since              string `json:"lastTransitionTime"`
	ObservedGeneration int64  `json:"observedGeneration"`
}

// PoolObject is the shape that all kinds of pool share.
//
// +kubebuilder:object:generate=true
type PoolObject struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              PoolSpec `json:"spec"`
	Status            Status   `json:"status"`
}

// PoolSpec is a pool's spec.
//
// +kubebuilder:object:generate=true
type PoolSpec struct {
	Replicas int32                `json:"replicas"`
	Paused   bool                 `json:"paused"`
	Selector metav1.LabelSelector `json:"selector"`
	Template Template             `json:"template"`
	Rollout  Rollout              `json:"rollout"`  // v1beta2
	Strategy Strategy             `json:"strategy"` // v1beta1

	// These are a KubeadmControlPlane's.
	Version           string            `json:"version"`
	KubeadmConfigSpec KubeadmConfigSpec `json:"kubeadmConfigSpec"`
}

// Template is what a pool makes its Machines from.
//
// +kubebuilder:object:generate=true
type Template struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     MachineSpec       `json:"spec"`
}

// Rollout holds a deployment's strategy.
type Rollout struct {
	Strategy Strategy `json:"strategy"`
}

// Strategy is RollingUpdate or OnDelete.
type Strategy struct {
	Type string `json:"type"`
}

// KubeadmConfigSpec tells whether etcd runs outside the control plane.
type KubeadmConfigSpec struct {
	ClusterConfiguration struct {
		Etcd struct {
			External struct {
				// CAFile is required wherever etcd is external.
				CAFile string `json:"caFile"`
			} `json:"external"`
		} `json:"etcd"`
	} `json:"clusterConfiguration"`
}

// MachineDrainRule steers the drain of some pods on some machines.
//
// +kubebuilder:object:root=true
type MachineDrainRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              DrainRuleSpec `json:"spec"`
}

// DrainRuleSpec is a MachineDrainRule's spec.
//
// +kubebuilder:object:generate=true
type DrainRuleSpec struct {
	Drain    DrainBehavior  `json:"drain"`
	Machines []RuleSelector `json:"machines"`
	Pods     []RuleSelector `json:"pods"`
}

// DrainBehavior is Drain, Skip or WaitCompleted.
type DrainBehavior struct {
	Behavior string `json:"behavior"`
	Order    int32  `json:"order"`
}

// RuleSelector selects machines or pods. A missing selector matches everything.
//
// +kubebuilder:object:generate=true
type RuleSelector struct {
	Selector          metav1.LabelSelector `json:"selector"`
	ClusterSelector   metav1.LabelSelector `json:"clusterSelector"`
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector"`
}

func (s *Status) condition(kind string) Condition {
	conditions := s.List
	if s.V1Beta2.List != nil {
		conditions = s.V1Beta2.List
	}
	for _, c := range conditions {
		if c.Type == kind {
			return c
		}
	}
	return Condition{}
}

func (s *Status) is(kind string) bool { return s.condition(kind).Status == metav1.ConditionTrue }

// reconciled returns the condition in which Rancher reports its probes. With v1beta1 it is not among the new-style ones.
func (s *Status) reconciled() Condition {
	return (&Status{Conditions: s.Conditions}).condition(reconciledCondition)
}
