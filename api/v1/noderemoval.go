package v1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// MaxTargets is the most machines that one removal may take.
const MaxTargets = 1000

// LabelFinished is set to "true" on a NodeRemoval once it has finished, so that a list can leave it out.
// It comes only once each removal that ran beside it has finished too.
const LabelFinished = "nodeshed.io/finished"

// AnnotationUnconfirmed is on a NodeRemoval of the autoscaler provider's until the provider knows that its
// create has landed. One that still has it after ConfirmWithin is cancelled, since its caller got an error.
const AnnotationUnconfirmed = "nodeshed.io/unconfirmed"

// ConfirmWithin is how long a NodeRemoval may keep AnnotationUnconfirmed. It outlasts a call to the provider.
const ConfirmWithin = 45 * time.Second

// NodeRemoval is one request to take particular machines out of a cluster, and
// the record of how it went. It lives in the namespace of the machines. Deleting
// it cancels it, and waits for any machine that is past its point of no return.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=nr,categories=nodeshed
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=.spec.cluster
// +kubebuilder:printcolumn:name=Action,type=string,JSONPath=.spec.action
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=.status.phase
// +kubebuilder:printcolumn:name=Done,type=string,JSONPath=.status.progress
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=.status.message
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=.spec.reason,priority=1
type NodeRemoval struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What to do. Only drain, allow, protect, windows, maxUnavailable, cancel and expireAfter can be changed later.
	Spec NodeRemovalSpec `json:"spec"`
	// How far it has come, and what it waits for.
	// +optional
	Status NodeRemovalStatus `json:"status,omitzero"`
}

// NodeRemovalList is a list of NodeRemovals.
//
// +kubebuilder:object:root=true
type NodeRemovalList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeRemoval `json:"items"`
}

