package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AnnotationMaintenance is on a Machine whose node the action Drain has left cordoned, or on the Node where there is no Machine.
// It holds a Maintenance, as JSON.
const AnnotationMaintenance = "nodeshed.io/maintenance"

// Maintenance says why a node is drained.
type Maintenance struct {
	// The NodeRemoval that drained it.
	Removal string `json:"removal"`
	// Who asked for that, if the removal says.
	// +optional
	By string `json:"by,omitempty"`
	// Why, in their words.
	// +optional
	Reason string `json:"reason,omitempty"`
	// When it was drained.
	Since metav1.Time `json:"since"`
	// When it is to be uncordoned. Unset, it stays cordoned until someone uncordons it.
	// +optional
	Until *metav1.Time `json:"until,omitempty"`
	// Whether that time has passed and the node is not ready.
	// +optional
	Overdue bool `json:"overdue,omitempty"`
}
