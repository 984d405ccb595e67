package rancher

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/nodeshed/nodeshed/internal/platform/crd"
	"github.com/nodeshed/nodeshed/internal/text"
)

// Cluster is a provisioning.cattle.io Cluster, with the fields that nodeshed reads.
//
// +kubebuilder:object:root=true
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              ClusterSpec   `json:"spec"`
	Status            ClusterStatus `json:"status"`
	// Unreadable says why Spec and Status are empty, if they could not be read.
	Unreadable string `json:"-"`
}

// UnmarshalJSON keeps one Cluster that cannot be read from failing the list that it is in.
func (c *Cluster) UnmarshalJSON(data []byte) error {
	type plain Cluster
	*c = Cluster{}
	problem := json.Unmarshal(data, (*plain)(c))
	if problem == nil {
		return nil
	}
	var head metav1.PartialObjectMetadata
	err := json.Unmarshal(data, &head)
	*c = Cluster{TypeMeta: head.TypeMeta, ObjectMeta: head.ObjectMeta,
		Unreadable: "Rancher's Cluster " + head.Name + " cannot be read: " + text.Clip(problem.Error(), 300)}
	return err
}

// ClusterStatus is what Rancher reports of a Cluster.
//
// +kubebuilder:object:generate=true
type ClusterStatus struct {
	ObservedGeneration int64       `json:"observedGeneration"`
	Conditions         []Condition `json:"conditions"`
}

// Condition is one condition.
type Condition struct {
	Type    string                 `json:"type"`
	Status  metav1.ConditionStatus `json:"status"`
	Message string                 `json:"message"`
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
	Name                     string       `json:"name"`
	Quantity                 *int32       `json:"quantity"`
	EtcdRole                 bool         `json:"etcdRole"`
	ControlPlaneRole         bool         `json:"controlPlaneRole"`
	WorkerRole               bool         `json:"workerRole"`
	Paused                   bool         `json:"paused"`
	DrainBeforeDelete        bool         `json:"drainBeforeDelete"`
	DrainBeforeDeleteTimeout crd.Duration `json:"drainBeforeDeleteTimeout"`
	AutoscalingMinSize       *int32       `json:"autoscalingMinSize"`
	AutoscalingMaxSize       *int32       `json:"autoscalingMaxSize"`
	// Labels and Taints are the nodes'.
	Labels map[string]string `json:"labels"`
	Taints []corev1.Taint    `json:"taints"`
}
