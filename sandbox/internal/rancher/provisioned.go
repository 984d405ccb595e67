package rancher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// Provisioned applies clusters whose machines Rancher makes, from pools.
type Provisioned struct{ Client client.Client }

// CheckRoles refuses a new cluster that Rancher would never bring up.
func CheckRoles(c fleetfile.Cluster) error {
	for _, role := range []string{fleetfile.Etcd, fleetfile.ControlPlane, fleetfile.Worker} {
		if !slices.ContainsFunc(c.Pools, func(p fleetfile.Pool) bool { return p.Has(role) && p.Replicas > 0 && p.VM.Joins() }) {
			return fmt.Errorf("needs a machine with the role %s; Rancher starts only with etcd, control-plane and worker", role)
		}
	}
	return nil
}

// Create makes the provisioning Cluster. The stand-in makes the rest.
func (r Provisioned) Create(ctx context.Context, c fleetfile.Cluster) error {
	cluster := newCluster(c, &RKEConfig{})
	setDelay(cluster, c)
	if c.RancherVersion != "" {
		metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, versionAnnotation, c.RancherVersion)
	}
	for _, p := range c.Pools {
		cluster.Spec.RKEConfig.MachinePools = append(cluster.Spec.RKEConfig.MachinePools, newPool(c, p))
	}
	return kube.Ensure(ctx, r.Client, append(capi.Templates(c), cluster)...)
}

// Update merges the listed pools by name. It patches them one by one, since
// writing the list would drop the fields of other pools that Pool lacks.
func (r Provisioned) Update(ctx context.Context, c fleetfile.Cluster) error {
	if err := kube.Ensure(ctx, r.Client, capi.Templates(c)...); err != nil {
		return err
	}
	return retry.RetryOnConflict(wait.Backoff{Steps: 50, Duration: 50 * time.Millisecond}, func() error {
		cluster := &Cluster{}
		if err := r.Client.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: c.Name}, cluster); err != nil {
			return err
		}
		if cluster.Spec.RKEConfig == nil {
			return errors.New("its rkeConfig has been removed")
		}
		const list = "/spec/rkeConfig/machinePools"
		have := cluster.Spec.RKEConfig.MachinePools
		ops := []jsonpatch.Operation{jsonpatch.NewOperation("replace", "/metadata/resourceVersion", cluster.ResourceVersion)}
		if c.RenderDelay != nil {
			setDelay(cluster, c)
			ops = append(ops, jsonpatch.NewOperation("add", "/metadata/annotations", cluster.Annotations))
		}
		if len(have) == 0 {
			ops = append(ops, jsonpatch.NewOperation("add", list, []Pool{}))
		}
		for _, p := range c.Pools {
			op := jsonpatch.NewOperation("add", list+"/-", newPool(c, p))
			if i := slices.IndexFunc(have, func(o Pool) bool { return o.Name == p.Name }); i >= 0 {
				op.Operation, op.Path = "replace", fmt.Sprintf("%s/%d", list, i)
			}
			ops = append(ops, op)
		}
		patch, err := json.Marshal(ops)
		if err != nil {
			return err
		}
		return r.Client.Patch(ctx, cluster, client.RawPatch(types.JSONPatchType, patch))
	})
}

// PoolReady returns nil once the pool's deployment has its VM and its machines.
func (r Provisioned) PoolReady(ctx context.Context, c fleetfile.Cluster, p fleetfile.Pool) error {
	var deployment clusterv1.MachineDeployment
	if err := r.Client.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: joinName(c.Name, p.Name)}, &deployment); err != nil {
		if c.RancherVersion == fleetfile.Rancher211 && p.Replicas == 0 {
			return client.IgnoreNotFound(err)
		}
		return err
	}
	if deployment.Spec.Template.Spec.InfrastructureRef.Name != capi.Template(c, p).Name {
		return errors.New("its MachineDeployment still has the earlier VM")
	}
	if err := capi.Enough(p, deployment.Status.AvailableReplicas); err != nil {
		return err
	}
	return machinesReady(ctx, r.Client, c, p)
}

// machinesReady returns nil once the pool's machines have their nodes, and the planner has seen them.
func machinesReady(ctx context.Context, api client.Client, c fleetfile.Cluster, p fleetfile.Pool) error {
	var machines clusterv1.MachineList
	if err := api.List(ctx, &machines, client.InNamespace(c.Namespace), client.MatchingLabels(capi.PoolLabels(c, p))); err != nil {
		return err
	}
	var ready int32
	for _, m := range machines.Items {
		if m.Status.NodeRef.IsDefined() && m.Labels[machineIDLabel] != "" && reconciledOf(&m).Status != "" {
			ready++
		}
	}
	return capi.Enough(p, &ready)
}

func newCluster(c fleetfile.Cluster, config *RKEConfig) *Cluster {
	cluster := &Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name}}
	if cluster.Spec.RKEConfig = config; config != nil {
		cluster.Spec.KubernetesVersion = cloud.KubernetesVersion + "+rke2r1"
	}
	return cluster
}

func setDelay(cluster *Cluster, c fleetfile.Cluster) {
	if c.RenderDelay != nil {
		metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, delayAnnotation, c.RenderDelay.String())
	}
}

func newPool(c fleetfile.Cluster, p fleetfile.Pool) Pool {
	pool := Pool{
		Name: p.Name, Quantity: &p.Replicas, Labels: map[string]string{cloud.ClusterLabel: c.Name, cloud.PoolLabel: p.Name},
		EtcdRole: p.Has(fleetfile.Etcd), ControlPlaneRole: p.Has(fleetfile.ControlPlane), WorkerRole: p.Has(fleetfile.Worker),
		DrainBeforeDelete: p.DrainBeforeDelete, AutoscalingMinSize: p.MinSize, AutoscalingMaxSize: p.MaxSize,
		MachineConfigRef: corev1.ObjectReference{APIVersion: cloud.GroupVersion.String(), Kind: "SandboxMachineTemplate", Name: capi.Template(c, p).Name},
	}
	if p.DrainTimeout > 0 {
		pool.DrainBeforeDeleteTimeout = p.DrainTimeout.String()
	}
	return pool
}
