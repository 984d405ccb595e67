package request

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
)

// Listing is the fleet as `nodeshed get` shows it. The JSON keys of its items are a contract.
type Listing struct {
	Clusters []ClusterItem
	Pools    []PoolItem
	Machines []MachineItem
}

// Identity is what every item has.
type Identity struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Created   time.Time `json:"created"`
}

// ClusterItem is one cluster.
type ClusterItem struct {
	Identity
	Platform string `json:"platform"`
	Phase    string `json:"phase,omitempty"`
	Pools    int    `json:"pools"`
	Machines int    `json:"machines"`
	Ready    int    `json:"ready"`
	// Note says why it cannot scale down, if it cannot.
	Note string `json:"note,omitempty"`
}

// PoolItem is one pool.
type PoolItem struct {
	Identity
	Cluster  string       `json:"cluster"`
	Object   v1.ObjectRef `json:"object"`
	Roles    []v1.Role    `json:"roles"`
	Desired  int32        `json:"desired"`
	Ready    int          `json:"ready"`
	Outdated int          `json:"outdated"`
	Min      *int32       `json:"min,omitempty"`
	Max      *int32       `json:"max,omitempty"`
	Drain    bool         `json:"drain"`
	Settings []v1.Setting `json:"settings,omitempty"`
	Policy   string       `json:"policy,omitempty"`
	// Protect, MaxParallel, Adopt and Autoscale come from the policy.
	Protect     []v1.Protection `json:"protect,omitempty"`
	MaxParallel *int32          `json:"maxParallel,omitempty"`
	Adopt       bool            `json:"adopt"`
	Autoscale   bool            `json:"autoscale"`
	Note        string          `json:"note,omitempty"`
	// These come from the policy too.
	v1.Pace
	MaxAge *metav1.Duration `json:"maxAge,omitempty"`
	Checks []v1.Check       `json:"checks,omitempty"`
	// Restrict is what any of the policies that select it restricts.
	Restrict []v1.Restriction `json:"restrict,omitempty"`
	// Overruled says where the policy's bounds disagree with the platform's.
	Overruled []string `json:"overruled,omitempty"`
	// Rotation is the one that is running in it.
	Rotation string `json:"rotation,omitempty"`
}

// MachineItem is one machine.
type MachineItem struct {
	Identity
	UID        types.UID `json:"uid"`
	Cluster    string    `json:"cluster"`
	Pool       string    `json:"pool,omitempty"`
	Node       string    `json:"node,omitempty"`
	State      v1.State  `json:"state"`
	Ready      bool      `json:"ready"`
	Outdated   bool      `json:"outdated"`
	Phase      string    `json:"phase,omitempty"`
	Roles      []v1.Role `json:"roles"`
	Addresses  []string  `json:"addresses,omitempty"`
	Version    string    `json:"version,omitempty"`
	ProviderID string    `json:"providerID,omitempty"`
	Removal    string    `json:"removal,omitempty"`
	// Maintenance is set while a drain has left its node cordoned.
	Maintenance *v1.Maintenance `json:"maintenance,omitempty"`
}

// Listing sums up each cluster, pool and machine.
func (inv Inventory) Listing() *Listing {
	l := &Listing{}
	for _, c := range inv.Clusters {
		l.add(c, plan.Reservations(inv.Removals, c.Key), inv.Policies)
	}
	for i := range inv.Rotations {
		r := &inv.Rotations[i]
		for j := 0; j < len(l.Pools) && r.Status.Phase == v1.PhaseRunning; j++ {
			pool := &l.Pools[j]
			if pool.Namespace == r.Namespace && slices.ContainsFunc(r.Status.Pools, func(p v1.RotatedPool) bool { return p.Object == pool.Object }) {
				pool.Rotation = r.Name
			}
		}
	}
	return l
}

func (l *Listing) add(c *fleet.Cluster, reservations plan.ReservationsByMachine, policies []v1.PoolPolicy) {
	cluster := ClusterItem{Identity: Identity{c.Namespace, c.Name, c.Created}, Platform: c.Platform, Phase: c.Phase,
		Pools: len(c.Pools), Machines: len(c.Machines), Note: cmp.Or(text.List(c.Unreadable), c.Change.Reason())}
	ready, outdated := map[string]int{}, map[string]int{}
	machines := slices.SortedFunc(slices.Values(c.Machines), func(a, b *fleet.Machine) int {
		return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(fleet.DisplayName(a.MachineRef), fleet.DisplayName(b.MachineRef)))
	})
	for _, m := range machines {
		item := MachineItem{Identity: Identity{c.Namespace, m.Name, m.Created}, UID: m.UID, Cluster: c.Name, Pool: m.Pool, Node: m.Node,
			State: cmp.Or(reservations[m.UID].State, v1.StateActive), Removal: reservations[m.UID].Removal, Ready: plan.Healthy(m, nil), Outdated: m.Outdated,
			Phase: m.Phase, Roles: m.Roles, Addresses: m.Addresses, Version: m.Version, ProviderID: m.ProviderID}
		if m.Deleting && item.Removal == "" {
			item.State = v1.StateDeleting
		} else {
			item.Maintenance = m.Maintenance
		}
		if item.Maintenance != nil && item.Removal == "" {
			item.State = v1.StateDrained
		}
		if item.Ready {
			ready[m.Pool]++
			cluster.Ready++
		}
		if m.Outdated {
			outdated[m.Pool]++
		}
		l.Machines = append(l.Machines, item)
	}
	for _, p := range c.Pools {
		governing := policy.Governing(policies, c.Key, p)
		settings := policy.Resolve(v1.ActionRemove, v1.DrainSettings{}, governing, p.Drain)
		item := PoolItem{Identity: Identity{c.Namespace, p.Name, p.Created}, Cluster: c.Name, Object: p.Object, Roles: p.Roles,
			Desired: p.Desired, Ready: ready[p.Name], Outdated: outdated[p.Name], Drain: settings.Drain, Settings: settings.Given,
			Policy: governing.Name, Protect: governing.Spec.Protect, MaxParallel: governing.Spec.MaxParallel, Adopt: policy.AnnotationsIn(c, governing).Hook,
			Autoscale: policy.Autoscaled(governing, p), Note: p.Change.Reason(), Pace: governing.Spec.Pace, MaxAge: governing.Spec.MaxAge, Checks: governing.Spec.Checks}
		item.Min, item.Max = policy.Bounds(governing, p)
		item.Overruled = policy.Overruled(governing, p)
		for _, permission := range policy.Restrictions(policies, c.Key, p) {
			if !slices.Contains(item.Restrict, permission.Restriction) {
				item.Restrict = append(item.Restrict, permission.Restriction)
			}
		}
		l.Pools = append(l.Pools, item)
	}
	l.Clusters = append(l.Clusters, cluster)
}
