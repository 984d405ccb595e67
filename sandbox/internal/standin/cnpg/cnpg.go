// Package cnpg is a stand-in for CloudNativePG, which switches over when its primary's node is cordoned.
package cnpg

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
)

const (
	clusterLabel = "cnpg.io/cluster"
	roleLabel    = "cnpg.io/instanceRole"
	primary      = "primary"
	replica      = "replica"
)

var clusterKind = schema.GroupVersionKind{Group: "postgresql.cnpg.io", Version: "v1", Kind: "Cluster"}

type cluster = kube.Resource[spec, status]

type spec struct {
	Instances int32            `json:"instances"`
	Sandbox   standin.Settings `json:"sandbox"`
}

func (s spec) Settings() standin.Settings { return s.Sandbox }

type status struct {
	ReadyInstances int32  `json:"readyInstances,omitempty"`
	CurrentPrimary string `json:"currentPrimary,omitempty"`
	TargetPrimary  string `json:"targetPrimary,omitempty"`
	// SwitchoverEnd is when the target becomes the primary.
	SwitchoverEnd *metav1.MicroTime `json:"switchoverEnd,omitempty"`
	// Failovers counts the times that the primary's pod went before a switchover.
	Failovers int `json:"failovers,omitempty"`
}

// Operator is the stand-in.
var Operator = &standin.Operator{
	Kinds:    standin.Kinds{clusterKind: kube.Register[cluster]},
	PodLabel: clusterLabel,
	AddController: func(mgr ctrl.Manager, live client.Client) error {
		return standin.AddController(mgr, live, reconciler{live}.step)
	},
	Resources: func(w fleetfile.Workload, s standin.Settings) []client.Object {
		return []client.Object{&cluster{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}, Spec: spec{w.Replicas, s}}}
	},
	Ready: ready,
}

func ready(ctx context.Context, c client.Client, w fleetfile.Workload) error {
	var pg cluster
	if err := c.Get(ctx, client.ObjectKey{Namespace: w.Namespace, Name: w.Name}, &pg); err != nil || pg.Status.ReadyInstances >= w.Replicas {
		return err
	}
	return fmt.Errorf("%d of %d instances are ready", pg.Status.ReadyInstances, w.Replicas)
}
