package rancher

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Cluster is a provisioning.cattle.io Cluster, with the fields that nodeshed reads.
//
// +kubebuilder:object:root=true
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              ClusterSpec `json:"spec"`
}

// ClusterList is a list of Clusters.
//
// +kubebuilder:object:root=true
type ClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Cluster `json:"items"`
}

// ClusterSpec has no RKEConfig in an imported cluster.
//
// +kubebuilder:object:generate=true
type ClusterSpec struct {
	RKEConfig *RKEConfig `json:"rkeConfig"`
}

// RKEConfig has no pools in a custom cluster.
//
// +kubebuilder:object:generate=true
type RKEConfig struct {
	MachinePools []MachinePool `json:"machinePools"`
}

// MachinePool is one pool, as the user wrote it.
//
// +kubebuilder:object:generate=true
type MachinePool struct {
	Name                     string          `json:"name"`
	Quantity                 *int32          `json:"quantity"`
	EtcdRole                 bool            `json:"etcdRole"`
	ControlPlaneRole         bool            `json:"controlPlaneRole"`
	WorkerRole               bool            `json:"workerRole"`
	Paused                   bool            `json:"paused"`
	DrainBeforeDelete        bool            `json:"drainBeforeDelete"`
	DrainBeforeDeleteTimeout metav1.Duration `json:"drainBeforeDeleteTimeout"`
	AutoscalingMinSize       *int32          `json:"autoscalingMinSize"`
	AutoscalingMaxSize       *int32          `json:"autoscalingMaxSize"`
	// Labels and Taints are the nodes'.
	Labels map[string]string `json:"labels"`
	Taints []corev1.Taint    `json:"taints"`
}
