package rancher

import (
	"context"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// Custom applies clusters whose machines were registered one by one.
type Custom struct{ Client client.Client }

// Create makes the provisioning Cluster and its Machines.
func (r Custom) Create(ctx context.Context, c fleetfile.Cluster) error {
	cluster := newCluster(c, &RKEConfig{})
	if err := kube.Ensure(ctx, r.Client, cluster); err != nil {
		return err
	}
	if err := kube.Await(ctx, "its Cluster API Cluster", func(ctx context.Context) error {
		return r.Client.Get(ctx, client.ObjectKeyFromObject(cluster), &clusterv1.Cluster{})
	}); err != nil {
		return err
	}
	return r.Update(ctx, c)
}

// Update registers the machines that are missing.
func (r Custom) Update(ctx context.Context, c fleetfile.Cluster) error {
	for _, p := range c.Pools {
		for i := range p.Replicas {
			id := digest(fmt.Sprintf("%s/%s/%d", c.Name, p.Name, i))[:63]
			meta := metav1.ObjectMeta{Namespace: c.Namespace, Name: "custom-" + id[:12], Labels: machineLabels(c.Name, newPool(c, p))}
			maps.Copy(meta.Labels, map[string]string{cloud.PoolLabel: p.Name, machineIDLabel: id})
			vm := &cloud.CustomMachine{SandboxMachine: cloud.SandboxMachine{ObjectMeta: *meta.DeepCopy(), Spec: capi.VM(p)}}
			machine := &clusterv1.Machine{ObjectMeta: meta, Spec: capi.MachineSpec(c.Name, clusterv1.ContractVersionedObjectReference{
				APIGroup: cloud.CustomMachineKind.Group, Kind: cloud.CustomMachineKind.Kind, Name: meta.Name,
			})}
			machine.Spec.Version = ""
			if err := kube.Ensure(ctx, r.Client, vm, machine); err != nil {
				return err
			}
		}
	}
	return nil
}

// PoolReady returns nil once the pool's machines have their nodes.
func (r Custom) PoolReady(ctx context.Context, c fleetfile.Cluster, p fleetfile.Pool) error {
	return machinesReady(ctx, r.Client, c, p)
}

// Imported applies clusters that Rancher only knows of: Nodes, and nothing of Cluster API.
type Imported struct {
	Client client.Client
	Cloud  *cloud.Cloud
}

// Create makes the provisioning Cluster and boots its VMs.
func (r Imported) Create(ctx context.Context, c fleetfile.Cluster) error {
	if err := kube.Ensure(ctx, r.Client, newCluster(c, nil)); err != nil {
		return err
	}
	return r.Update(ctx, c)
}

// Update boots the VMs that are missing.
func (r Imported) Update(ctx context.Context, c fleetfile.Cluster) error {
	for _, p := range c.Pools {
		for i := range p.Replicas {
			if err := r.Cloud.RunUnmanaged(ctx, c.Name, fmt.Sprintf("%s/%d", p.Name, i), capi.VM(p)); err != nil {
				return err
			}
		}
	}
	return nil
}

// PoolReady has nothing to wait for, since Update has registered the Nodes.
func (Imported) PoolReady(context.Context, fleetfile.Cluster, fleetfile.Pool) error { return nil }
