package rancher

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
)

// renderPool sets the fields of a deployment that Rancher owns, and leaves all others.
func renderPool(d *clusterv1.MachineDeployment, c *Cluster, p Pool) {
	d.Namespace, d.Name = c.Namespace, joinName(c.Name, p.Name)
	if !metav1.IsControlledBy(d, c) {
		d.OwnerReferences = append(d.OwnerReferences, *metav1.NewControllerRef(c, clusterKind))
	}
	shared := map[string]string{osLabel: "linux"}
	maps.Copy(shared, p.Labels)
	for key, value := range shared {
		metav1.SetMetaDataLabel(&d.ObjectMeta, key, value)
	}
	capi.SetBounds(&d.ObjectMeta, p.AutoscalingMinSize, p.AutoscalingMaxSize)

	d.Spec.ClusterName, d.Spec.Paused = c.Name, &p.Paused
	if p.Quantity != nil {
		d.Spec.Replicas = p.Quantity
	}
	d.Spec.Rollout.Strategy.Type = clusterv1.RollingUpdateMachineDeploymentStrategyType
	d.Spec.Deletion.Order = clusterv1.OldestMachineSetDeletionOrder
	d.Spec.Selector.MatchLabels = map[string]string{clusterv1.ClusterNameLabel: c.Name, clusterv1.MachineDeploymentNameLabel: d.Name}

	template := &d.Spec.Template
	template.Labels = machineLabels(c.Name, p)
	template.Labels[poolLabel] = p.Name
	maps.Copy(template.Labels, d.Spec.Selector.MatchLabels)
	maps.Copy(template.Labels, shared)

	delete(template.Annotations, clusterv1.ExcludeNodeDrainingAnnotation)
	if !p.DrainBeforeDelete {
		if template.Annotations == nil {
			template.Annotations = map[string]string{}
		}
		template.Annotations[clusterv1.ExcludeNodeDrainingAnnotation] = "true"
	}
	template.Spec.Deletion.NodeDrainTimeoutSeconds = nil
	if timeout := p.DrainBeforeDeleteTimeout; timeout != nil {
		template.Spec.Deletion.NodeDrainTimeoutSeconds = new(int32(timeout.Seconds()))
	}
	// Rancher sets no version, but Cluster API 1.14 would then call every Machine outdated.
	template.Spec.Version = cloud.KubernetesVersion
	template.Spec.ClusterName, template.Spec.Bootstrap.DataSecretName = c.Name, new("unused")
	template.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{
		APIGroup: p.MachineConfigRef.GroupVersionKind().Group, Kind: p.MachineConfigRef.Kind, Name: p.MachineConfigRef.Name,
	}
}
