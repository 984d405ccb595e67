package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Found is a machine with its cluster.
type Found struct {
	Cluster *Cluster
	Machine *Machine
}

// Index finds machines by their names, their nodes' names and their provider IDs, in any letter case.
type Index struct {
	byName map[string][]Found
	// ProviderIDOf tells which VM a Node belongs to, where two machines name it.
	ProviderIDOf func(c *Cluster, node string) string
}

// NewIndex indexes the machines of some clusters.
func NewIndex(clusters ...*Cluster) *Index {
	ix := &Index{byName: map[string][]Found{}}
	for _, c := range clusters {
		for _, m := range c.Machines {
			names := []string{strings.ToLower(m.Name), strings.ToLower(m.Node), strings.ToLower(m.ProviderID)}
			for i, name := range names {
				if name != "" && !slices.Contains(names[:i], name) {
					ix.byName[name] = append(ix.byName[name], Found{c, m})
				}
			}
		}
	}
	return ix
}

// The kinds of name that CutKind knows by all their spellings.
const (
	KindNode    = "node"
	KindMachine = "machine"
)

// CutKind splits a prefix such as node/ or machine.cluster.x-k8s.io/ from a name, and lowers the case of both.
func CutKind(typed string) (kind, name string) {
	name = strings.ToLower(typed)
	prefix, rest, found := strings.Cut(name, "/")
	kind, _, _ = strings.Cut(prefix, ".")
	switch {
	case !found, kind == "", strings.Contains(prefix, ":"): // the last two are a path and a provider ID
		return "", name
	case kind == "nodes", kind == "no":
		return KindNode, rest
	case kind == "machines", kind == "ma":
		return KindMachine, rest
	}
	return kind, rest
}

// Find returns the one machine with this name. A prefix, as in node/NAME or
// machine.cluster.x-k8s.io/NAME, says which kind of name it is.
func (ix *Index) Find(typed string) (Found, error) {
	kind, name := CutKind(typed)
	found := slices.DeleteFunc(slices.Clone(ix.byName[name]), func(f Found) bool {
		switch kind {
		case "":
			return false
		case KindNode:
			return !strings.EqualFold(f.Machine.Node, name)
		case KindMachine:
			return !strings.EqualFold(f.Machine.Name, name)
		}
		return true
	})
	if len(found) == 0 {
		// In ASCII, so that a dash from a word processor shows as what it is.
		return Found{}, BadInput("no node or machine is named %+q%s", typed, Near(name, ix.names()))
	}
	found = ix.withoutStaleNodeRefs(name, found)
	if len(found) == 1 {
		return found[0], nil
	}
	var matches []string
	for _, f := range found {
		matches = append(matches, fmt.Sprintf("machine %s in cluster %s", f.Machine.Name, f.Cluster.Key))
	}
	return Found{}, BadInput("%q is ambiguous: it names %s; give the machine's name, --cluster or -n", typed, strings.Join(matches, " and "))
}

// withoutStaleNodeRefs lets the provider ID decide between machines of one cluster that name the same node.
func (ix *Index) withoutStaleNodeRefs(node string, found []Found) []Found {
	elsewhere := func(f Found) bool { return f.Cluster != found[0].Cluster || !strings.EqualFold(f.Machine.Node, node) }
	if len(found) == 1 || ix.ProviderIDOf == nil || slices.ContainsFunc(found, elsewhere) {
		return found
	}
	id := ix.ProviderIDOf(found[0].Cluster, found[0].Machine.Node)
	owners := slices.DeleteFunc(slices.Clone(found), func(f Found) bool { return id == "" || f.Machine.ProviderID != id })
	if len(owners) == 1 {
		return owners
	}
	return found
}

func (ix *Index) names() []string {
	var names []string
	for name := range ix.byName {
		if !strings.Contains(name, "://") {
			names = append(names, name)
		}
	}
	return names
}

// FindPool returns the one pool with this name, and its cluster.
func FindPool(clusters []*Cluster, name string) (*Cluster, *Pool, error) {
	var cluster *Cluster
	var pool *Pool
	var names, homes []string
	for _, c := range clusters {
		for _, p := range c.Pools {
			names = append(names, p.Name)
			if strings.EqualFold(p.Name, name) {
				cluster, pool = c, p
				homes = append(homes, fmt.Sprintf("%s %s in cluster %s", p.Object.Kind, p.Object.Name, c.Key))
			}
		}
	}
	switch {
	case len(homes) == 1:
		return cluster, pool, nil
	case len(homes) > 1:
		return nil, nil, BadInput("pool %q is ambiguous: it names %s; give --cluster or -n", name, strings.Join(homes, " and "))
	case len(clusters) == 1 && !clusters[0].Change.Supported():
		return nil, nil, BadInput("no pool is named %q: %s", name, clusters[0].Change.Reason())
	}
	return nil, nil, BadInput("no pool is named %q%s", name, Near(name, names))
}

// Near suggests the candidates that are close to a name, as the end of a sentence.
func Near(name string, candidates []string) string {
	const most, longest = 5, 253
	if len(name) > longest {
		return ""
	}
	name = strings.ToLower(name)
	distance := map[string]int{}
	var near []string
	for _, c := range candidates {
		_, seen := distance[c]
		distance[c] = levenshtein.ComputeDistance(name, c)
		if !seen && (distance[c] <= max(1, len(name)/4) || len(name) > 2 && strings.Contains(c, name)) {
			near = append(near, c)
		}
	}
	if len(near) == 0 {
		return ""
	}
	slices.SortFunc(near, func(a, b string) int { return cmp.Or(cmp.Compare(distance[a], distance[b]), cmp.Compare(a, b)) })
	return "; near matches: " + strings.Join(near[:min(most, len(near))], ", ")
}

// Slug joins words into something short that is valid in an object's name.
func Slug(words ...string) string {
	name := strings.Join(strings.FieldsFunc(strings.ToLower(strings.Join(words, " ")), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	}), "-")
	return strings.TrimSuffix(name[:min(len(name), 50)], "-")
}
