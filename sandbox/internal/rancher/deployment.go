package rancher

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
)

func deploymentKind(older bool) schema.GroupVersionKind {
	kind := clusterv1.GroupVersion.WithKind("MachineDeployment")
	if older {
		kind.Version = "v1beta1"
	}
	return kind
}

// renderPool returns a deployment with the fields that Rancher sets. It has no owner, since Cluster API wants to be that.
func renderPool(c *Cluster, p Pool) *clusterv1.MachineDeployment {
	d := &clusterv1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: joinName(c.Name, p.Name)}}
	d.SetGroupVersionKind(deploymentKind(false))
	shared := map[string]string{osLabel: "linux"}
	maps.Copy(shared, p.Labels)
	for key, value := range shared {
		metav1.SetMetaDataLabel(&d.ObjectMeta, key, value)
	}
	capi.SetBounds(&d.ObjectMeta, p.AutoscalingMinSize, p.AutoscalingMaxSize)

	d.Spec.ClusterName, d.Spec.Paused, d.Spec.Replicas = c.Name, &p.Paused, p.Quantity
	d.Spec.Rollout.Strategy.Type = clusterv1.RollingUpdateMachineDeploymentStrategyType
	d.Spec.Deletion.Order = clusterv1.OldestMachineSetDeletionOrder
	d.Spec.Selector.MatchLabels = map[string]string{clusterv1.ClusterNameLabel: c.Name, clusterv1.MachineDeploymentNameLabel: d.Name}

	template := &d.Spec.Template
	template.Labels = machineLabels(c.Name, p)
	template.Labels[poolLabel] = p.Name
	maps.Copy(template.Labels, d.Spec.Selector.MatchLabels)
	maps.Copy(template.Labels, shared)

	if !p.DrainBeforeDelete {
		template.Annotations = map[string]string{clusterv1.ExcludeNodeDrainingAnnotation: "true"}
	}
	if timeout, err := time.ParseDuration(p.DrainBeforeDeleteTimeout); err == nil {
		template.Spec.Deletion.NodeDrainTimeoutSeconds = new(int32(timeout.Seconds()))
	}
	// Rancher sets no version, but Cluster API 1.14 would then call every Machine outdated.
	template.Spec.Version = cloud.KubernetesVersion
	template.Spec.ClusterName, template.Spec.Bootstrap.DataSecretName = c.Name, new("unused")
	template.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{
		APIGroup: p.MachineConfigRef.GroupVersionKind().Group, Kind: p.MachineConfigRef.Kind, Name: p.MachineConfigRef.Name,
	}
	return d
}

// asV1beta1 returns a deployment as Rancher 2.11 writes it.
func asV1beta1(d *clusterv1.MachineDeployment) (runtime.Object, error) {
	old := &clusterv1beta1.MachineDeployment{}
	if err := clusterv1beta1.Convert_v1beta2_MachineDeployment_To_v1beta1_MachineDeployment(d, old, nil); err != nil {
		return nil, err
	}
	old.SetGroupVersionKind(deploymentKind(true))
	// The conversion leaves these pointing at empty strings.
	old.Spec.Template.Spec.ProviderID, old.Spec.Template.Spec.FailureDomain = nil, nil
	ref := d.Spec.Template.Spec.InfrastructureRef
	old.Spec.Template.Spec.InfrastructureRef = corev1.ObjectReference{APIVersion: cloud.GroupVersion.String(), Kind: ref.Kind, Namespace: d.Namespace, Name: ref.Name}
	return old, nil
}
