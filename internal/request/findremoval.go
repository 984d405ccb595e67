package request

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Removal finds a removal by its own name, or else the latest that has a machine or node of this name.
// It reads the history last, so that a long one does not slow a cancel down.
func (s *Session) Removal(ctx context.Context, typed string) (*v1.NodeRemoval, error) {
	kind, name := fleet.CutKind(typed)
	removals, err := s.listRemovals(ctx, s.Namespace, client.MatchingFields{"metadata.name": name})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(removals, func(r v1.NodeRemoval) bool { return hasName(&r, kind, name) }) {
		return findRemoval(removals, nil, typed)
	}
	removals, err = s.UnfinishedRemovals(ctx, s.Namespace)
	if err != nil {
		return nil, err
	}
	nodes := s.awaitedNodes(ctx, removals)
	if unfinished, err := findRemoval(removals, nodes, typed); err == nil {
		return unfinished, nil
	}
	removals, err = s.Removals(ctx, s.Namespace)
	if err != nil {
		return nil, err
	}
	return findRemoval(removals, nodes, typed)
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
		if hasName(r, kind, name) {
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

func hasName(r *v1.NodeRemoval, kind, name string) bool {
	return r.Name == name && slices.Contains([]string{"", r.Namespace, "noderemoval", "noderemovals", "nr", "removal", "removals"}, kind)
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
