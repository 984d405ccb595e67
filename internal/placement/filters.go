package placement

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	resourcehelpers "k8s.io/component-helpers/resource"

	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

// rule is a filter of the scheduler's that depends on where other pods are.
type rule interface {
	// now returns the filter as the run stands. That says why a node is ruled out, or nothing.
	now(r *run, p *pod) func(node int) string
	// counts returns the group that it goes by, and whether one more pod of that can rule out only the node that it is on.
	counts() (group int, oneNode bool)
}

func (a avoid) counts() (int, bool)  { return a.group, a.over.nodeEach }
func (n near) counts() (int, bool)   { return n.group, false }
func (s spread) counts() (int, bool) { return s.group, false }

// sum adds up a group's pods by domain, on the nodes that are there and that count.
func (r *run) sum(group int, over *topology, counts func(node int) bool) (sums []int32, counted []bool) {
	sums, counted = make([]int32, over.domains), make([]bool, over.domains)
	for node, domain := range over.domain {
		if domain != none && r.states[node] != absent && (counts == nil || counts(node)) {
			sums[domain], counted[domain] = sums[domain]+r.counts[group][node], true
		}
	}
	return sums, counted
}

// avoid keeps a pod out of every domain that has a pod of the group.
type avoid struct {
	group int
	over  *topology
	why   string
}

func (a avoid) now(r *run, _ *pod) func(int) string {
	sums, _ := r.sum(a.group, a.over, nil)
	return func(node int) string {
		if domain := a.over.domain[node]; domain != none && sums[domain] > 0 {
			return a.why
		}
		return ""
	}
}

// near keeps a pod in the domains that have a pod of the group.
type near struct {
	group int
	keys  []*topology
	// self is set if the pod is of the group, and may then be its first.
	self bool
}

func (n near) now(r *run, _ *pod) func(int) string {
	sums, first := make([][]int32, len(n.keys)), n.self
	for i, key := range n.keys {
		sums[i], _ = r.sum(n.group, key, nil)
		first = first && !slices.ContainsFunc(sums[i], func(pods int32) bool { return pods > 0 })
	}
	return func(node int) string {
		for i, key := range n.keys {
			if domain := key.domain[node]; domain == none || (sums[i][domain] == 0 && !first) {
				return "ruled out by its pod affinity"
			}
		}
		return ""
	}
}

// spread keeps a group's fullest domain within maxSkew of its emptiest.
type spread struct {
	group int
	over  *topology
	// keys are those of all the pod's constraints. A node counts only if it has them all, and none of excluding.
	keys       []*topology
	excluding  access
	maxSkew    int32
	minDomains int
	self       bool
	why        string
}

func (s spread) now(r *run, p *pod) func(int) string {
	skipsCordoned := s.excluding&tainted != 0 && !verdict.ToleratesCordon(p.Pod)
	sums, counted := r.sum(s.group, s.over, func(node int) bool {
		if p.access[node]&s.excluding != 0 || (skipsCordoned && r.states[node] == cordoned) {
			return false
		}
		return !slices.ContainsFunc(s.keys, func(key *topology) bool { return key.domain[node] == none })
	})
	fewest, domains := int32(math.MaxInt32), 0
	for domain, pods := range sums {
		if counted[domain] {
			fewest, domains = min(fewest, pods), domains+1
		}
	}
	if domains < s.minDomains {
		fewest = 0
	}
	var self int32
	if s.self {
		self = 1
	}
	return func(node int) string {
		if domain := s.over.domain[node]; domain == none || sums[domain]+self-fewest > s.maxSkew {
			return s.why
		}
		return ""
	}
}

// filter says, for the run as it stands, why a pod cannot go on a node.
func (r *run) filter(p *pod) func(node int) string {
	rules := make([]func(int) string, len(p.rules))
	for i, rule := range p.rules {
		rules[i] = rule.now(r, p)
	}
	return func(node int) string {
		switch a := p.access[node]; {
		case a&notSelected != 0:
			return "outside its node selector or affinity"
		case a&tainted != 0:
			return "with a taint that it does not tolerate"
		case a&outOfReach != 0:
			return "outside its volume's zone"
		}
		for i, amount := range p.needs {
			if amount > 0 && amount > r.room(node)[i] {
				return r.shortOf[i]
			}
		}
		for _, ruledOut := range rules {
			if why := ruledOut(node); why != "" {
				return why
			}
		}
		return ""
	}
}

// takesPods reports whether a node is one that the scheduler would try, and that is to stay for now.
func (r *run) takesPods(node int) bool {
	return r.states[node] == open && r.nodes[node].ready
}

// explain sums up why no node takes a pod.
func (r *run) explain(p *pod) string {
	refusals, refuses := map[string]int{}, r.filter(p)
	for node := range r.nodes {
		if r.takesPods(node) && !r.nodes[node].Spec.Unschedulable {
			refusals[refuses(node)]++
		}
	}
	var parts []string
	for _, why := range slices.Sorted(maps.Keys(refusals)) {
		parts = append(parts, text.Count(refusals[why], "node")+" "+why)
	}
	why := cmp.Or(strings.Join(parts, ", "), "no schedulable node is left")
	if refusals[r.shortOf[0]]+refusals[r.shortOf[1]] == 0 {
		return why
	}
	wanted := resourcehelpers.PodRequests(p.Pod, resourcehelpers.PodResourcesOptions{})
	return fmt.Sprintf("each requests %s cpu and %s memory; %s", wanted.Cpu(), wanted.Memory(), why)
}
