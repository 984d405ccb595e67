package capi

import (
	"fmt"
	"hash/crc32"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
)

// KubeconfigSecret returns the Secret through which controllers reach a cluster.
func KubeconfigSecret(c fleetfile.Cluster, kubeconfig []byte) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: Meta(c, c.Name+"-kubeconfig"), Type: clusterv1.ClusterSecretType, Data: map[string][]byte{"value": kubeconfig}}
	if c.ControlPlane > 0 {
		// A KubeadmControlPlane would adopt the usual type, and fail to find a certificate to rotate.
		secret.Type = corev1.SecretTypeOpaque
	}
	return secret
}

// Network returns the infrastructure that Cluster refers to.
func Network(c fleetfile.Cluster) *cloud.SandboxCluster {
	network := &cloud.SandboxCluster{ObjectMeta: Meta(c, c.Name)}
	network.Status.Initialization.Provisioned = true
	return network
}

// Cluster returns a Cluster without a control plane.
func Cluster(c fleetfile.Cluster) *clusterv1.Cluster {
	return &clusterv1.Cluster{ObjectMeta: Meta(c, c.Name), Spec: clusterv1.ClusterSpec{InfrastructureRef: CloudRef("SandboxCluster", c.Name)}}
}

// ControlPlanePool describes the VMs of a control plane outside Rancher.
func ControlPlanePool(c fleetfile.Cluster) fleetfile.Pool {
	return fleetfile.Pool{Name: cloud.Suffixed(c.Name, "control-plane"), Replicas: c.ControlPlane, VM: fleetfile.VM{CPU: "4", Memory: "16Gi"}}
}

// BareCluster returns a Cluster with one control-plane Machine, without
// which Cluster API neither drains nor deletes Nodes.
func BareCluster(c fleetfile.Cluster) []client.Object {
	p := ControlPlanePool(c)
	vm := &cloud.SandboxMachine{ObjectMeta: Meta(c, p.Name), Spec: VM(p)}
	machine := &clusterv1.Machine{ObjectMeta: Meta(c, p.Name), Spec: MachineSpec(c.Name, CloudRef("SandboxMachine", p.Name))}
	vm.Labels[clusterv1.MachineControlPlaneLabel] = ""
	machine.Labels[clusterv1.MachineControlPlaneLabel] = ""
	return []client.Object{Network(c), Cluster(c), vm, machine}
}

// VM describes a pool's VMs to the cloud.
func VM(p fleetfile.Pool) cloud.MachineSpec {
	return cloud.MachineSpec{
		Pool: p.Name, Image: p.VM.Image, CPU: p.VM.CPU, Memory: p.VM.Memory, Zones: p.VM.Zones,
		BootTime: metav1.Duration{Duration: p.VM.BootTime}, ShutdownTime: metav1.Duration{Duration: p.VM.ShutdownTime},
		NeverJoins: p.VM.NeverJoins, OutOfStock: p.VM.OutOfStock, NodeName: p.VM.NodeName,
		RKE2: cloud.Roles{Etcd: p.Has(fleetfile.Etcd), ControlPlane: p.Has(fleetfile.ControlPlane), Worker: p.Has(fleetfile.Worker)},
	}
}

// Template returns a pool's template. It is named after its content, so a changed VM starts a rollout.
func Template(c fleetfile.Cluster, p fleetfile.Pool) *cloud.SandboxMachineTemplate {
	vm := VM(p)
	sum := crc32.ChecksumIEEE(fmt.Append(nil, c.Name, vm))
	template := &cloud.SandboxMachineTemplate{ObjectMeta: Meta(c, fmt.Sprintf("%s-%08x", p.Name, sum))}
	template.Spec.Template.Spec = vm
	return template
}

// Templates returns the template of each of a cluster's pools.
func Templates(c fleetfile.Cluster) []client.Object {
	var templates []client.Object
	for _, p := range c.Pools {
		templates = append(templates, Template(c, p))
	}
	return templates
}

// Meta names an object of a cluster.
func Meta(c fleetfile.Cluster, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: c.Namespace, Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: c.Name}}
}

// MachineSpec describes a Machine that needs no bootstrap provider.
func MachineSpec(cluster string, infrastructure clusterv1.ContractVersionedObjectReference) clusterv1.MachineSpec {
	return clusterv1.MachineSpec{
		ClusterName:       cluster,
		Version:           cloud.KubernetesVersion,
		Bootstrap:         clusterv1.Bootstrap{DataSecretName: new("unused")},
		InfrastructureRef: infrastructure,
	}
}

// CloudRef refers to one of the cloud's objects.
func CloudRef(kind, name string) clusterv1.ContractVersionedObjectReference {
	return clusterv1.ContractVersionedObjectReference{APIGroup: cloud.GroupVersion.Group, Kind: kind, Name: name}
}
