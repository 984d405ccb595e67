// Package longhorn is a stand-in for Longhorn's instance managers, and for the replicas of one volume.
// The volumes that pods mount are the sandbox's own.
package longhorn

import (
	"cmp"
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
	nodeLabel = "longhorn.io/node"
	// settingName is the one Setting that stands for a namespace's installation.
	settingName = "node-drain-policy"
)

var (
	groupVersion = schema.GroupVersion{Group: "longhorn.io", Version: "v1beta2"}
	settingKind  = groupVersion.WithKind("Setting")
	managerKind  = groupVersion.WithKind("InstanceManager")
)

type (
	setting         = kube.Resource[settingSpec, struct{}]
	instanceManager = kube.Resource[managerSpec, struct{}]
)

type settingSpec struct {
	Sandbox standin.Settings `json:"sandbox"`
}

func (s settingSpec) Settings() standin.Settings { return s.Sandbox }

type managerSpec struct {
	NodeID string `json:"nodeID"`
}

// Operator is the stand-in.
var Operator = &standin.Operator{
	Kinds:    standin.Kinds{settingKind: kube.Register[setting], managerKind: kube.Register[instanceManager], groupVersion.WithKind("Volume"): kube.Register[volume]},
	PodLabel: nodeLabel,
	AddController: func(mgr ctrl.Manager, live client.Client) error {
		return standin.AddController(mgr, live, reconciler{live}.step)
	},
	Resources: func(w fleetfile.Workload, s standin.Settings) []client.Object {
		return []client.Object{&setting{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: settingName}, Spec: settingSpec{s}}}
	},
	Ready: ready,
}

func ready(ctx context.Context, c client.Client, w fleetfile.Workload) error {
	var s setting
	if err := c.Get(ctx, client.ObjectKey{Namespace: w.Namespace, Name: settingName}, &s); err != nil {
		return err
	}
	nodes, pods, err := reconciler{c}.observe(ctx, &s)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if admits(node, s.Spec.Sandbox) && !standin.Serving(pods.Named(managerName(node.Name))) {
			return fmt.Errorf("node %s has no ready instance manager", node.Name)
		}
	}
	if ready, err := volumeReady(ctx, c, &s); !ready {
		return cmp.Or(err, fmt.Errorf("its volume needs %d nodes", replicas))
	}
	return nil
}
