// Package kubevirt is a stand-in for KubeVirt, whose VMs migrate when someone tries to evict their pods.
package kubevirt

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
	appLabel         = "kubevirt.io"
	createdByLabel   = "kubevirt.io/created-by"
	domainAnnotation = "kubevirt.io/domain"
	launcher         = "virt-launcher"

	running = "Running"
	failed  = "Failed"
)

var vmiKind = schema.GroupVersionKind{Group: "kubevirt.io", Version: "v1", Kind: "VirtualMachineInstance"}

type instance = kube.Resource[spec, status]

type spec struct {
	EvictionStrategy string           `json:"evictionStrategy"`
	NotMigratable    bool             `json:"notMigratable"`
	Sandbox          standin.Settings `json:"sandbox"`
}

func (s spec) Settings() standin.Settings { return s.Sandbox }

type status struct {
	Phase              string      `json:"phase,omitempty"`
	NodeName           string      `json:"nodeName,omitempty"`
	EvacuationNodeName string      `json:"evacuationNodeName,omitempty"`
	Conditions         []condition `json:"conditions,omitempty"`
	// Migrations counts those that have finished, and MigrationEnd is when the one under way will.
	Migrations   int               `json:"migrations,omitempty"`
	MigrationEnd *metav1.MicroTime `json:"migrationEnd,omitempty"`
}

type condition struct {
	Type   string                 `json:"type"`
	Status metav1.ConditionStatus `json:"status"`
	Reason string                 `json:"reason,omitempty"`
}

// Operator is the stand-in.
var Operator = &standin.Operator{
	Kinds:    standin.Kinds{vmiKind: kube.Register[instance]},
	PodLabel: appLabel,
	Webhook:  interceptor,
	AddController: func(mgr ctrl.Manager, live client.Client) error {
		return standin.AddController(mgr, live, reconciler{live}.step)
	},
	Resources: instances,
	Ready:     ready,
}

func instances(w fleetfile.Workload, s standin.Settings) (all []client.Object) {
	for i := range w.Replicas {
		all = append(all, &instance{
			ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: fmt.Sprintf("%s-%d", w.Name, i)},
			Spec:       spec{EvictionStrategy: "LiveMigrate", NotMigratable: w.NotMigratable, Sandbox: s},
		})
	}
	return all
}

// ready waits for each VM's node, without which the webhook takes its pod for a migration's target.
func ready(ctx context.Context, c client.Client, w fleetfile.Workload) error {
	for _, wanted := range instances(w, standin.Settings{}) {
		var vmi instance
		if err := c.Get(ctx, client.ObjectKeyFromObject(wanted), &vmi); err != nil {
			return err
		}
		if vmi.Status.Phase != running {
			return fmt.Errorf("VM %s is not running", vmi.Name)
		}
	}
	return nil
}
