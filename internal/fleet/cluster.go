// Package fleet is the model that everything above the platforms works with:
// clusters, their pools and their machines, and the interface of a platform.
package fleet

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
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
	// Overshoots says how a pool that grows can come to delete another machine.
	Overshoots string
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
