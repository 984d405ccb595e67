package rancher

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Describe implements clusterapi.Layer.
func (l *Layer) Describe(ctx context.Context, q fleet.Query, clusters []*fleet.Cluster) ([]*fleet.Cluster, error) {
	var list ClusterList
	if err := l.group.ListNamed(ctx, q, &list); err != nil {
		return nil, err
	}
	ours := slices.DeleteFunc(list.Items, func(c Cluster) bool { return q.Cluster != "" && c.Name != q.Cluster })
	if len(ours) == 0 {
		return clusters, nil
	}
	plans := l.readPlans(ctx, q)
	for i := range ours {
		source := &ours[i]
		key := client.ObjectKeyFromObject(source)
		at := slices.IndexFunc(clusters, func(c *fleet.Cluster) bool { return c.Key == key })
		if at < 0 {
			at = len(clusters)
			clusters = append(clusters, &fleet.Cluster{Key: key, Created: source.CreationTimestamp.Time,
				Access: fleet.Access{Secret: fleet.SecretKey{Name: key.Name + "-kubeconfig", Key: "value"}}})
		} else if source.Spec.RKEConfig == nil && source.Unreadable == "" {
			continue // Rancher has only imported a cluster that Cluster API runs
		}
		source.describe(clusters[at], plans)
	}
	return clusters, nil
}

func (c *Cluster) describe(cluster *fleet.Cluster, plans nodePlans) {
	cluster.Platform, cluster.Labels, cluster.NeedsWorker = "Rancher", c.Labels, true
	cluster.Deleting = cluster.Deleting || c.DeletionTimestamp != nil
	switch {
	case c.Unreadable != "":
		cluster.AddUnreadable(c.Unreadable)
	case c.Spec.RKEConfig == nil:
		cluster.Change = fleet.Unsupported("cluster " + c.Name + " is imported: Rancher does not manage its machines, so scale it where it was made")
	case len(c.pools()) == 0 && len(cluster.Pools) == 0:
		cluster.Change = fleet.Unsupported("cluster " + c.Name + " is a custom cluster: its hosts belong to no pool, so `nodeshed drain` the node and then delete it in Rancher")
	}
	for _, pool := range cluster.Pools {
		if name := pool.Labels[poolLabel]; name != "" {
			cluster.NamePool(pool, name)
			pool.Change = fleet.Unsupported(cmp.Or(c.Unreadable, "pool "+name+" is no longer in Rancher's list, and is being deleted"))
		}
	}
	for _, spec := range c.pools() {
		c.describePool(cluster, spec)
	}
	cluster.Sort()
	stuck := c.stuck()
	for _, m := range cluster.Machines {
		c.describeMachine(m, plans.get(cluster, m).initNode)
		if stuck != "" {
			m.Objections = append(m.Objections, fleet.Objection{Guard: v1.GuardResize, OnlyShrinking: true, Message: stuck})
		}
		if fleet.IsControlPlaneOrEtcd(m.Roles) {
			c.describeJoins(cluster, m, plans)
		}
	}
}

func (c *Cluster) describePool(cluster *fleet.Cluster, spec MachinePool) {
	at := slices.IndexFunc(cluster.Pools, func(p *fleet.Pool) bool { return p.Labels[poolLabel] == spec.Name })
	if at < 0 {
		// Not rendered yet, or at a quantity of 0, for which older versions keep no deployment.
		at = len(cluster.Pools)
		cluster.Pools = append(cluster.Pools, &fleet.Pool{Object: v1.ObjectRef{Kind: "MachineDeployment"}, Created: c.CreationTimestamp.Time,
			Labels: map[string]string{clusterLabel: c.Name, poolLabel: spec.Name}})
		cluster.NamePool(cluster.Pools[at], spec.Name)
	}
	pool := cluster.Pools[at]
	c.size(spec.Name).Describe(pool)
	pool.Change, pool.Shape = fleet.Capability{}, fleet.Shape{Labels: spec.Labels, Taints: spec.Taints}
	pool.Revision += uint64(c.Generation+c.Status.ObservedGeneration) + uint64(len(c.stuck()))
	pool.Roles = roles(spec.EtcdRole, spec.ControlPlaneRole, spec.WorkerRole)
	if own := spec.AutoscalingMinSize; own != nil && (pool.Min == nil || *own > *pool.Min) {
		pool.Min = own
	}
	pool.Max = cmp.Or(spec.AutoscalingMaxSize, pool.Max)
	if spec.AutoscalingMinSize != nil || spec.AutoscalingMaxSize != nil {
		pool.BoundsFrom = "the autoscaling sizes of the machine pool in Rancher"
	}
	pool.Drain = spec.drain(pool.Drain)
	cluster.AddUnreadable(c.timeoutProblem(spec), cluster.MachinesOf(pool.Name)...)
	for _, m := range cluster.MachinesOf(pool.Name) {
		m.Drain = spec.drain(m.Drain)
		if spec.Paused {
			m.Objections = append(m.Objections, fleet.Objection{Guard: v1.GuardPaused,
				Message: "pool " + spec.Name + " is paused in Rancher; try again when the pause is lifted"})
		}
	}
}

// drain reads the pool's own fields, which are ahead of what has been rendered from them.
func (p MachinePool) drain(rendered v1.DrainSettings) v1.DrainSettings {
	rendered.Enabled, rendered.Timeout, rendered.OnTimeout = new(p.DrainBeforeDelete), nil, ""
	if p.DrainBeforeDeleteTimeout.Duration > 0 {
		rendered.Timeout, rendered.OnTimeout = &metav1.Duration{Duration: p.DrainBeforeDeleteTimeout.Duration}, v1.OnTimeoutProceed
	}
	return rendered
}

func (c *Cluster) describeMachine(m *fleet.Machine, initNode bool) {
	// An etcd-only machine lacks Cluster API's control-plane label, and a control-plane machine need not run etcd.
	if own := roles(m.Labels[etcdLabel] == "true", m.Labels[controlPlaneLabel] == "true", m.Labels[workerLabel] == "true"); len(own) > 0 {
		m.Roles = own
		m.Objections = slices.DeleteFunc(m.Objections, func(o fleet.Objection) bool { return o.UnlessMemberManaged })
	}
	if pin := c.Labels[pinLabel]; pin != "" && (m.Labels[machineIDLabel] == pin || initNode) {
		m.Objections = append(m.Objections, fleet.Objection{Guard: v1.GuardInitNode, Message: fmt.Sprintf(
			"%s is pinned as the init node, so Rancher would elect no successor; remove the label %s from Cluster %s first", fleet.DisplayName(m.MachineRef), pinLabel, c.Name)})
	}
}

func roles(etcd, controlPlane, worker bool) []v1.Role {
	has := map[v1.Role]bool{v1.RoleEtcd: etcd, v1.RoleControlPlane: controlPlane, v1.RoleWorker: worker}
	return slices.DeleteFunc([]v1.Role{v1.RoleEtcd, v1.RoleControlPlane, v1.RoleWorker}, func(r v1.Role) bool { return !has[r] })
}
