package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// These are on each NodeRemoval that a NodeRotation has created.
const (
	// LabelRotation has the rotation's UID, and AnnotationRotation its name.
	LabelRotation      = "nodeshed.io/rotation"
	AnnotationRotation = "nodeshed.io/rotation"
	// FinalizerRotation stays until the rotation has recorded how the removal ended. A running rotation has it too.
	FinalizerRotation = "nodeshed.io/rotation"
)

// NodeRotation replaces many machines of a cluster, batch by batch. It grows a
// pool, waits for the new nodes, and removes the old ones through NodeRemovals.
// Deleting it cancels it, and waits until the machines that it added are taken back.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=nrot,categories=nodeshed
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=.spec.cluster
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=.status.phase
// +kubebuilder:printcolumn:name=Done,type=string,JSONPath=.status.progress
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=.status.message
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=.spec.reason,priority=1
type NodeRotation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Which machines, and at what pace. The machines are pinned on acceptance, and the rest can be changed later.
	Spec NodeRotationSpec `json:"spec"`
	// How far it has come, and what it waits for.
	// +optional
	Status NodeRotationStatus `json:"status,omitzero"`
}

// NodeRotationList is a list of NodeRotations.
//
// +kubebuilder:object:root=true
type NodeRotationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeRotation `json:"items"`
}

// NodeRotationSpec takes the machines that match all of pools, targets, outdated, olderThan and nodeSelector.
//
// +kubebuilder:validation:XValidation:rule="has(self.pools) == has(oldSelf.pools) && has(self.targets) == has(oldSelf.targets) && has(self.olderThan) == has(oldSelf.olderThan) && has(self.nodeSelector) == has(oldSelf.nodeSelector) && has(self.reason) == has(oldSelf.reason)",message="pools, targets, olderThan, nodeSelector and reason cannot be added or taken away"
// +kubebuilder:validation:XValidation:rule="!has(self.maxSurge) || !has(self.maxUnavailable) || !(string(self.maxSurge) in ['0', '0%'] && string(self.maxUnavailable) in ['0', '0%'])",message="must be above 0 where maxSurge is 0",fieldPath=".maxUnavailable"
type NodeRotationSpec struct {
	// The name of the cluster that the machines belong to.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Cluster string `json:"cluster"`

	// Only the machines of these pools. Unset, every pool of the cluster.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	// +listType=atomic
	// +optional
	Pools []string `json:"pools,omitempty"`

	// Only these machines, each by its own name or by its node's.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	// +listType=atomic
	// +optional
	Targets []Target `json:"targets,omitempty"`

	// Only the machines that were made from an earlier template than their pool has now.
	// +kubebuilder:default=false
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	// +optional
	Outdated bool `json:"outdated,omitempty"`

	// Only the machines that are older than this.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') && duration(self) <= duration('8760h')",message="must be a duration with a unit, such as 90s, 5m or 1h30m, and at most 8760h"
	// +kubebuilder:validation:XValidation:rule="duration(self) == duration(oldSelf)",message="cannot be changed"
	// +optional
	OlderThan *metav1.Duration `json:"olderThan,omitempty"`

	// Only the machines whose Nodes have these labels.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`

	Pace `json:",inline"`

	// How long a new machine may take to be ready with its DaemonSets before that is a blocker. The default is 15m.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') && duration(self) <= duration('8760h')",message="must be a duration with a unit, such as 90s, 5m or 1h30m, and at most 8760h"
	// +optional
	ReadyTimeout *metav1.Duration `json:"readyTimeout,omitempty"`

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

	// How its removals drain. A change takes effect with the next batch.
	// +optional
	Drain DrainSettings `json:"drain,omitzero"`

	// Guards to waive, for the rotation and its removals.
	// +kubebuilder:validation:items:Enum=last-worker;single-etcd;pool-minimum;scale-down-disabled;capacity;count-owner;undrained;bystander;downtime;local-data;checks;node-budget
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	Allow []Guard `json:"allow,omitempty"`

	// What to refuse, beside what the pools' policies do.
	// +kubebuilder:validation:MaxItems=8
	// +listType=atomic
	// +optional
	Protect []Protection `json:"protect,omitempty"`

	// Let the batch that is under way end, and start no other.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// A rotation that has stopped at a failure tries again after any change of its spec. Raise this to change nothing else,
	// or to accept the downtime or loss at which it has stopped.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Resumes int32 `json:"resumes,omitempty"`

	// Stop, keep the machines that are not yet being deleted, and take back those that were added for them.
	// +kubebuilder:default=false
	// +kubebuilder:validation:XValidation:rule="self || !oldSelf",message="a cancel cannot be taken back"
	// +optional
	Cancel bool `json:"cancel,omitempty"`

	// Refuse the request if no operator has accepted it this long after its creation. Unset, it waits for one.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') && duration(self) <= duration('8760h')",message="must be a duration with a unit, such as 90s, 5m or 1h30m, and at most 8760h"
	// +optional
	AcceptWithin *metav1.Duration `json:"acceptWithin,omitempty"`

	// Delete this record this long after it finishes. Leave it unset if Git holds the rotation, or it would be applied again.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') && duration(self) <= duration('8760h')",message="must be a duration with a unit, such as 90s, 5m or 1h30m, and at most 8760h"
	// +optional
	ExpireAfter *metav1.Duration `json:"expireAfter,omitempty"`
}

// Pace is how fast a pool is rotated, and when. What a rotation leaves unset comes from the pool's PoolPolicy.
type Pace struct {
	// How many machines a pool may have above its size: a count, or a percentage that is rounded up.
	// The default is 1. With 0, old machines are deleted first.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=4
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 1000 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a count from 0 to 1000, or a percentage from 0% to 100%"
	// +optional
	MaxSurge *intstr.IntOrString `json:"maxSurge,omitempty"`

	// How many of a pool's machines may be down, for any reason: a count, or a percentage that is rounded down.
	// The default is 0, or 1 where maxSurge is 0 or the pool cannot grow by one.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=4
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 1000 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a count from 0 to 1000, or a percentage from 0% to 100%"
	// +optional
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// When a machine of a rotation may start. Unset, at any time.
	// +optional
	Windows Windows `json:"windows,omitempty"`
}

// Windows are open while any of them is.
//
// +kubebuilder:validation:MaxItems=16
// +listType=atomic
type Windows []Window

// Window is a time of day, on some days of the week.
type Window struct {
	// The days on which it opens, such as Sat or Saturday, in any letter case. Unset, every day.
	// +kubebuilder:validation:MaxItems=14
	// +kubebuilder:validation:items:MaxLength=9
	// +kubebuilder:validation:XValidation:rule="self.all(day, day.matches('(?i)^(mon|tue|wed|thu|fri|sat|sun|monday|tuesday|wednesday|thursday|friday|saturday|sunday)$'))",message="must be days of the week, such as Sat or Saturday"
	// +listType=atomic
	// +optional
	Days []string `json:"days,omitempty"`
	// When it opens, as HH:MM.
	// +kubebuilder:validation:MaxLength=5
	// +kubebuilder:validation:XValidation:rule="self.matches('^([01]?[0-9]|2[0-3]):[0-5][0-9]$')",message="must be a time of day, such as 22:00"
	Start string `json:"start"`
	// When it closes, as HH:MM. If that is not after the start, it is on the next day.
	// +kubebuilder:validation:MaxLength=5
	// +kubebuilder:validation:XValidation:rule="self.matches('^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$')",message="must be a time of day, such as 04:00"
	End string `json:"end"`
	// A time zone, such as Europe/Berlin, in any letter case. The default is UTC.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
}
