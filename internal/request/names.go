package request

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Selection is some machines of one cluster.
type Selection struct {
	Cluster  *fleet.Cluster
	Machines []*fleet.Machine
}

func (sel *Selection) add(found fleet.Found) error {
	if sel.Cluster != nil && sel.Cluster != found.Cluster {
		return fleet.BadInput("a request stays within one cluster, but %s is in %s and %s in %s",
			fleet.DisplayName(sel.Machines[0].MachineRef), sel.Cluster.Key, fleet.DisplayName(found.Machine.MachineRef), found.Cluster.Key)
	}
	sel.Cluster = found.Cluster
	if !slices.Contains(sel.Machines, found.Machine) {
		sel.Machines = append(sel.Machines, found.Machine)
	}
	return checkTargetCount(len(sel.Machines))
}

// OnlyDrainable reports whether nodeshed can delete none of the machines, since it knows them only as Nodes.
func (sel *Selection) OnlyDrainable() bool {
	return sel.Cluster.Access.Local && !slices.ContainsFunc(sel.Machines, func(m *fleet.Machine) bool {
		pool := sel.Cluster.Pool(m.Pool)
		return pool != nil && pool.Change.Supported()
	})
}

// Targets pins the machines by UID.
func (sel *Selection) Targets() (targets []v1.Target) {
	for _, m := range sel.Machines {
		targets = append(targets, v1.Target{Name: m.Name, UID: m.UID})
	}
	return targets
}

func checkTargetCount(n int) error {
	if n > v1.MaxTargets {
		return fleet.BadInput("one request takes at most %d machines; split it up", v1.MaxTargets)
	}
	return nil
}

// ByName finds the machines with these names. One bad name fails them all.
func (s *Session) ByName(ctx context.Context, names []string) (*Selection, error) {
	if err := checkTargetCount(len(names)); err != nil {
		return nil, err
	}
	clusters, err := s.Clusters(ctx)
	if err != nil {
		return nil, err
	}
	index := fleet.NewIndex(clusters...)
	index.ProviderIDOf = func(c *fleet.Cluster, node string) string {
		if w := s.workloadOf(ctx, c); w.err == nil && w.snapshot.Nodes[node] != nil {
			return w.snapshot.Nodes[node].Spec.ProviderID
		}
		return ""
	}
	sel := &Selection{}
	for _, name := range names {
		found, err := index.Find(name)
		if err != nil && len(clusters) == 1 && len(clusters[0].Machines) == 0 && !clusters[0].Change.Supported() {
			return nil, refused(v1.GuardNoPool, clusters[0].Change.Reason())
		}
		if err == nil {
			err = sel.add(found)
		}
		if err != nil {
			return nil, err
		}
	}
	return sel, nil
}

// ByUID finds machines of a cluster that were picked from a list of them.
func ByUID(c *fleet.Cluster, uids []types.UID) (*Selection, error) {
	if err := checkTargetCount(len(uids)); err != nil {
		return nil, err
	}
	sel := &Selection{}
	for _, uid := range uids {
		m := c.Machine(uid)
		if m == nil {
			return nil, fleet.BadInput("one of the machines is gone; select them again")
		}
		if err := sel.add(fleet.Found{Cluster: c, Machine: m}); err != nil {
			return nil, err
		}
	}
	if len(sel.Machines) == 0 {
		return nil, fleet.BadInput("no machine is selected")
	}
	return sel, nil
}

// BySelector finds the machines of the session's cluster whose Nodes have these labels.
func (s *Session) BySelector(ctx context.Context, selector labels.Selector) (*Selection, error) {
	clusters, err := s.Clusters(ctx)
	if err != nil {
		return nil, err
	}
	if s.Cluster == "" && (len(clusters) != 1 || !clusters[0].Access.Local) {
		return nil, fleet.BadInput("--selector needs --cluster")
	}
	if len(clusters) != 1 {
		return nil, fleet.BadInput("%d namespaces have a cluster named %q; give -n", len(clusters), s.Cluster)
	}
	w := s.workloadOf(ctx, clusters[0])
	if w.err != nil {
		return nil, fmt.Errorf("%w; a selector needs its nodes, so give --workload-context", w.err)
	}
	sel := &Selection{}
	for _, m := range clusters[0].Machines {
		if node := w.snapshot.NodeOf(m.MachineRef); node != nil && selector.Matches(labels.Set(node.Labels)) {
			if err := sel.add(fleet.Found{Cluster: clusters[0], Machine: m}); err != nil {
				return nil, err
			}
		}
	}
	if len(sel.Machines) == 0 {
		return nil, fleet.BadInput("no machine of cluster %s has a node that matches %q", clusters[0].Name, selector)
	}
	return sel, nil
}

// Pool finds a pool by name.
func (s *Session) Pool(ctx context.Context, name string) (*fleet.Cluster, *fleet.Pool, error) {
	clusters, err := s.Clusters(ctx)
	if err != nil {
		return nil, nil, err
	}
	return fleet.FindPool(clusters, name)
}

// Pools finds some pools of one cluster, and returns their own names. With none named, it finds the session's cluster.
func (s *Session) Pools(ctx context.Context, typed []string) (cluster *fleet.Cluster, names []string, err error) {
	clusters, err := s.Clusters(ctx)
	switch {
	case err != nil:
		return nil, nil, err
	case len(typed) == 0 && len(clusters) != 1:
		return nil, nil, fleet.BadInput("%d namespaces have a cluster named %q; give -n", len(clusters), s.Cluster)
	case len(typed) == 0:
		return clusters[0], nil, nil
	}
	for _, name := range typed {
		c, pool, err := fleet.FindPool(clusters, name)
		if err != nil {
			return nil, nil, err
		}
		if cluster != nil && c != cluster {
			return nil, nil, fleet.BadInput("a rotation stays within one cluster, but pool %s is in %s and pool %s in %s", names[0], cluster.Key, pool.Name, c.Key)
		}
		cluster = c
		if !slices.Contains(names, pool.Name) {
			names = append(names, pool.Name)
		}
	}
	return cluster, names, nil
}
