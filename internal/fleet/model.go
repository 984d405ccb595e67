// Package fleet is the model that everything above the platforms works with:
// clusters, their pools and their machines, and the interface of a platform.
package fleet

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Key identifies a cluster.
type Key = types.NamespacedName

// Cluster is a snapshot of one cluster, as its platform sees it.
type Cluster struct {
	Key
	// Platform is the name that people see, and Via the code that acts on the cluster.
	Platform string
	Via      Platform
	Phase    string
	Created  time.Time
	Deleting bool
	// Fixed says why no pool of this cluster can change, if none can.
	Fixed string
	// NeedsWorker is set where the platform stops working without a worker.
	NeedsWorker bool
	Kubeconfig  SecretKey
	Pools       []*Pool
	Machines    []*Machine
}

// SecretKey is one value of a Secret in the cluster's namespace.
type SecretKey struct{ Name, Key string }

// Pool is a group of machines with a size.
type Pool struct {
	Name    string
	Object  v1.ObjectRef
	Labels  map[string]string
	Created time.Time
	Roles   []v1.Role
	Desired int32
	// Min and Max are the platform's own bounds.
	Min, Max *int32
	// Drain is the platform's own setting for the pool's new machines.
	Drain v1.DrainSettings
	Count Count
	// Revision changes whenever the pool, its size, its sets or its machines do.
	Revision uint64
	// Committing is set while a removal is lowering its size, when Desired may or may not show that yet.
	Committing bool
	// Fixed says why nodeshed cannot change the pool, if it cannot.
	Fixed string
	// Together is set where all of a removal's machines must be drained before any is deleted.
	Together bool
	// OddOnly is set where the platform refuses an even size.
	OddOnly bool
	// OutdatedSlack is, during a rollout, how many outdated machines can go
	// before the lower size costs an up-to-date machine too.
	OutdatedSlack *int32
}

// Count says where a pool's size is written, and who else writes it there.
type Count struct {
	// Field is the place in words, such as "spec.replicas of MachineDeployment web".
	Field string
	// Manager is a deployment tool that owns the field, if one does.
	Manager string
	// Restores is set if that tool puts its value back unasked.
	Restores bool
}

// Machine is one VM or host.
type Machine struct {
	v1.MachineRef
	Labels    map[string]string
	Created   time.Time
	Roles     []v1.Role
	Phase     string
	Version   string
	Zone      string
	Addresses []string
	Healthy   bool
	Outdated  bool
	Deleting  bool
	// Waiting is what the platform is doing about its deletion.
	Waiting Wait

	// Drain is the platform's own setting for this machine.
	Drain      v1.DrainSettings
	DrainRules []DrainRule
	Standing   Standing
	// CommittedBy is the removal that has begun to delete it.
	CommittedBy types.UID

	// Objections are the platform's reasons not to touch it.
	Objections []Objection
	// Caution is a side effect of deleting it, which makes others a better choice.
	Caution string
}

// Objection is a guard that only the platform can judge.
type Objection struct {
	Guard   v1.Guard
	Message string
	// OnlyShrinking is set if replacing the machine is fine.
	OnlyShrinking bool
	// UnlessMemberManaged is set if it falls away where a layer takes care of etcd's members.
	UnlessMemberManaged bool
}

// Standing is what a PoolPolicy has put on a machine.
type Standing struct {
	// Hook holds the machine's deletion until nodeshed has drained it.
	Hook bool
	// NoDrain keeps the platform from draining it.
	NoDrain bool
}

// DrainRule is a platform's rule for some of a machine's pods. The first that matches applies.
type DrainRule struct {
	Name    string
	Matches func(pod, namespace labels.Set) bool
	Skip    bool
	Await   bool
	Order   int32
}

// NamePool gives a pool the name that its user chose, or one with its kind in it if that is taken.
func (c *Cluster) NamePool(p *Pool, name string) {
	if other := c.Pool(name); other != nil && other != p {
		name = strings.ToLower(p.Object.Kind) + "." + p.Object.Name
	}
	for _, m := range c.Machines {
		if p.Name != "" && m.Pool == p.Name {
			m.Pool = name
		}
	}
	p.Name = name
}

// Pool returns the pool with this name, or nil.
func (c *Cluster) Pool(name string) *Pool {
	if i := slices.IndexFunc(c.Pools, func(p *Pool) bool { return p.Name == name }); i >= 0 {
		return c.Pools[i]
	}
	return nil
}

// Machine returns the machine with this UID, or nil.
func (c *Cluster) Machine(uid types.UID) *Machine {
	if i := slices.IndexFunc(c.Machines, func(m *Machine) bool { return m.UID == uid }); i >= 0 {
		return c.Machines[i]
	}
	return nil
}

// MachinesOf returns a pool's machines.
func (c *Cluster) MachinesOf(pool string) []*Machine {
	return slices.DeleteFunc(slices.Clone(c.Machines), func(m *Machine) bool { return m.Pool != pool })
}

// Has reports whether the machine has a role.
func (m *Machine) Has(role v1.Role) bool { return slices.Contains(m.Roles, role) }

// Vital reports whether any of the roles is etcd or control-plane. Such machines go one at a time.
func Vital(roles []v1.Role) bool {
	return slices.Contains(roles, v1.RoleEtcd) || slices.Contains(roles, v1.RoleControlPlane)
}

// Label is the name that people know a machine by: its node's, if it has one.
func Label(m v1.MachineRef) string { return cmp.Or(m.Node, m.Name) }
