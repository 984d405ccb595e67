// Package topology turns a fleet file's cluster into a ClusterClass and a
// Cluster, from which Cluster API's topology controller makes the rest.
package topology

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
	"github.com/nodeshed/nodeshed/sandbox/internal/kubeadm"
)

// Platform applies clusters of the kind Topology.
type Platform struct{ Client client.Client }

// Create makes the class and the Cluster.
func (t Platform) Create(ctx context.Context, c fleetfile.Cluster) error {
	class, templates := newClass(c)
	addWorkers(class, c)
	cluster := &clusterv1.Cluster{ObjectMeta: capi.Meta(c, c.Name)}
	cluster.Spec.Topology = clusterv1.Topology{ClassRef: clusterv1.ClusterClassRef{Name: class.Name}, Version: cloud.KubernetesVersion}
	if c.ControlPlane > 0 {
		cluster.Spec.ControlPlaneEndpoint = kubeadm.Endpoint
	}
	merge(&cluster.Spec.Topology, c)
	return kube.Ensure(ctx, t.Client, slices.Concat(templates, capi.Templates(c), []client.Object{class, cluster})...)
}

// Update merges the listed pools into the class and the Cluster, by name.
func (t Platform) Update(ctx context.Context, c fleetfile.Cluster) error {
	if err := kube.Ensure(ctx, t.Client, capi.Templates(c)...); err != nil {
		return err
	}
	key := client.ObjectKey{Namespace: c.Namespace, Name: c.Name}
	if err := edit(ctx, t.Client, key, func(class *clusterv1.ClusterClass) { addWorkers(class, c) }); err != nil {
		return err
	}
	return edit(ctx, t.Client, key, func(cluster *clusterv1.Cluster) { merge(&cluster.Spec.Topology, c) })
}

// PoolReady returns nil once the pool's deployment has its VM and its machines.
func (t Platform) PoolReady(ctx context.Context, c fleetfile.Cluster, p fleetfile.Pool) error {
	var deployments clusterv1.MachineDeploymentList
	if err := t.Client.List(ctx, &deployments, client.InNamespace(c.Namespace), client.MatchingLabels(capi.PoolLabels(c, p))); err != nil {
		return err
	}
	if len(deployments.Items) == 0 {
		return errors.New("it has no MachineDeployment yet")
	}
	deployment := deployments.Items[0]
	var template cloud.SandboxMachineTemplate
	if err := t.Client.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: deployment.Spec.Template.Spec.InfrastructureRef.Name}, &template); err != nil {
		return err
	}
	if !equality.Semantic.DeepEqual(template.Spec.Template.Spec, capi.VM(p)) {
		return errors.New("its MachineDeployment still has the earlier VM")
	}
	return capi.Enough(p, deployment.Status.AvailableReplicas)
}

func merge(topology *clusterv1.Topology, c fleetfile.Cluster) {
	if c.ControlPlane > 0 {
		topology.ControlPlane.Replicas = &c.ControlPlane
	}
	pools := &topology.Workers.MachineDeployments
	for _, p := range c.Pools {
		i := slices.IndexFunc(*pools, func(d clusterv1.MachineDeploymentTopology) bool { return d.Name == p.Name })
		if i < 0 {
			i = len(*pools)
			*pools = append(*pools, clusterv1.MachineDeploymentTopology{
				Name:     p.Name,
				Metadata: clusterv1.ObjectMeta{Labels: map[string]string{cloud.PoolLabel: p.Name}, Annotations: capi.NodeLabelsAnnotation(c, p)},
			})
		}
		pool := &(*pools)[i]
		pool.Class, pool.Replicas = capi.Template(c, p).Name, &p.Replicas
		pool.Rollout.Strategy.Type = clusterv1.MachineDeploymentRolloutStrategyType(p.Strategy)
	}
}

// edit also tries again after a refusal, since the Cluster's webhook reads the class from a cache.
func edit[T any, P interface {
	*T
	client.Object
}](ctx context.Context, api client.Client, key client.ObjectKey, change func(P)) error {
	passing := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsInvalid(err) }
	return retry.OnError(wait.Backoff{Steps: 50, Duration: 200 * time.Millisecond}, passing, func() error {
		obj := P(new(T))
		if err := api.Get(ctx, key, obj); err != nil {
			return err
		}
		before := obj.DeepCopyObject().(P)
		change(obj)
		return api.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
}
