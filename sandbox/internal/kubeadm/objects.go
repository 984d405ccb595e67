package kubeadm

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
)

const kind = "KubeadmControlPlane"

// Endpoint goes on the Cluster, since the controller waits for one. Nothing dials it.
var Endpoint = clusterv1.APIEndpoint{Host: "sandbox.invalid", Port: 6443}

// Config returns a control plane's kubeadm settings. Elliptic keys are made in no time.
func Config() bootstrapv1.KubeadmConfigSpec {
	return bootstrapv1.KubeadmConfigSpec{ClusterConfiguration: bootstrapv1.ClusterConfiguration{EncryptionAlgorithm: bootstrapv1.EncryptionAlgorithmECDSAP256}}
}

// Template returns the template of a control plane's VMs.
func Template(c fleetfile.Cluster) *cloud.SandboxMachineTemplate {
	template := capi.Template(c, capi.ControlPlanePool(c))
	template.Spec.Template.Spec.Kubeadm = true
	return template
}

// Cluster returns the objects of a plain cluster with a KubeadmControlPlane.
func Cluster(c fleetfile.Cluster) []client.Object {
	pool, template := capi.ControlPlanePool(c), Template(c)
	plane := &controlplanev1.KubeadmControlPlane{ObjectMeta: capi.Meta(c, pool.Name), Spec: controlplanev1.KubeadmControlPlaneSpec{
		Replicas: &c.ControlPlane, Version: cloud.KubernetesVersion, KubeadmConfigSpec: Config(),
	}}
	plane.Spec.MachineTemplate.ObjectMeta.Labels = capi.PoolLabels(c, pool)
	plane.Spec.MachineTemplate.Spec.InfrastructureRef = capi.CloudRef("SandboxMachineTemplate", template.Name)

	cluster := capi.Cluster(c)
	cluster.Spec.ControlPlaneEndpoint = Endpoint
	cluster.Spec.ControlPlaneRef = clusterv1.ContractVersionedObjectReference{APIGroup: controlplanev1.GroupVersion.Group, Kind: kind, Name: plane.Name}
	return []client.Object{capi.Network(c), template, plane, cluster}
}

// Resize sets the size of a plain cluster's control plane.
func Resize(ctx context.Context, api client.Client, c fleetfile.Cluster) error {
	plane := &controlplanev1.KubeadmControlPlane{ObjectMeta: capi.Meta(c, capi.ControlPlanePool(c).Name)}
	return api.Patch(ctx, plane, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, c.ControlPlane)))
}

// Ready returns nil once the control plane has its machines, and its controller finds them healthy.
func Ready(ctx context.Context, api client.Client, c fleetfile.Cluster) error {
	var planes controlplanev1.KubeadmControlPlaneList
	if err := api.List(ctx, &planes, client.InNamespace(c.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: c.Name}); err != nil {
		return err
	}
	if len(planes.Items) == 0 {
		return errors.New("it does not exist yet")
	}
	status := planes.Items[0].Status
	for _, condition := range []string{
		controlplanev1.KubeadmControlPlaneEtcdClusterHealthyCondition,
		controlplanev1.KubeadmControlPlaneControlPlaneComponentsHealthyCondition,
	} {
		if !meta.IsStatusConditionTrue(status.Conditions, condition) {
			return fmt.Errorf("its condition %s is not true", condition)
		}
	}
	return capi.Enough(capi.ControlPlanePool(c), status.AvailableReplicas)
}
