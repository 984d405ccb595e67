package karpenter

import (
	"encoding/json"

	"github.com/awslabs/operatorpkg/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

var nodeClassKind = schema.GroupVersionKind{Group: "karpenter.sandbox.nodeshed.io", Version: "v1", Kind: "SandboxNode"}

// Karpenter looks kinds up in client-go's own scheme, where it has put its own too.
func init() { kube.Register[SandboxNode](scheme.Scheme, nodeClassKind) }

// SandboxNode is the cloud's node class: the VM that a NodePool makes.
type SandboxNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              cloud.MachineSpec `json:"spec"`
	Status            struct {
		Conditions []status.Condition `json:"conditions"`
	} `json:"status"`
}

// DeepCopyObject implements runtime.Object.
func (in *SandboxNode) DeepCopyObject() runtime.Object {
	data, err := json.Marshal(in)
	utilruntime.Must(err)
	out := &SandboxNode{}
	utilruntime.Must(json.Unmarshal(data, out))
	return out
}

// GetConditions implements status.Object.
func (in *SandboxNode) GetConditions() []status.Condition { return in.Status.Conditions }

// SetConditions implements status.Object.
func (in *SandboxNode) SetConditions(all []status.Condition) { in.Status.Conditions = all }

// StatusConditions implements status.Object.
func (in *SandboxNode) StatusConditions(opts ...status.ForOption) status.ConditionSet {
	return status.NewReadyConditions().For(in, opts...)
}