// NodeRemovalSpec is the request.
//
// +kubebuilder:validation:XValidation:rule="self.action == 'DeletePool' ? has(self.pool) && !has(self.targets) : has(self.targets) && !has(self.pool)",message="the action DeletePool takes pool; every other action takes targets"
// +kubebuilder:validation:XValidation:rule="self.action == 'DeletePool' || !has(self.poolMachines)",message="only the action DeletePool takes it",fieldPath=".poolMachines"
// +kubebuilder:validation:XValidation:rule="has(self.reason) == has(oldSelf.reason)",message="cannot be changed",fieldPath=".reason"
// +kubebuilder:validation:XValidation:rule="self.action != 'Adopt' || !self.cancel",message="an adopted deletion cannot be cancelled",fieldPath=".cancel"
// +kubebuilder:validation:XValidation:rule="self.action != 'Drain' || !has(self.drain) || !has(self.drain.enabled) || self.drain.enabled",message="the action Drain always drains",fieldPath=".drain.enabled"
// +kubebuilder:validation:XValidation:rule="self.action != 'Drain' || !has(self.drain) || !has(self.drain.onTimeout) || self.drain.onTimeout != 'proceed'",message="the action Drain deletes no machine, so it cannot proceed",fieldPath=".drain.onTimeout"
// +kubebuilder:validation:XValidation:rule="self.action == 'Drain' || !has(self.uncordonAfter)",message="only the action Drain takes it",fieldPath=".uncordonAfter"
// +kubebuilder:validation:XValidation:rule="self.action == 'Drain' || !has(self.podSelector)",message="only the action Drain takes it",fieldPath=".podSelector"
// +kubebuilder:validation:XValidation:rule="has(self.podSelector) == has(oldSelf.podSelector)",message="cannot be changed",fieldPath=".podSelector"
type NodeRemovalSpec struct {
	// The name of the cluster that the machines belong to.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Cluster string `json:"cluster"`

	// Remove deletes the targets and shrinks their pools to match. Replace deletes
	// them and keeps the pools' sizes. Drain empties their nodes and leaves them
	// cordoned. DeletePool removes every machine of a pool, then the pool. Adopt
	// drains a machine that someone else is deleting; the operator creates these.
	// +kubebuilder:default=Remove
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	// +optional
	Action Action `json:"action,omitempty"`

	// The machines, each by its own name or by its node's.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	// +listType=atomic
	// +optional
	Targets []Target `json:"targets,omitempty"`

	// The pool, for the action DeletePool.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	// +optional
	Pool *Target `json:"pool,omitempty"`

	// For the action DeletePool, the UIDs of the machines that the pool is known to
	// have. The request is refused if it has any other. Unset, it takes all that it finds.
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:Type=string
	// +kubebuilder:validation:items:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	// +listType=atomic
	// +optional
	PoolMachines []types.UID `json:"poolMachines,omitzero"`

	// Write the plan to the status and change nothing.
	// +kubebuilder:default=false
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	// +optional
	DryRun bool `json:"dryRun,omitempty"`

	// Why, in your words, for whoever reads the record.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	// +optional
	Reason string `json:"reason,omitempty"`

	// Who asked. An admission policy denies anyone else's name. Unset, the API server fills it in from Kubernetes 1.36.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	// +optional
	RequestedBy string `json:"requestedBy,omitempty"`

	// Who wrote the latest generations of this spec, with their groups. Leave it out of a manifest.
	// +optional
	Authors Authors `json:"authors,omitempty"`

	// For the action Drain, uncordon each node this long after it is drained, if it is ready then.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') && duration(self) <= duration('8760h')",message="must be a duration with a unit, such as 90s, 5m or 1h30m, and at most 8760h"
	// +optional
	UncordonAfter *metav1.Duration `json:"uncordonAfter,omitempty"`

	// For the action Drain, evict only the pods with these labels, written as for kubectl. Unset, all.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	// +optional
	PodSelector string `json:"podSelector,omitempty"`

	// When a machine may start. Unset, at any time.
	// +optional
	Windows Windows `json:"windows,omitempty"`

	// Start a machine only while at most this many of its pool's machines would then be
	// down, for any reason. They count against the size that the pool is left with. Unset, no limit.
	// +kubebuilder:validation:Minimum=0
	// +optional
	MaxUnavailable *int32 `json:"maxUnavailable,omitempty"`

	// How to drain. What is not set here comes from the pool's PoolPolicy, then
	// from the platform's own setting, then from the default. A change takes
	// effect at once.
	// +optional
	Drain DrainSettings `json:"drain,omitzero"`

	// Guards to waive.
	// +kubebuilder:validation:items:Enum=last-worker;single-etcd;pool-minimum;scale-down-disabled;capacity;count-owner;undrained;bystander;downtime;local-data;checks;node-budget
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	Allow []Guard `json:"allow,omitempty"`

	// What to refuse, beside what the pools' policies do. Downtime: a workload would
	// have no ready replica. LocalData: a local volume or emptyDir data would be lost.
	// +kubebuilder:validation:MaxItems=8
	// +listType=atomic
	// +optional
	Protect []Protection `json:"protect,omitempty"`

	// Stop, and undo what was done to each machine that is not yet being deleted.
	// +kubebuilder:default=false
	// +kubebuilder:validation:XValidation:rule="self || !oldSelf",message="a cancel cannot be taken back"
	// +optional
	Cancel bool `json:"cancel,omitempty"`

	// Refuse the request if no operator has accepted it this long after its
	// creation, so that it cannot fire much later. Unset, it waits for one.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') && duration(self) <= duration('8760h')",message="must be a duration with a unit, such as 90s, 5m or 1h30m, and at most 8760h"
	// +optional
	AcceptWithin *metav1.Duration `json:"acceptWithin,omitempty"`

	// Delete this record this long after it finishes. Leave it unset if Git holds
	// the removal, or it would be applied again.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') && duration(self) <= duration('8760h')",message="must be a duration with a unit, such as 90s, 5m or 1h30m, and at most 8760h"
	// +optional
	ExpireAfter *metav1.Duration `json:"expireAfter,omitempty"`
}

// Action is what a removal does to its machines.
//
// +kubebuilder:validation:Enum=Remove;Replace;Drain;DeletePool;Adopt
type Action string

// The actions.
const (
	ActionRemove     Action = "Remove"
	ActionReplace    Action = "Replace"
	ActionDrain      Action = "Drain"
	ActionDeletePool Action = "DeletePool"
	ActionAdopt      Action = "Adopt"
)

// Shrinks reports whether the action lowers its pools' sizes.
func (a Action) Shrinks() bool { return a == ActionRemove || a == ActionDeletePool }

// Deletes reports whether nodeshed itself deletes the action's machines.
func (a Action) Deletes() bool { return a.Shrinks() || a == ActionReplace }

// Target names one machine or pool.
type Target struct {
	// The name. For a machine, its node's name or its provider ID will do.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Name string `json:"name"`
	// The UID of the machine or pool. The request is refused if the name now
	// belongs to another. Unset, the operator pins the one it finds on acceptance.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	// +optional
	UID types.UID `json:"uid,omitempty"`
}
