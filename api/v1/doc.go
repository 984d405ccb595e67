// Package v1 is nodeshed's Kubernetes API: NodeRemoval, NodeRotation, PoolPolicy and ClusterChange.
//
// +kubebuilder:object:generate=true
// +groupName=nodeshed.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of every kind.
var GroupVersion = schema.GroupVersion{Group: "nodeshed.io", Version: "v1"}

// AddToScheme registers every kind.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &NodeRemoval{}, &NodeRemovalList{}, &NodeRotation{}, &NodeRotationList{}, &PoolPolicy{}, &PoolPolicyList{},
		&ClusterChange{}, &ClusterChangeList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
