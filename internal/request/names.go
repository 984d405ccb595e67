package request

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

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

// Removal finds a removal by its own name, or else the latest that has a machine or node of this name.
func (s *Session) Removal(ctx context.Context, typed string) (*v1.NodeRemoval, error) {
	removals, err := s.Removals(ctx, s.Namespace)
	if err != nil {
		return nil, err
	}
	return findRemoval(removals, s.awaitedNodes(ctx, removals), typed)
}

// awaitedNodes returns the nodes, by machine, of the removals that are not accepted yet, whose records name only the machines.
func (s *Session) awaitedNodes(ctx context.Context, removals []v1.NodeRemoval) map[types.UID]string {
	nodes, read := map[types.UID]string{}, sets.New[fleet.Key]()
	for i := range removals {
		r := &removals[i]
		if key := fleet.ClusterOf(r); len(r.Status.Machines) == 0 && !r.Status.Phase.Finished() && !read.Has(key) {
			read.Insert(key)
			// Without the cluster, the removal is still found by its own name.
			if c, _ := s.Fleet.Cluster(ctx, key, s.Cached); c != nil {
				for _, m := range c.Machines {
					nodes[m.UID] = m.Node
				}
			}
		}
	}
	return nodes
}

// findRemoval takes a prefix to be a kind, or the namespace as status prints it.
func findRemoval(removals []v1.NodeRemoval, nodes map[types.UID]string, typed string) (*v1.NodeRemoval, error) {
	kind, name := fleet.CutKind(typed)
	var named, about []*v1.NodeRemoval
	var known []string
	for i := range removals {
		r := &removals[i]
		subjects := subjectsOf(r, nodes)
		known = append(append(known, r.Name), subjects...)
		anyKind := kind == "" || kind == r.Namespace
		if r.Name == name && (anyKind || slices.Contains([]string{"noderemoval", "noderemovals", "nr", "removal", "removals"}, kind)) {
			named = append(named, r)
		} else if slices.Contains(subjects, name) && (anyKind || kind == fleet.KindNode || kind == fleet.KindMachine) {
			about = append(about, r)
		}
	}
	if len(named) == 0 {
		// Only a running removal can be cancelled or edited, so those come first.
		named = slices.DeleteFunc(slices.Clone(about), func(r *v1.NodeRemoval) bool { return r.Status.Phase.Finished() })
		if len(named) == 0 {
			named = about
		}
	}
	if len(named) == 0 {
		return nil, fleet.BadInput("no removal is named %q, or has a node or machine of that name%s", typed, fleet.Near(name, known))
	}
	latest := slices.MaxFunc(named, func(a, b *v1.NodeRemoval) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, r := range named {
		if r.Namespace != latest.Namespace || r.Spec.Cluster != latest.Spec.Cluster {
			return nil, fleet.BadInput("%q is ambiguous: it names removals %s/%s and %s/%s; give the removal's name, --cluster or -n", typed, r.Namespace, r.Name, latest.Namespace, latest.Name)
		}
	}
	return latest, nil
}

func subjectsOf(r *v1.NodeRemoval, nodes map[types.UID]string) []string {
	var names []string
	for _, t := range r.Spec.Targets {
		names = append(names, strings.ToLower(t.Name))
		if node := nodes[t.UID]; node != "" {
			names = append(names, node)
		}
	}
	for _, m := range r.Status.Machines {
		names = append(names, m.Name, fleet.DisplayName(m.MachineRef))
		if m.ProviderID != "" {
			names = append(names, strings.ToLower(m.ProviderID))
		}
	}
	if r.Status.Plan != nil {
		for _, m := range r.Status.Plan.Machines {
			names = append(names, fleet.DisplayName(m.MachineRef))
		}
	}
	return names
}
