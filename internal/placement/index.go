package placement

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeshed/nodeshed/internal/workload"
)

// Index has what all scenarios of one snapshot share, so that many cost little more than one. It is for one goroutine.
type Index struct {
	Workload *workload.Snapshot

	// existing are the nodes in order of name, and index their places. used and left go by those.
	existing []node
	index    map[string]int
	used     []Amounts
	left     map[corev1.ResourceName][]int64
	cache    *perNodeCache

	requests  map[*corev1.Pod]Amounts
	withPorts []*corev1.Pod
	// repellers are by the label that their term needs. labelled is by key, and then by value.
	repellers map[label][]*repeller
	labelled  map[string]map[string][]*corev1.Pod
	// members are by a group's key.
	members map[string][]*corev1.Pod
}

type label struct{ key, value string }

// perNodeCache has answers with an entry for each node.
type perNodeCache struct {
	shapes     map[string][]access
	topologies map[string]*topology
}

func newPerNodeCache() *perNodeCache {
	return &perNodeCache{shapes: map[string][]access{}, topologies: map[string]*topology{}}
}

// NewIndex reads nothing until a scenario needs it.
func NewIndex(snapshot *workload.Snapshot) *Index { return &Index{Workload: snapshot} }

func (ix *Index) fill() {
	if ix.index != nil {
		return
	}
	*ix = Index{Workload: ix.Workload, index: map[string]int{}, left: map[corev1.ResourceName][]int64{}, cache: newPerNodeCache(), requests: map[*corev1.Pod]Amounts{},
		repellers: map[label][]*repeller{}, labelled: map[string]map[string][]*corev1.Pod{}, members: map[string][]*corev1.Pod{}}
	for i, name := range slices.Sorted(maps.Keys(ix.Workload.Nodes)) {
		ix.existing, ix.index[name] = append(ix.existing, newNode(ix.Workload.Nodes[name])), i
		ix.used = append(ix.used, ix.usedBy(ix.Workload.Pods[name]))
	}
	byKey := map[string]*repeller{}
	for _, pods := range ix.Workload.Pods {
		for _, p := range pods {
			if len(hostPorts(p)) > 0 {
				ix.withPorts = append(ix.withPorts, p)
			}
			for _, t := range antiAffinityOf(p) {
				if byKey[t.key] == nil {
					byKey[t.key] = &repeller{term: t}
					ix.repellers[t.neededLabel()] = append(ix.repellers[t.neededLabel()], byKey[t.key])
				}
				byKey[t.key].pods = append(byKey[t.key].pods, p)
			}
		}
	}
}

// repellersOf returns the anti-affinity terms of other pods that match this one, in order.
func (ix *Index) repellersOf(p *corev1.Pod) []*repeller {
	found := slices.Clone(ix.repellers[label{}])
	for key, value := range p.Labels {
		found = append(found, ix.repellers[label{key, value}]...)
	}
	found = slices.DeleteFunc(found, func(r *repeller) bool { return !r.matches(ix.Workload, p) })
	slices.SortFunc(found, func(a, b *repeller) int { return cmp.Compare(a.key, b.key) })
	return found
}

func (ix *Index) podsWith(l label) []*corev1.Pod {
	if ix.labelled[l.key] == nil {
		byValue := map[string][]*corev1.Pod{}
		for _, pods := range ix.Workload.Pods {
			for _, p := range pods {
				if value, ok := p.Labels[l.key]; ok {
					byValue[value] = append(byValue[value], p)
				}
			}
		}
		ix.labelled[l.key] = byValue
	}
	return ix.labelled[l.key][l.value]
}

// Used returns what the live pods of a node take.
func (ix *Index) Used(node string) Amounts {
	ix.fill()
	return ix.used[ix.index[node]]
}
