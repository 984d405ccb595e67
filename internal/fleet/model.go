// Package fleet is the model that everything above the platforms works with:
// clusters, their pools and their machines, and the interface of a platform.
package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
	// Labels decide which operator serves it.
	Labels   map[string]string
	Phase    string
	Created  time.Time
	Deleting bool
	// Fixed says why no pool of this cluster can change, if none can.
	Fixed string
	// NeedsWorker is set where the platform stops working without a worker.
	NeedsWorker bool
	Kubeconfig  SecretKey
	Caveats     Caveats
	// RolloutOptOut is the annotation, if any, on nodes that the platform and no person has closed to scale-downs.
	RolloutOptOut string
	Pools         []*Pool
	Machines      []*Machine
}

// SecretKey is one value of a Secret in the cluster's namespace. The Secret has this name, or else this label.
type SecretKey struct{ Name, Label, Key string }

func (s SecretKey) String() string {
	if s.Name == "" {
		return "the Secret labelled " + s.Label
	}
	return "Secret " + s.Name
}

// Caveats are what a platform cannot do, in words for a plan. Each is empty where it can.
type Caveats struct {
	// NoHooks says why deletions that others start cannot be adopted.
	NoHooks string
	// AlwaysDrains says what happens to pods that are left on a machine.
	AlwaysDrains string
	// Shrinking says what a pool goes without while its size is lowered.
	Shrinking string
}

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
	// Lowered is how much of each removal's open commit Desired already shows.
	Lowered Decrements
	// Turn is the removal that is committing in the pool. Holders are all that have written to its objects and not cleaned up.
	Turn    Owner
	Holders []Owner
	// Resizing is set while a change of size has yet to reach the machines.
	Resizing bool
	// Resized is no earlier than the last change of size. It is zero if that is unknown, as in a cached snapshot.
	Resized    time.Time
	RollingOut bool
	// Delay says what a removal has to wait out before it can lower the size, if anything.
	Delay string
	// Shape is what the pool's own objects tell of a new node.
	Shape Shape
	// Fixed says why nodeshed cannot change the pool, and Permanent why it cannot delete it.
	Fixed, Permanent string
	// Together is set where all of a removal's machines must be drained before any is deleted.
	Together bool
	// OddOnly is set where the platform refuses an even size.
	OddOnly bool
	// OutdatedSlack is, during a rollout, how many outdated machines can go
	// before the lower size costs an up-to-date machine too.
	OutdatedSlack *int32
}

// Decrements are by the UID of the removal that made them.
type Decrements map[types.UID]int32

// Shape is what a pool's next node will be like, as far as it is known.
type Shape struct {
	Capacity corev1.ResourceList
	Labels   map[string]string
	Taints   []corev1.Taint
}

// Count says where a pool's size is written, and who else writes it there.
type Count struct {
	// Field is the place in words, such as "spec.replicas of MachineDeployment web".
	Field string
	// Resource is what one must be allowed to patch.
	Resource schema.GroupResource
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
	// DeletingSince and Waiting are when its deletion began, and what the platform is doing about it.
	DeletingSince time.Time
	Waiting       Wait
	// Provisioning is set until its node has joined, and Failure if that has gone wrong.
	Provisioning bool
	Failure      *Failure
	Mark         *Mark
	// Preferred is set if its pool would rather delete it than a new machine, even without a Mark.
	Preferred bool

	// Drain is the platform's own setting for this machine.
	Drain      v1.DrainSettings
	DrainRules []DrainRule
	Standing   Standing
	// CommittedBy is the removal that has begun to delete it.
	CommittedBy Owner
	// Held is set while that removal keeps it from going.
	Held bool

	// Objections are the platform's reasons not to touch it.
	Objections []Objection
	// Caution is a side effect of deleting it, which makes others a better choice.
	Caution string
}

// Failure is why a machine could not be created.
type Failure struct {
	Code, Message  string
	OutOfResources bool
}

// Mark makes a machine the first to go at its pool's next scale-down. nodeshed never writes one.
type Mark struct {
	// What is the annotation, as people would look for it.
	What string
	// Since is no earlier than its writing. It is zero if that is unknown, as in a cached snapshot.
	Since time.Time
}

// Same reports whether both are there, and from the same write.
func (m *Mark) Same(other *Mark) bool { return m != nil && other != nil && m.Since.Equal(other.Since) }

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

// Sort puts the pools and the machines in order of name.
func (c *Cluster) Sort() {
	slices.SortFunc(c.Pools, func(a, b *Pool) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(c.Machines, func(a, b *Machine) int { return cmp.Compare(a.Name, b.Name) })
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

// ErrSizeChanged means that a pool's size is no longer the one that a change was worked out from.
var ErrSizeChanged = errors.New("look again")

// CheckResize is the rule of Platform.Resize, given the pool's size and its number of machines as they are now.
func (p *Pool) CheckResize(size int32, machines int, to int32) error {
	switch {
	case size != p.Desired:
		return fmt.Errorf("the size of pool %s is now %d, not %d; %w", p.Name, size, p.Desired, ErrSizeChanged)
	case to < size && int(to) < machines:
		return fmt.Errorf("pool %s now has %d machines, so a size of %d would delete one that nobody named", p.Name, machines, to)
	}
	return nil
}

// Hold records that a removal has left something on the pool.
func (p *Pool) Hold(by Owner) {
	if by.UID != "" && !slices.ContainsFunc(p.Holders, func(o Owner) bool { return o.UID == by.UID }) {
		p.Holders = append(p.Holders, by)
	}
}

// Has reports whether the machine has a role.
func (m *Machine) Has(role v1.Role) bool { return slices.Contains(m.Roles, role) }

// Vital reports whether any of the roles is etcd or control-plane. Such machines go one at a time.
func Vital(roles []v1.Role) bool {
	return slices.Contains(roles, v1.RoleEtcd) || slices.Contains(roles, v1.RoleControlPlane)
}

// Label is the name that people know a machine by: its node's, if it has one.
func Label(m v1.MachineRef) string { return cmp.Or(m.Node, m.Name) }

// IPs picks the IP addresses out of a machine's addresses.
func IPs(addresses []corev1.NodeAddress) (ips []string) {
	for _, a := range addresses {
		if strings.HasSuffix(string(a.Type), "IP") {
			ips = append(ips, a.Address)
		}
	}
	return ips
}
