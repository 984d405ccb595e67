package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/render"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

// fromListing reads one part of the fleet's listing.
func fromListing[T any](part func(*request.Listing) []T) func(context.Context, *request.Session) ([]T, error) {
	return func(ctx context.Context, s *request.Session) ([]T, error) {
		inventory, err := s.Inventory(ctx)
		if err != nil {
			return nil, err
		}
		return part(inventory.Listing()), nil
	}
}

var clusterTable = table[request.ClusterItem]{
	noun:   "cluster",
	read:   fromListing(func(l *request.Listing) []request.ClusterItem { return l.Clusters }),
	names:  func(c request.ClusterItem) []string { return []string{c.Namespace, c.Name} },
	header: "NAME NAMESPACE PLATFORM POOLS READY AGE NOTE | PHASE",
	row: func(c request.ClusterItem) []string {
		return []string{c.Name, c.Namespace, c.Platform, strconv.Itoa(c.Pools), fmt.Sprintf("%d/%d", c.Ready, c.Machines), age(c.Created), c.Note, c.Phase}
	},
}

var poolTable = table[request.PoolItem]{
	noun:   "pool",
	read:   fromListing(func(l *request.Listing) []request.PoolItem { return l.Pools }),
	names:  func(p request.PoolItem) []string { return []string{p.Namespace + "/" + p.Cluster, p.Name} },
	header: "NAME CLUSTER ROLES DESIRED READY OUTDATED MIN MAX DRAIN AGE | NAMESPACE OBJECT POLICY NOTE",
	row: func(p request.PoolItem) []string {
		drain := map[bool]string{true: "on", false: "off"}[p.Drain]
		return []string{p.Name, p.Cluster, render.Roles(p.Roles), number(&p.Desired, ""), strconv.Itoa(p.Ready), strconv.Itoa(p.Outdated),
			number(p.Min, ""), number(p.Max, ""), drain, age(p.Created), p.Namespace, p.Object.Kind + "/" + p.Object.Name, p.Policy, p.Note}
	},
}

var machineTable = table[request.MachineItem]{
	noun:   "machine",
	read:   fromListing(func(l *request.Listing) []request.MachineItem { return l.Machines }),
	names:  func(m request.MachineItem) []string { return []string{m.Namespace, m.Name, m.Node} },
	header: "NAME NODE CLUSTER POOL STATE READY ROLES ADDRESSES VERSION AGE | NAMESPACE PHASE PROVIDER-ID REMOVAL | NOTE",
	row: func(m request.MachineItem) []string {
		ready := map[bool]string{true: "yes", false: "no"}[m.Ready]
		return []string{m.Name, m.Node, m.Cluster, m.Pool, string(m.State), ready, render.Roles(m.Roles), strings.Join(m.Addresses, ","),
			m.Version, age(m.Created), m.Namespace, m.Phase, m.ProviderID, m.Removal, render.Maintenance(m.Maintenance)}
	},
	gone: func(m request.MachineItem) request.MachineItem {
		m.State, m.Ready = v1.StateDeleted, false
		return m
	},
}

var removalTable = table[*v1.NodeRemoval]{
	noun: "removal",
	read: func(ctx context.Context, s *request.Session) ([]*v1.NodeRemoval, error) {
		all, err := s.Removals(ctx, s.Namespace)
		removals := make([]*v1.NodeRemoval, len(all))
		for i := range all {
			removals[i] = manifest(&all[i])
		}
		slices.SortStableFunc(removals, func(a, b *v1.NodeRemoval) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		return removals, err
	},
	names:  func(r *v1.NodeRemoval) []string { return []string{r.Namespace, r.Name} },
	header: "NAME CLUSTER ACTION PHASE DONE AGE MESSAGE | NAMESPACE NODES REASON",
	row: func(r *v1.NodeRemoval) []string {
		var nodes []string
		for _, m := range r.Status.Machines {
			nodes = append(nodes, fleet.DisplayName(m.MachineRef))
		}
		return []string{r.Name, r.Spec.Cluster, string(r.Spec.Action), string(r.Status.Phase), r.Status.Progress, age(r.CreationTimestamp.Time),
			text.Clip(r.Status.Message, 100), r.Namespace, text.List(nodes), r.Spec.Reason}
	},
}

var rotationTable = table[*v1.NodeRotation]{
	noun: "rotation",
	read: func(ctx context.Context, s *request.Session) ([]*v1.NodeRotation, error) {
		all, err := s.Rotations(ctx, s.Namespace)
		rotations := make([]*v1.NodeRotation, len(all))
		for i := range all {
			rotations[i] = rotationManifest(&all[i])
		}
		slices.SortStableFunc(rotations, func(a, b *v1.NodeRotation) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		return rotations, err
	},
	names:  func(r *v1.NodeRotation) []string { return []string{r.Namespace, r.Name} },
	header: "NAME CLUSTER POOLS PHASE DONE AGE MESSAGE | NAMESPACE REASON",
	row: func(r *v1.NodeRotation) []string {
		var pools []string
		for _, pool := range r.Status.Pools {
			pools = append(pools, pool.Name)
		}
		return []string{r.Name, r.Spec.Cluster, strings.Join(pools, ","), string(r.Status.Phase), r.Status.Progress, age(r.CreationTimestamp.Time),
			text.Clip(r.Status.Message, 100), r.Namespace, r.Spec.Reason}
	},
}

func age(created time.Time) string { return text.Age(created, time.Now()) }

func number(n *int32, unset string) string {
	if n == nil {
		return unset
	}
	return strconv.Itoa(int(*n))
}
