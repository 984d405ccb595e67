// Package v1 is nodeshed's Kubernetes API: NodeRemoval and PoolPolicy.
//
// +kubebuilder:object:generate=true
// +groupName=nodeshed.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of both kinds.
var GroupVersion = schema.GroupVersion{Group: "nodeshed.io", Version: "v1"}

// AddToScheme registers both kinds.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &NodeRemoval{}, &NodeRemovalList{}, &PoolPolicy{}, &PoolPolicyList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
