package capi

import (
	"context"
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
)

// PoolObjects returns a pool of a plain cluster, after its template.
func PoolObjects(c fleetfile.Cluster, p fleetfile.Pool) []client.Object {
	template := Template(c, p)
	meta := Meta(c, p.Name)
	meta.Annotations = NodeLabelsAnnotation(c, p)
	SetBounds(&meta, p.MinSize, p.MaxSize)
	labels := PoolLabels(c, p)
	selector := metav1.LabelSelector{MatchLabels: labels}
	machines := clusterv1.MachineTemplateSpec{
		ObjectMeta: clusterv1.ObjectMeta{Labels: labels},
		Spec:       MachineSpec(c.Name, CloudRef("SandboxMachineTemplate", template.Name)),
	}
	switch p.Kind {
	case fleetfile.MachineSet:
		return []client.Object{template, &clusterv1.MachineSet{ObjectMeta: meta, Spec: clusterv1.MachineSetSpec{
			ClusterName: c.Name, Replicas: &p.Replicas, Selector: selector, Template: machines,
		}}}
	case fleetfile.MachinePool:
		set := &cloud.SandboxMachinePool{ObjectMeta: Meta(c, p.Name)}
		set.Spec.Template = VM(p)
		machines.Spec.InfrastructureRef = CloudRef("SandboxMachinePool", p.Name)
		return []client.Object{set, &clusterv1.MachinePool{ObjectMeta: meta, Spec: clusterv1.MachinePoolSpec{
			ClusterName: c.Name, Replicas: &p.Replicas, Template: machines,
		}}}
	}
	deployment := &clusterv1.MachineDeployment{ObjectMeta: meta, Spec: clusterv1.MachineDeploymentSpec{
		ClusterName: c.Name, Replicas: &p.Replicas, Selector: selector, Template: machines,
	}}
	deployment.Spec.Rollout.Strategy.Type = clusterv1.MachineDeploymentRolloutStrategyType(p.Strategy)
	return []client.Object{template, deployment}
}

// PoolLabels are on a pool's Machines on every platform.
func PoolLabels(c fleetfile.Cluster, p fleetfile.Pool) map[string]string {
	return map[string]string{clusterv1.ClusterNameLabel: c.Name, cloud.PoolLabel: p.Name}
}

// NodeLabelsAnnotation tells an autoscaler the labels of a pool's Nodes, for when it has none.
func NodeLabelsAnnotation(c fleetfile.Cluster, p fleetfile.Pool) map[string]string {
	return map[string]string{
		"capacity.cluster-autoscaler.kubernetes.io/labels": cloud.ClusterLabel + "=" + c.Name + "," + cloud.PoolLabel + "=" + p.Name,
	}
}

// SetBounds makes the autoscaler's annotations say these bounds. A nil one is removed.
func SetBounds(meta *metav1.ObjectMeta, minSize, maxSize *int32) {
	for key, bound := range map[string]*int32{clusterv1.AutoscalerMinSizeAnnotation: minSize, clusterv1.AutoscalerMaxSizeAnnotation: maxSize} {
		if bound == nil {
			delete(meta.Annotations, key)
		} else {
			metav1.SetMetaDataAnnotation(meta, key, strconv.Itoa(int(*bound)))
		}
	}
}

// PoolReady returns nil once a plain cluster's pool has its machines.
func PoolReady(ctx context.Context, api client.Client, c fleetfile.Cluster, p fleetfile.Pool) error {
	key := client.ObjectKey{Namespace: c.Namespace, Name: p.Name}
	switch p.Kind {
	case fleetfile.MachineSet:
		var set clusterv1.MachineSet
		if err := api.Get(ctx, key, &set); err != nil {
			return err
		}
		return Enough(p, set.Status.AvailableReplicas)
	case fleetfile.MachinePool:
		var pool clusterv1.MachinePool
		if err := api.Get(ctx, key, &pool); err != nil {
			return err
		}
		return Enough(p, pool.Status.AvailableReplicas)
	}
	var deployment clusterv1.MachineDeployment
	if err := api.Get(ctx, key, &deployment); err != nil {
		return err
	}
	return Enough(p, deployment.Status.AvailableReplicas)
}

// Enough returns nil if as many machines are available as the pool can have.
func Enough(p fleetfile.Pool, available *int32) error {
	if n := ptr.Deref(available, 0); n < p.Replicas && p.VM.Joins() {
		return fmt.Errorf("%d of %d machines are available", n, p.Replicas)
	}
	return nil
}
