package gardener

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"

	machinev1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
)

const (
	// FenceLabel keeps a MachineSet from making machines, since MCM 0.58.
	FenceLabel = "node.machine.sapcloud.io/scale-up-disabled"

	workerPoolLabel = "worker.gardener.cloud/pool"
	provider        = "sandbox"
	region          = "sandbox"
	// creationTimeout is MCM's default; see NewMachineControllerCommand.
	creationTimeout = 20 * time.Minute
)

// KubeconfigSecret returns the Secret that Gardener keeps in a shoot's namespace, with the shoot's external address.
func KubeconfigSecret(c fleetfile.Cluster, kubeconfig []byte) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: meta(c, "gardener"), Data: map[string][]byte{"kubeconfig": kubeconfig}}
}

// newClass names a pool's class after its content, so a changed VM starts a rollout.
func newClass(c fleetfile.Cluster, p fleetfile.Pool) (*machinev1.MachineClass, error) {
	vm := capi.VM(p)
	spec, err := json.Marshal(vm)
	if err != nil {
		return nil, err
	}
	capacity, err := vm.Capacity()
	if err != nil {
		return nil, err
	}
	capacity["gpu"] = resource.MustParse("0") // MCM refuses a class without it
	return &machinev1.MachineClass{
		ObjectMeta:   meta(c, fmt.Sprintf("%s-%08x", p.Name, crc32.ChecksumIEEE(spec))),
		Provider:     provider,
		ProviderSpec: runtime.RawExtension{Raw: spec},
		SecretRef:    &corev1.SecretReference{Namespace: c.Namespace, Name: credentialsName},
		NodeTemplate: &machinev1.NodeTemplate{
			Capacity: capacity, InstanceType: fmt.Sprintf("sandbox-%s-%s", vm.CPU, vm.Memory),
			Region: region, Zone: vm.Zone(0), Architecture: new(cloud.Architecture),
		},
	}, nil
}

// describePool sets the fields of a deployment that the fleet file owns, and leaves all others.
func describePool(d *machinev1.MachineDeployment, c fleetfile.Cluster, p fleetfile.Pool, class string) {
	d.Spec.Replicas = p.Replicas
	d.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"name": p.Name}}
	d.Spec.Strategy = machinev1.MachineDeploymentStrategy{
		Type: machinev1.RollingUpdateMachineDeploymentStrategyType,
		RollingUpdate: &machinev1.RollingUpdateMachineDeployment{UpdateConfiguration: machinev1.UpdateConfiguration{
			MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0)),
		}},
	}
	template := &d.Spec.Template
	template.Labels = map[string]string{"name": p.Name, cloud.PoolLabel: p.Name}
	template.Spec.Class = machinev1.ClassSpec{Kind: "MachineClass", Name: class}
	template.Spec.MachineConfiguration = &machinev1.MachineConfiguration{MachineCreationTimeout: &metav1.Duration{Duration: creationTimeout}}
	template.Spec.NodeTemplateSpec.Labels = map[string]string{cloud.ClusterLabel: c.Name, cloud.PoolLabel: p.Name, workerPoolLabel: p.Name}
}

func meta(c fleetfile.Cluster, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: c.Namespace, Name: name}
}
