package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Check is something that must hold in the workload cluster before a machine starts.
//
// +kubebuilder:validation:XValidation:rule="!(self.apiVersion == 'v1' && self.kind.lowerAscii() in ['secret', 'secrets'])",message="a check may not read Secrets",fieldPath=".kind"
type Check struct {
	// A name for it, which blockers show.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// The group and version of the objects, such as longhorn.io/v1beta2.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[a-z0-9]+$`
	APIVersion string `json:"apiVersion"`
	// Their kind, such as Volume.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// Only those of this namespace. Unset, all.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Only those with these labels.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// A CEL expression that must be true of each, which it knows as object.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Expression string `json:"expression"`
	// Pass if no object matches. By default that fails, since a mistyped selector would pass unnoticed.
	// +optional
	AllowEmpty bool `json:"allowEmpty,omitempty"`
	// How long it must keep passing, since a status takes a moment to show the machine that left before. The default is 5s.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$') && duration(self) <= duration('8760h')",message="must be a duration with a unit, such as 90s, 5m or 1h30m, and at most 8760h"
	// +optional
	HoldFor *metav1.Duration `json:"holdFor,omitempty"`
}
