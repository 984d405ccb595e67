package karpenter

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// The types here hold the fields that nodeshed reads.

// NodePool is a pool. It is static if it has replicas.
//
// +kubebuilder:object:root=true
type NodePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              PoolSpec   `json:"spec"`
	Status            PoolStatus `json:"status"`
}

// PoolSpec is a NodePool's spec.
//
// +kubebuilder:object:generate=true
type PoolSpec struct {
	Replicas *int32 `json:"replicas"`
	// Limits are quantities. They are kept as written, so that one is put back as Git has it.
	Limits     map[string]json.RawMessage `json:"limits"`
	Disruption Disruption                 `json:"disruption"`
	Template   Template                   `json:"template"`
}

// Disruption says when Karpenter may take a pool's nodes.
//
// +kubebuilder:object:generate=true
type Disruption struct {
	Budgets []Budget `json:"budgets"`
}

// Budget limits how many nodes are disrupted at once.
//
// +kubebuilder:object:generate=true
type Budget struct {
	Nodes    intstr.IntOrString `json:"nodes"`
	Reasons  []string           `json:"reasons"`
	Schedule string             `json:"schedule"`
	Duration crd.Duration       `json:"duration"`
}

// Template is what a pool makes its NodeClaims from.
//
// +kubebuilder:object:generate=true
type Template struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     ClaimSpec         `json:"spec"`
}

// PoolStatus is a NodePool's status.
//
// +kubebuilder:object:generate=true
type PoolStatus struct {
	// Nodes counts the launched NodeClaims that Karpenter does not know to be going. It is written every 5 s.
	Nodes      int32               `json:"nodes"`
	Resources  corev1.ResourceList `json:"resources"`
	Conditions []metav1.Condition  `json:"conditions"`
}

// NodeClaim is one VM.
//
// +kubebuilder:object:root=true
type NodeClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              ClaimSpec   `json:"spec"`
	Status            ClaimStatus `json:"status"`
}

// Trim implements crd.Trimmer. A claim's requirements can list hundreds of instance types.
func (c *NodeClaim) Trim() { c.Spec.Requirements = nil }

// ClaimSpec is a NodeClaim's spec.
//
// +kubebuilder:object:generate=true
type ClaimSpec struct {
	Taints       []corev1.Taint                   `json:"taints"`
	Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
	// ExpireAfter may also be "Never", which reads as no duration.
	ExpireAfter crd.Duration `json:"expireAfter"`
}

// ClaimStatus is a NodeClaim's status.
//
// +kubebuilder:object:generate=true
type ClaimStatus struct {
	NodeName   string             `json:"nodeName"`
	ProviderID string             `json:"providerID"`
	Conditions []metav1.Condition `json:"conditions"`
}

// NodePoolList is a list of them.
//
// +kubebuilder:object:root=true
type NodePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []NodePool `json:"items"`
}

// NodeClaimList is a list of them.
//
// +kubebuilder:object:root=true
type NodeClaimList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []NodeClaim `json:"items"`
}
