// Package fleet is the model that everything above the platforms works with:
// clusters, their pools and their machines, and the interface of a platform.
package fleet

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Key identifies a cluster.
type Key = types.NamespacedName

// ClusterOf returns the cluster that a removal is for.
func ClusterOf(removal *v1.NodeRemoval) Key {
	return Key{Namespace: removal.Namespace, Name: removal.Spec.Cluster}
}

// Cluster is a snapshot of one cluster, as its platform sees it.
type Cluster struct {
	Key
	// Platform is the name that people see, and Driver the code that acts on the cluster.
	Platform string
	Driver   Driver
	// Labels decide which operator serves it.
	Labels   map[string]string
	Phase    string
	Created  time.Time
	Deleting bool
	// Paused is set while the platform's controllers leave the whole cluster alone.
	Paused bool
	// Change is that of any of its pools.
	Change Capability
	// AdoptDeletions is draining the machines that others delete. SkipDrain is deleting a machine without the platform's own drain.
	AdoptDeletions, SkipDrain Capability
	// NeedsWorker is set where the platform stops working without a worker.
	NeedsWorker bool
	Access      Access
	Caveats     Caveats
	// NodesVersion is the resourceVersion at which the cluster's Nodes were listed for this snapshot, if they were.
	NodesVersion string
	// RolloutOptOut is the annotation, if any, on nodes that the platform and no person has closed to scale-downs.
	RolloutOptOut string
	Pools         []*Pool
	Machines      []*Machine
	// Unreadable names each object that could not be read whole, with the reason.
	Unreadable []string
	// Strays are nodeshed's keys that name no removal.
	Strays []Stray
}

// Stray is a key of nodeshed's on a platform's object that belongs to no removal.
type Stray struct {
	Object v1.ObjectRef
	Key    string
	// Holds is set if it keeps its pool from growing and healing.
	Holds bool
}

// Access is how a cluster's own API server is reached.
type Access struct {
	// Local is set for the cluster that the platform's objects are in, which needs no Secret.
	Local  bool
	Secret SecretKey
}

// String names what to fix if the cluster is out of reach.
func (a Access) String() string {
	if a.Local {
		return "nodeshed's own credentials"
	}
	return a.Secret.String()
}

// SecretKey is one value of a Secret in the cluster's namespace. A Secret with the label, if one is given, comes before the one with the name.
type SecretKey struct {
	Name, Label, Key string
	// InternalName, if set, is a Secret like Name's, with an address that works only inside the management cluster.
	InternalName string
}

func (s SecretKey) String() string {
	if s.Label != "" {
		return "Secret " + s.Name + ", or the one labelled " + s.Label + " that takes its place"
	}
	return "Secret " + s.Name
}

// Caveats are a platform's side effects, in words for a plan. Each is empty where it has none.
type Caveats struct {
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

// AddUnreadable records a problem with an object, if there is one, and refuses the machines that depend on it.
func (c *Cluster) AddUnreadable(problem string, affected ...*Machine) {
	if problem == "" {
		return
	}
	c.Unreadable = append(c.Unreadable, problem)
	for _, m := range affected {
		m.Objections = append(m.Objections, Objection{Guard: v1.GuardUnsupported, Message: problem})
	}
}

// RehearseShrinks asks each pool's owner, by a dry run, for the size that is left without these machines. It returns the failures by pool.
func (c *Cluster) RehearseShrinks(ctx context.Context, machines []*Machine) map[string]error {
	byPool, failures := map[string][]types.UID{}, map[string]error{}
	for _, m := range machines {
		byPool[m.Pool] = append(byPool[m.Pool], m.UID)
	}
	for name, leaving := range byPool {
		if pool := c.Pool(name); pool != nil && pool.Change.Supported() && pool.Size.Supported() {
			if err := c.Driver.RehearseShrink(ctx, c.Key, pool, leaving); err != nil {
				failures[name] = err
			}
		}
	}
	return failures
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
