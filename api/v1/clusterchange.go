package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterChange is the record of a change that is no removal: a pool that was grown, nodes that were
// uncordoned, or a PoolPolicy that was changed. It can also ask the operator to uncordon.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=nodeshed
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=.spec.cluster
// +kubebuilder:printcolumn:name=Action,type=string,JSONPath=.spec.action
// +kubebuilder:printcolumn:name=By,type=string,JSONPath=.spec.requestedBy
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=.status.phase
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=.status.message
type ClusterChange struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What was changed, or is to be. None of it can be changed later.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Spec ClusterChangeSpec `json:"spec"`
	// How it ended.
	// +optional
	Status ClusterChangeStatus `json:"status,omitzero"`
}

// ClusterChangeList is a list of ClusterChanges.
//
// +kubebuilder:object:root=true
type ClusterChangeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterChange `json:"items"`
}

// ClusterChangeSpec is the change.
//
// +kubebuilder:validation:XValidation:rule="has(self.done) || (self.action == 'Uncordon' && has(self.cluster) && has(self.targets))",message="without done, it must be an Uncordon with a cluster and targets"
type ClusterChangeSpec struct {
	// The name of the cluster. It is unset for a PoolPolicy of the whole namespace.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Cluster string `json:"cluster,omitempty"`
	// Grow, Uncordon or Policy.
	Action ChangeAction `json:"action"`
	// The pools that it concerns.
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=atomic
	// +optional
	Pools []string `json:"pools,omitempty"`
	// The machines to uncordon, each by its own name or by its node's.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +listType=atomic
	// +optional
	Targets []Target `json:"targets,omitempty"`
	// What its client has already done, in words. Unset, the operator carries the change out.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Done string `json:"done,omitempty"`
	// Why, in your words, for whoever reads the record.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Reason string `json:"reason,omitempty"`
	// Who asked. An admission policy denies anyone else's name.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	RequestedBy string `json:"requestedBy,omitempty"`
	// Who wrote it, with their groups. Leave it out of a manifest.
	// +optional
	Authors Authors `json:"authors,omitempty"`
	// Delete this record this long after it finishes.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') && duration(self) <= duration('8760h')",message="must be a duration with a unit, such as 90s, 5m or 1h30m, and at most 8760h"
	// +optional
	ExpireAfter *metav1.Duration `json:"expireAfter,omitempty"`
}

// ChangeAction is what a ClusterChange is about.
//
// +kubebuilder:validation:Enum=Grow;Uncordon;Policy
type ChangeAction string

// The actions of a ClusterChange.
const (
	ChangeGrow     ChangeAction = "Grow"
	ChangeUncordon ChangeAction = "Uncordon"
	ChangePolicy   ChangeAction = "Policy"
)

// ClusterChangeStatus is written by the operator.
type ClusterChangeStatus struct {
	// Succeeded, Refused or Failed.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// How it ended.
	// +optional
	Message string `json:"message,omitempty"`
	// The guard that refused it, if one did.
	// +optional
	Guard Guard `json:"guard,omitempty"`
	// When it ended.
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`
}
