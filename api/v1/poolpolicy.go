package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PoolPolicy holds standing settings for the pools that it selects in its
// namespace. Changing it applies to existing machines and replaces none.
//
// One policy governs a pool, whole. Of several, one that names only this pool and
// its cluster wins, then one that lists the pool, then one with a poolSelector,
// then one that names the cluster, then the oldest.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=nodeshed
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move="
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=.spec.cluster
// +kubebuilder:printcolumn:name=Drain,type=boolean,JSONPath=.spec.drain.enabled
// +kubebuilder:printcolumn:name=Timeout,type=string,JSONPath=.spec.drain.timeout
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type PoolPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Which pools, and their settings.
	Spec PoolPolicySpec `json:"spec"`
	// Which pools it governs.
	// +optional
	Status PoolPolicyStatus `json:"status,omitzero"`
}

// PoolPolicyList is a list of PoolPolicies.
//
// +kubebuilder:object:root=true
type PoolPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []PoolPolicy `json:"items"`
}

// PoolPolicySpec selects the pools that match all of cluster, pools and poolSelector.
//
// +kubebuilder:validation:XValidation:rule="!has(self.minSize) || !has(self.maxSize) || self.minSize <= self.maxSize",message="must not be above maxSize",fieldPath=".minSize"
// +kubebuilder:validation:XValidation:rule="!has(self.maxSurge) || !has(self.maxUnavailable) || !(string(self.maxSurge) in ['0', '0%'] && string(self.maxUnavailable) in ['0', '0%'])",message="must be above 0 where maxSurge is 0",fieldPath=".maxUnavailable"
type PoolPolicySpec struct {
	// Only this cluster's pools. Unset, every cluster in the namespace.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Cluster string `json:"cluster,omitempty"`
	// Only the pools with these names.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=atomic
	// +optional
	Pools []string `json:"pools,omitempty"`
	// Only the pools with these labels.
	// +optional
	PoolSelector *metav1.LabelSelector `json:"poolSelector,omitempty"`

	// How the pools' machines are drained, where a removal does not say.
	// +optional
	Drain DrainSettings `json:"drain,omitzero"`
	// Also drain machines that others delete: rollouts, remediation, the platform's
	// own scale-down. It needs drain.enabled to be true here, and is then the default.
	// +optional
	Adopt *bool `json:"adopt,omitempty"`
	// What no removal in the pools may cause, unless it waives the guard. Downtime: a workload
	// would have no ready replica. LocalData: a local volume or emptyDir data would be lost.
	// +kubebuilder:validation:MaxItems=8
	// +listType=atomic
	// +optional
	Protect []Protection `json:"protect,omitempty"`
	// What needs a further permission in the pools: OverrideBudgets, WaiveGuards, ControlPlane or DeletePool.
	// It holds even where another policy governs the pool.
	// +kubebuilder:validation:MaxItems=8
	// +listType=atomic
	// +optional
	Restrict []Restriction `json:"restrict,omitempty"`
	// How many machines of a pool may drain at once, across all removals. A machine
	// that is replaced counts until its replacement is healthy. Unset, no limit.
	// +kubebuilder:validation:Minimum=1
	// +optional
	MaxParallel *int32 `json:"maxParallel,omitempty"`
	// The size below which the guard pool-minimum refuses to shrink a pool.
	// +kubebuilder:validation:Minimum=0
	// +optional
	MinSize *int32 `json:"minSize,omitempty"`
	// The size above which nodeshed does not grow a pool.
	// +kubebuilder:validation:Minimum=0
	// +optional
	MaxSize *int32 `json:"maxSize,omitempty"`
	// Offer the pools to the cluster-autoscaler, if the operator serves one for their
	// cluster. A pool needs a maximum size, from here or from its platform.
	// +optional
	Autoscale *bool `json:"autoscale,omitempty"`
	// What must hold before each machine of the pools starts, in any removal. With
	// checks, a pool's machines go one at a time, unless maxParallel allows more.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=name
	// +optional
	Checks []Check `json:"checks,omitempty"`
	// Rotate the machines that are older than this. It is at least 1m.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') && duration(self) <= duration('8760h')",message="must be a duration with a unit, such as 90s, 5m or 1h30m, and at most 8760h"
	// +kubebuilder:validation:XValidation:rule="!self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') || duration(self) >= duration('1m')",message="must be at least 1m"
	// +optional
	MaxAge *metav1.Duration `json:"maxAge,omitempty"`

	Pace `json:",inline"`
}

// PoolPolicyStatus is written by the operator.
type PoolPolicyStatus struct {
	// The generation of the spec that this status answers.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Ready: it is in force on the machines of at least one pool. Conflict:
	// another policy selects one of its pools too. Limited: one of its settings
	// has no effect on some pool.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// The pools that it selects.
	// +listType=atomic
	// +optional
	Pools []SelectedPool `json:"pools,omitempty"`
	// The spec that this status answers, as JSON, from which the next change is told.
	// +optional
	Recorded string `json:"recorded,omitempty"`
}

// Restriction is something that a PoolPolicy can reserve for those who have its verb on that policy.
//
// +kubebuilder:validation:Enum=OverrideBudgets;WaiveGuards;ControlPlane;DeletePool
type Restriction string

// The restrictions.
const (
	RestrictOverrideBudgets Restriction = "OverrideBudgets"
	RestrictWaiveGuards     Restriction = "WaiveGuards"
	RestrictControlPlane    Restriction = "ControlPlane"
	RestrictDeletePool      Restriction = "DeletePool"
)

// Restrictions lists what spec.restrict takes.
func Restrictions() []Restriction {
	return []Restriction{RestrictOverrideBudgets, RestrictWaiveGuards, RestrictControlPlane, RestrictDeletePool}
}

// Verb returns the RBAC verb that lifts the restriction. It is also its name on the command line.
func (r Restriction) Verb() string {
	return map[Restriction]string{RestrictOverrideBudgets: "override-budgets", RestrictWaiveGuards: "waive-guards",
		RestrictControlPlane: "control-plane", RestrictDeletePool: "delete-pool"}[r]
}

// The types of a policy's conditions.
const (
	ConditionReady    = "Ready"
	ConditionConflict = "Conflict"
	ConditionLimited  = "Limited"
)

// SelectedPool is a pool that a policy selects.
type SelectedPool struct {
	// The pool's cluster.
	Cluster string `json:"cluster"`
	// The pool's name.
	Name string `json:"name"`
	// The policy that governs it, which may be another.
	GovernedBy string `json:"governedBy"`
}
