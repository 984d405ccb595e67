package plain

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// poolKind is that of a pool which is only a label's value, and has no object.
const poolKind = "NodeGroup"

var noHooks = fleet.Unsupported("nothing here lets nodeshed hold a deletion that someone else begins")

// ClusterOf makes a machine of each Node, and groups them into pools.
func ClusterOf(key fleet.Key, nodes []*corev1.Node) *fleet.Cluster {
	c := &fleet.Cluster{Key: key, Platform: unknown.name, Access: fleet.Access{Local: true}, AdoptDeletions: noHooks, Change: cannotDelete(&corev1.Node{})}
	// The oldest node speaks for its pool, and for the cluster.
	nodes = slices.SortedFunc(slices.Values(nodes), func(a, b *corev1.Node) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for i, node := range nodes {
		m := machineOf(node)
		if from, _ := originOf(node); i == 0 {
			c.Platform, c.Created, c.Change = from.name, m.Created, cannotDelete(node)
		}
		pool := c.Pool(m.Pool)
		if pool == nil {
			cannot := cannotDelete(node)
			pool = &fleet.Pool{Name: m.Pool, Object: v1.ObjectRef{Kind: poolKind, Name: m.Pool}, Created: m.Created, Roles: m.Roles, Labels: node.Labels,
				Size: cannot, Change: cannot, Delete: cannot}
			c.Pools = append(c.Pools, pool)
		}
		if !m.Deleting {
			pool.Desired++
		}
		c.Machines = append(c.Machines, m)
	}
	c.Sort()
	return c
}

func machineOf(node *corev1.Node) *fleet.Machine {
	_, pool := originOf(node)
	m := &fleet.Machine{
		MachineRef: v1.MachineRef{Name: node.Name, UID: node.UID, Node: node.Name, ProviderID: node.Spec.ProviderID, Pool: pool},
		Labels:     node.Labels, Created: node.CreationTimestamp.Time, Roles: rolesOf(node), Phase: "NotReady",
		Version: node.Status.NodeInfo.KubeletVersion, Zone: node.Labels[corev1.LabelTopologyZone], Addresses: fleet.IPs(node.Status.Addresses),
		Healthy: workload.Readiness(node) == corev1.ConditionTrue, Shield: shieldOf(node), Maintenance: drain.MaintenanceOn(node),
	}
	m.Pool = cmp.Or(m.Pool, string(m.Roles[0]))
	if m.Healthy {
		m.Phase = "Ready"
	}
	m.Deleting = node.DeletionTimestamp != nil
	if m.Deleting {
		m.DeletingSince = node.DeletionTimestamp.Time
	}
	// It is then the same machine to those who may read NodeClaims and to those who may not.
	if i := slices.IndexFunc(node.OwnerReferences, isNodeClaim); i >= 0 {
		m.Name, m.UID = node.OwnerReferences[i].Name, node.OwnerReferences[i].UID
	}
	if m.Shield != "" {
		m.Drain.WaitForDoNotDisrupt = new(true)
		if node.Annotations[DoNotDisrupt] == "true" && node.Annotations[drain.ShieldedAnnotation] == "" {
			m.Objections = []fleet.Objection{{Guard: v1.GuardScaleDownDisabled, Message: "node " + node.Name + " is annotated " + DoNotDisrupt + "=true"}}
		}
	}
	return m
}

func isNodeClaim(owner metav1.OwnerReference) bool {
	return owner.Kind == "NodeClaim" && strings.HasPrefix(owner.APIVersion, "karpenter.sh/")
}

func rolesOf(node *corev1.Node) (roles []v1.Role) {
	has := func(role string) bool { return metav1.HasLabel(node.ObjectMeta, "node-role.kubernetes.io/"+role) }
	if has("control-plane") || has("master") {
		roles = append(roles, v1.RoleControlPlane)
	}
	if has("etcd") {
		roles = append(roles, v1.RoleEtcd)
	}
	if has("worker") || len(roles) == 0 {
		roles = append(roles, v1.RoleWorker)
	}
	return roles
}
