package capi

import (
	"context"
	"fmt"
	"hash/crc32"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
)

// ClusterObjects returns a Cluster with its kubeconfig Secret and one
// control-plane Machine, without which Cluster API neither drains nor deletes Nodes.
func ClusterObjects(c fleetfile.Cluster, kubeconfig []byte) []client.Object {
	network := &cloud.SandboxCluster{ObjectMeta: meta(c, c.Name)}
	network.Status.Initialization.Provisioned = true

	name := c.Name + "-control-plane"
	vm := &cloud.SandboxMachine{ObjectMeta: meta(c, name), Spec: cloud.MachineSpec{Pool: name, CPU: "4", Memory: "16Gi"}}
	machine := &clusterv1.Machine{ObjectMeta: meta(c, name), Spec: machineSpec(c, "SandboxMachine", name)}
	vm.Labels[clusterv1.MachineControlPlaneLabel] = ""
	machine.Labels[clusterv1.MachineControlPlaneLabel] = ""

	return []client.Object{
		&corev1.Secret{ObjectMeta: meta(c, c.Name+"-kubeconfig"), Type: clusterv1.ClusterSecretType, Data: map[string][]byte{"value": kubeconfig}},
		network,
		&clusterv1.Cluster{ObjectMeta: meta(c, c.Name), Spec: clusterv1.ClusterSpec{InfrastructureRef: cloudRef("SandboxCluster", c.Name)}},
		vm,
		machine,
	}
}

// PoolObjects returns a pool and its template. The template is named after
// its content, so a changed VM starts a rollout.
func PoolObjects(c fleetfile.Cluster, p fleetfile.Pool) []client.Object {
	sum := crc32.ChecksumIEEE(fmt.Append(nil, p.VM))
	template := &cloud.SandboxMachineTemplate{ObjectMeta: meta(c, fmt.Sprintf("%s-%08x", p.Name, sum))}
	template.Spec.Template.Spec = cloud.MachineSpec{
		Pool: p.Name, Image: p.VM.Image, CPU: p.VM.CPU, Memory: p.VM.Memory, Zones: p.VM.Zones,
		BootTime: metav1.Duration{Duration: p.VM.BootTime}, ShutdownTime: metav1.Duration{Duration: p.VM.ShutdownTime},
		NeverJoins: p.VM.NeverJoins, NodeName: p.VM.NodeName,
	}
	labels := map[string]string{clusterv1.ClusterNameLabel: c.Name, cloud.PoolLabel: p.Name}
	selector := metav1.LabelSelector{MatchLabels: labels}
	machines := clusterv1.MachineTemplateSpec{
		ObjectMeta: clusterv1.ObjectMeta{Labels: labels},
		Spec:       machineSpec(c, "SandboxMachineTemplate", template.Name),
	}
	if p.Kind == fleetfile.MachineSet {
		return []client.Object{template, &clusterv1.MachineSet{ObjectMeta: meta(c, p.Name), Spec: clusterv1.MachineSetSpec{
			ClusterName: c.Name, Replicas: &p.Replicas, Selector: selector, Template: machines,
		}}}
	}
	deployment := &clusterv1.MachineDeployment{ObjectMeta: meta(c, p.Name), Spec: clusterv1.MachineDeploymentSpec{
		ClusterName: c.Name, Replicas: &p.Replicas, Selector: selector, Template: machines,
	}}
	deployment.Spec.Rollout.Strategy.Type = clusterv1.MachineDeploymentRolloutStrategyType(p.Strategy)
	return []client.Object{template, deployment}
}

// PoolReady returns nil once as many machines are available as the pool should have.
func PoolReady(ctx context.Context, api client.Client, c fleetfile.Cluster, p fleetfile.Pool) error {
	if p.VM.NeverJoins {
		return nil
	}
	key := client.ObjectKey{Namespace: c.Namespace, Name: p.Name}
	var available *int32
	if p.Kind == fleetfile.MachineSet {
		var set clusterv1.MachineSet
		if err := api.Get(ctx, key, &set); err != nil {
			return err
		}
		available = set.Status.AvailableReplicas
	} else {
		var deployment clusterv1.MachineDeployment
		if err := api.Get(ctx, key, &deployment); err != nil {
			return err
		}
		available = deployment.Status.AvailableReplicas
	}
	if n := ptr.Deref(available, 0); n < p.Replicas {
		return fmt.Errorf("%d of %d machines are available", n, p.Replicas)
	}
	return nil
}

func meta(c fleetfile.Cluster, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: c.Namespace, Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: c.Name}}
}

func machineSpec(c fleetfile.Cluster, kind, name string) clusterv1.MachineSpec {
	return clusterv1.MachineSpec{
		ClusterName:       c.Name,
		Version:           cloud.KubernetesVersion,
		Bootstrap:         clusterv1.Bootstrap{DataSecretName: new("unused")},
		InfrastructureRef: cloudRef(kind, name),
	}
}

func cloudRef(kind, name string) clusterv1.ContractVersionedObjectReference {
	return clusterv1.ContractVersionedObjectReference{APIGroup: cloud.GroupVersion.Group, Kind: kind, Name: name}
}
