// Package testobjects builds the objects that unit tests decide over. Each
// builder returns the plain, healthy case, and its options say what differs.
package testobjects

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// ClusterKey is the key of every cluster built here.
var ClusterKey = fleet.Key{Namespace: "fleet", Name: "prod"}

var rolesByPool = map[string][]v1.Role{
	"etcd":    {v1.RoleEtcd},
	"cp":      {v1.RoleControlPlane},
	"kubeadm": {v1.RoleEtcd, v1.RoleControlPlane},
}

func with[T any](object *T, options []func(*T)) *T {
	for _, option := range options {
		option(object)
	}
	return object
}

// Machine returns the machine "m-NODE" of a node named "POOL-N". The pools
// etcd, cp and kubeadm have the roles that they suggest, and others hold workers.
func Machine(node string, options ...func(*fleet.Machine)) *fleet.Machine {
	pool, _, _ := strings.Cut(node, "-")
	roles, ok := rolesByPool[pool]
	if !ok {
		roles = []v1.Role{v1.RoleWorker}
	}
	return with(&fleet.Machine{
		MachineRef: v1.MachineRef{Name: "m-" + node, UID: UID(node), Pool: pool, Node: node, ProviderID: "vm://" + node},
		Roles:      roles, Healthy: true,
	}, options)
}

// UID is that of a node's machine.
func UID(node string) types.UID { return types.UID("uid-" + node) }

// Cluster has a machine for each word, and their pools at full size. A word that ends in ! is unhealthy.
func Cluster(nodes string) *fleet.Cluster {
	c := &fleet.Cluster{Key: ClusterKey, Platform: "Cluster API"}
	for word := range strings.FieldsSeq(nodes) {
		node, unhealthy := strings.CutSuffix(word, "!")
		m := Machine(node)
		m.Healthy = !unhealthy
		if c.Pool(m.Pool) == nil {
			pool := &fleet.Pool{Name: m.Pool, Roles: m.Roles, Object: v1.ObjectRef{Kind: "MachineDeployment", Name: m.Pool, UID: UID(m.Pool)}}
			if m.Pool == "kubeadm" {
				pool.Object.Kind, pool.AtomicBatch, pool.OddOnly = "KubeadmControlPlane", true, true
			}
			c.Pools = append(c.Pools, pool)
		}
		c.Pool(m.Pool).Desired++
		c.Machines = append(c.Machines, m)
	}
	return c
}

// Running returns an accepted removal whose machines are all in one state.
func Running(name string, action v1.Action, state v1.State, nodes ...string) v1.NodeRemoval {
	r := v1.NodeRemoval{
		ObjectMeta: metav1.ObjectMeta{Namespace: ClusterKey.Namespace, Name: name},
		Spec:       v1.NodeRemovalSpec{Cluster: ClusterKey.Name, Action: action},
		Status:     v1.NodeRemovalStatus{Phase: v1.PhaseRunning},
	}
	for _, node := range nodes {
		r.Status.Machines = append(r.Status.Machines, v1.MachineStatus{MachineRef: Machine(node).MachineRef, State: state})
	}
	return r
}

// Policy returns a policy in the cluster's namespace.
func Policy(name string, spec v1.PoolPolicySpec) v1.PoolPolicy {
	return v1.PoolPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: ClusterKey.Namespace, Name: name}, Spec: spec}
}
