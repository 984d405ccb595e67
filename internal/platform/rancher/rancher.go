// Package rancher is the Rancher platform, for RKE2 and K3s clusters. Rancher
// renders its pools into MachineDeployments, so this is a layer on Cluster API:
// it supplies names, roles and settings, and the quantity that owns each size.
package rancher

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/clusterapi"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
	"github.com/nodeshed/nodeshed/internal/text"
)

const (
	clusterLabel      = "rke.cattle.io/cluster-name"
	poolLabel         = "rke.cattle.io/rke-machine-pool-name"
	etcdLabel         = "rke.cattle.io/etcd-role"
	controlPlaneLabel = "rke.cattle.io/control-plane-role"
	workerLabel       = "rke.cattle.io/worker-role"
	machineNameLabel  = "rke.cattle.io/machine-name"
	machineIDLabel    = "rke.cattle.io/machine-id"
	initNodeLabel     = "rke.cattle.io/init-node"
	pinLabel          = "rke.cattle.io/init-node-machine-id"

	joinURLAnnotation  = "rke.cattle.io/join-url"
	joinedToAnnotation = "rke.cattle.io/joined-to"
	planSecretType     = "rke.cattle.io/machine-plan"

	memberHook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/rke-bootstrap-cleanup"
)

var provisioned = schema.GroupResource{Group: "provisioning.cattle.io", Resource: "clusters"}

// Layer implements clusterapi.Layer.
type Layer struct {
	server crd.Server
	group  *crd.Group
}

// New returns the layer.
func New(server crd.Server) *Layer {
	return &Layer{server: server, group: crd.NewGroup(server, provisioned.Group, []string{"v1"},
		crd.Kind{Resource: provisioned.Resource, Object: &Cluster{}, List: &ClusterList{}})}
}

// Watch implements clusterapi.Layer.
func (l *Layer) Watch(ctx context.Context, namespaces []string, changed func(fleet.Key)) error {
	return l.group.Watch(ctx, namespaces, func(obj client.Object) { changed(client.ObjectKeyFromObject(obj)) })
}

// SizeOf implements clusterapi.Layer. It goes by labels, since Rancher shortens long names.
func (l *Layer) SizeOf(ctx context.Context, namespace string, labels map[string]string) (*clusterapi.Size, error) {
	if labels[poolLabel] == "" {
		return nil, nil
	}
	api, err := l.group.API(ctx)
	if err != nil {
		return nil, err
	}
	cluster := &Cluster{}
	if _, err := crd.Get(ctx, api, namespace, labels[clusterLabel], "", cluster); err != nil {
		return nil, err
	}
	if cluster.Unreadable != "" {
		return nil, errors.New(cluster.Unreadable) // its pools would all seem to be gone
	}
	size := cluster.size(labels[poolLabel])
	size.Client = api
	return size, nil
}

// Trim implements crd.Trimmer.
func (c *Cluster) Trim() { crd.TrimMeta(&c.ObjectMeta) }

func (c *Cluster) pools() []MachinePool { return ptr.Deref(c.Spec.RKEConfig, RKEConfig{}).MachinePools }

func (c *Cluster) size(pool string) *clusterapi.Size {
	i := slices.IndexFunc(c.pools(), func(p MachinePool) bool { return p.Name == pool })
	size := &clusterapi.Size{Object: c, Kind: "Cluster.provisioning", Resource: provisioned,
		Parent: "spec.rkeConfig.machinePools", Field: "quantity", Entry: pool, Index: i, Unlisted: i < 0, Stuck: c.stuck(),
		Unseen: clusterapi.Unseen(c, c.Status.ObservedGeneration)}
	if i >= 0 {
		size.Value = ptr.Deref(c.pools()[i].Quantity, 1)
	}
	return size
}

func (c *Cluster) condition(kind string) Condition {
	if i := slices.IndexFunc(c.Status.Conditions, func(have Condition) bool { return have.Type == kind }); i >= 0 {
		return c.Status.Conditions[i]
	}
	return Condition{}
}

// stuck says why Rancher renders none of the cluster's pools, if it does not. One pool's fault stops them all.
func (c *Cluster) stuck() string {
	const prefix = "Rancher cannot render cluster %s, so a new quantity would not reach the pool: %s"
	if rendered := c.condition("RKECluster"); rendered.Status == metav1.ConditionFalse {
		return fmt.Sprintf(prefix, c.Name, text.Clip(rendered.Message, 300))
	}
	// Rancher cannot decode such a Cluster, and so sets no condition on it.
	for _, pool := range c.pools() {
		if problem := c.timeoutProblem(pool); problem != "" {
			return fmt.Sprintf(prefix, c.Name, problem)
		}
	}
	return ""
}

func (c *Cluster) timeoutProblem(pool MachinePool) string {
	return pool.DrainBeforeDeleteTimeout.Problem("drainBeforeDeleteTimeout", "pool "+pool.Name+" in Rancher's Cluster "+c.Name)
}
