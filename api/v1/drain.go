package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// DrainSettings say how a node is emptied before its machine is deleted.
type DrainSettings struct {
	// Drain before deleting. When false, the pods go down with the machine,
	// whatever their budgets say. The default is true.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`

	// How long each machine may drain before onTimeout applies. The default, 0s, is no limit.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') && duration(self) <= duration('8760h')",message="must be a duration with a unit, such as 90s, 5m or 1h30m, and at most 8760h"
	// +optional
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// What follows the timeout. cancel, the default, undoes the removal.
	// delete-pods deletes the pods that are left, past their budgets. proceed
	// deletes the machine with the pods still on it.
	// +optional
	OnTimeout OnTimeout `json:"onTimeout,omitempty"`

	// Delete pods in place of evicting them, which overrides every budget.
	// +optional
	DisableEviction *bool `json:"disableEviction,omitempty"`

	// The time that pods get to stop, in place of their own. At least 1s is given,
	// so that no pod's record is deleted while it may still run.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') && duration(self) <= duration('8760h')",message="must be a duration with a unit, such as 90s, 5m or 1h30m, and at most 8760h"
	// +optional
	GracePeriod *metav1.Duration `json:"gracePeriod,omitempty"`

	// Wait for volumes to detach before deleting the machine. The default is true.
	// +optional
	WaitForVolumes *bool `json:"waitForVolumes,omitempty"`

	// How long to wait for volumes before going on. The default, 0s, is no limit.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') && duration(self) <= duration('8760h')",message="must be a duration with a unit, such as 90s, 5m or 1h30m, and at most 8760h"
	// +optional
	VolumeTimeout *metav1.Duration `json:"volumeTimeout,omitempty"`

	// Where a Deployment would go down, or its budget can never allow an eviction,
	// add replicas first, evict, and restore the count.
	// +optional
	Surge *bool `json:"surge,omitempty"`

	// How long to give load balancers to drop the node before the first eviction.
	// The default is 0s.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') && duration(self) <= duration('8760h')",message="must be a duration with a unit, such as 90s, 5m or 1h30m, and at most 8760h"
	// +optional
	LoadBalancerWait *metav1.Duration `json:"loadBalancerWait,omitempty"`

	// Take each node out of external load balancers when its turn comes. The default is true.
	// +optional
	ExcludeFromLoadBalancers *bool `json:"excludeFromLoadBalancers,omitempty"`

	// Let the pods of Jobs finish, up to the timeout, in place of evicting them.
	// +optional
	WaitForJobs *bool `json:"waitForJobs,omitempty"`

	// Wait, up to the timeout, for pods that are marked karpenter.sh/do-not-disrupt
	// or safe-to-evict=false to finish or to lose the mark.
	// +optional
	WaitForDoNotDisrupt *bool `json:"waitForDoNotDisrupt,omitempty"`
}

// OnTimeout is what follows a drain's timeout.
//
// +kubebuilder:validation:Enum=cancel;delete-pods;proceed
type OnTimeout string

// The ways on from a timeout.
const (
	OnTimeoutCancel     OnTimeout = "cancel"
	OnTimeoutDeletePods OnTimeout = "delete-pods"
	OnTimeoutProceed    OnTimeout = "proceed"
)
