// Package strimzi is a stand-in for Strimzi's Cluster Operator and its Drain Cleaner.
package strimzi

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
)

const (
	clusterLabel   = "strimzi.io/cluster"
	kindLabel      = "strimzi.io/kind"
	nameLabel      = "strimzi.io/name"
	rollAnnotation = "strimzi.io/manual-rolling-update"
	brokerSuffix   = "-kafka"
)

var (
	kafkaKind  = schema.GroupVersionKind{Group: "kafka.strimzi.io", Version: "v1", Kind: "Kafka"}
	podSetKind = schema.GroupVersionKind{Group: "core.strimzi.io", Version: "v1", Kind: "StrimziPodSet"}
)

type (
	kafka  = kube.Resource[kafkaSpec, kafkaStatus]
	podSet = kube.Resource[podSetSpec, struct{}]
)

type kafkaSpec struct {
	Replicas int32            `json:"replicas"`
	Sandbox  standin.Settings `json:"sandbox"`
}

func (s kafkaSpec) Settings() standin.Settings { return s.Sandbox }

type kafkaStatus struct {
	// RollAt is when the next marked broker is deleted.
	RollAt *metav1.MicroTime `json:"rollAt,omitempty"`
}

type podSetSpec struct {
	Selector metav1.LabelSelector `json:"selector"`
}

// Operator is the stand-in.
var Operator = &standin.Operator{
	Kinds:    standin.Kinds{kafkaKind: kube.Register[kafka], podSetKind: kube.Register[podSet]},
	PodLabel: clusterLabel,
	Webhook:  drainCleaner,
	AddController: func(mgr ctrl.Manager, live client.Client) error {
		return standin.AddController(mgr, live, reconciler{live}.step)
	},
	Resources: func(w fleetfile.Workload, s standin.Settings) []client.Object {
		return []client.Object{&kafka{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}, Spec: kafkaSpec{w.Replicas, s}}}
	},
}
