package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"

	"github.com/nodeshed/nodeshed/internal/workload"
)

// This file turns the constraints that depend on other pods into rules over groups of pods.

// group is some pods that a rule counts, by node, at the start of a run.
type group struct{ counts []int32 }

// topology numbers the values of a node label.
type topology struct {
	// domain is by node, and none where the label is missing.
	domain  []int
	domains int
	// nodeEach is set if no two nodes share a domain.
	nodeEach bool
}

// perNode is the key of a topology in which each node stands alone.
const perNode = ""

func (m *model) topology(key string) *topology {
	if m.topologies[key] == nil {
		t, numbers := &topology{nodeEach: true}, map[string]int{}
		for _, n := range m.nodes {
			value, ok := n.Labels[key]
			if key == perNode {
				value, ok = n.Name, true
			}
			if _, known := numbers[value]; ok && !known {
				numbers[value] = len(numbers)
			} else if ok {
				t.nodeEach = false
			}
			domain := none
			if ok {
				domain = numbers[value]
			}
			t.domain = append(t.domain, domain)
		}
		t.domains, m.topologies[key] = len(numbers), t
	}
	return m.topologies[key]
}

// group returns the number of the group with this key, and collects its members the first time.
func (m *model) group(key string, members func() []*corev1.Pod) int {
	number, known := m.groupIndex[key]
	if known {
		return number
	}
	number, g := len(m.groups), &group{counts: make([]int32, len(m.nodes))}
	m.groups, m.groupIndex[key] = append(m.groups, g), number
	if _, collected := m.members[key]; !collected {
		m.members[key] = members()
	}
	for _, member := range m.members[key] {
		for _, at := range m.residences(member) {
			g.counts[at]++
		}
		if p := m.byPod[member]; p != nil {
			p.groups = append(p.groups, number)
		}
	}
	return number
}

func filter(pods []*corev1.Pod, matches func(*corev1.Pod) bool) (kept []*corev1.Pod) {
	for _, p := range pods {
		if matches(p) {
			kept = append(kept, p)
		}
	}
	return kept
}

func (m *model) addRules() {
	for _, p := range m.pods {
		if !p.Recreated {
			continue
		}
		for _, port := range hostPorts(p.Pod) {
			users := m.group(fmt.Sprint("port ", port), func() []*corev1.Pod {
				return filter(m.withPorts, func(other *corev1.Pod) bool { return slices.ContainsFunc(hostPorts(other), port.conflicts) })
			})
			p.rules = append(p.rules, avoid{users, m.topology(perNode), fmt.Sprintf("with host port %d taken", port.number)})
		}
		m.addSpread(p)
		m.addAffinity(p)
		for _, t := range antiAffinityOf(p.Pod) {
			p.rules = append(p.rules, avoid{m.group("matching "+t.key, func() []*corev1.Pod { return m.matching(t) }), m.topology(t.topologyKey), antiAffinity})
		}
		// Another pod's anti-affinity binds newcomers too.
		for _, r := range m.repellersOf(p.Pod) {
			p.rules = append(p.rules, avoid{m.group("having "+r.key, func() []*corev1.Pod { return r.pods }), m.topology(r.topologyKey), antiAffinity})
		}
	}
}

const antiAffinity = "ruled out by anti-affinity"

// repeller is the pods that have one anti-affinity term.
type repeller struct {
	term
	pods []*corev1.Pod
}

func (m *model) addSpread(p *pod) {
	var hard []corev1.TopologySpreadConstraint
	var keys []*topology
	for _, c := range p.Pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == corev1.DoNotSchedule {
			hard, keys = append(hard, c), append(keys, m.topology(c.TopologyKey))
		}
	}
	for i, c := range hard {
		t := term{pods: selectorOf(p.Pod, c.LabelSelector, c.MatchLabelKeys, nil), namespaces: []string{p.Pod.Namespace}}
		peers := m.group(fmt.Sprint("spread ", p.Pod.Namespace, " ", describe(t.pods)), func() []*corev1.Pod {
			if t.pods.Empty() {
				return nil // unlike affinity, a spread with an empty selector counts no pod
			}
			return m.matching(t)
		})
		s := spread{group: peers, over: keys[i], keys: keys, maxSkew: c.MaxSkew, minDomains: int(ptr.Deref(c.MinDomains, 1)),
			self: t.matches(m.Workload, p.Pod), why: "ruled out by its topology spread over " + c.TopologyKey}
		if ptr.Deref(c.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
			s.excluding |= notSelected
		}
		if ptr.Deref(c.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor {
			s.excluding |= tainted
		} else {
			s.why += ", which counts cordoned nodes unless its nodeTaintsPolicy is Honor"
		}
		p.rules = append(p.rules, s)
	}
}

// addAffinity follows the scheduler, which counts only the pods that match all of the terms.
func (m *model) addAffinity(p *pod) {
	a := p.Pod.Spec.Affinity
	if a == nil || a.PodAffinity == nil || len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) == 0 {
		return
	}
	terms := termsOf(p.Pod, a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	matchesAll := func(other *corev1.Pod) bool {
		return !slices.ContainsFunc(terms, func(t term) bool { return !t.matches(m.Workload, other) })
	}
	r, key := near{self: matchesAll(p.Pod)}, "all of"
	for _, t := range terms {
		r.keys, key = append(r.keys, m.topology(t.topologyKey)), key+" "+t.key
	}
	r.group = m.group(key, func() []*corev1.Pod { return filter(m.matching(terms[0]), matchesAll) })
	p.rules = append(p.rules, r)
}

// term is one affinity term, with its selectors parsed. Terms with the same key mean the same.
type term struct {
	key, topologyKey string
	pods             labels.Selector
	namespaces       []string
	// namespaceSelector is nil if there is none.
	namespaceSelector labels.Selector
}

func antiAffinityOf(p *corev1.Pod) []term {
	if p.Spec.Affinity == nil || p.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return termsOf(p, p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
}

func termsOf(p *corev1.Pod, given []corev1.PodAffinityTerm) (terms []term) {
	for _, raw := range given {
		t := term{topologyKey: raw.TopologyKey, pods: selectorOf(p, raw.LabelSelector, raw.MatchLabelKeys, raw.MismatchLabelKeys), namespaces: raw.Namespaces}
		if raw.NamespaceSelector != nil {
			t.namespaceSelector = selectorOf(p, raw.NamespaceSelector, nil, nil)
		} else if len(raw.Namespaces) == 0 {
			t.namespaces = []string{p.Namespace}
		}
		t.key = fmt.Sprint(t.topologyKey, describe(t.pods), t.namespaces, describe(t.namespaceSelector))
		terms = append(terms, t)
	}
	return terms
}

// describe tells a selector of everything from one of nothing, which print alike.
func describe(s labels.Selector) string {
	if s == nil {
		return "()"
	}
	return fmt.Sprintf("(%t %s)", s.Empty(), s)
}

// selectorOf adds the pod's own values of some labels. Newer API servers have done so already, and twice does no harm.
func selectorOf(p *corev1.Pod, given *metav1.LabelSelector, match, mismatch []string) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(given)
	if err != nil {
		return labels.Nothing()
	}
	add := func(keys []string, op selection.Operator) {
		for _, key := range keys {
			value, has := p.Labels[key]
			if r, err := labels.NewRequirement(key, op, []string{value}); has && err == nil {
				selector = selector.Add(*r)
			}
		}
	}
	add(match, selection.In)
	add(mismatch, selection.NotIn)
	return selector
}

// neededLabel returns a label that every pod has which the term matches, or else the zero value.
func (t term) neededLabel() label {
	requirements, _ := t.pods.Requirements()
	for _, r := range requirements {
		if value, exact := t.pods.RequiresExactMatch(r.Key()); exact {
			return label{r.Key(), value}
		}
	}
	return label{}
}

func (t term) covers(snapshot *workload.Snapshot, namespace string) bool {
	return slices.Contains(t.namespaces, namespace) || (t.namespaceSelector != nil && t.namespaceSelector.Matches(snapshot.NamespaceLabels(namespace)))
}

func (t term) matches(snapshot *workload.Snapshot, p *corev1.Pod) bool {
	return t.covers(snapshot, p.Namespace) && t.pods.Matches(labels.Set(p.Labels))
}

func (m *model) matching(t term) (pods []*corev1.Pod) {
	if needed := t.neededLabel(); needed != (label{}) {
		return filter(m.podsWith(needed), func(p *corev1.Pod) bool { return t.matches(m.Workload, p) })
	}
	namespaces := slices.Clone(t.namespaces)
	if t.namespaceSelector != nil {
		namespaces = slices.AppendSeq(namespaces, maps.Keys(m.Workload.Namespaces))
	}
	slices.Sort(namespaces)
	for _, namespace := range slices.Compact(namespaces) {
		if t.covers(m.Workload, namespace) {
			pods = append(pods, filter(m.Workload.PodsIn(namespace), func(p *corev1.Pod) bool { return t.pods.Matches(labels.Set(p.Labels)) })...)
		}
	}
	return pods
}

type hostPort struct {
	number   int32
	protocol corev1.Protocol
	address  string
}

const everyAddress = "0.0.0.0"

func (a hostPort) conflicts(b hostPort) bool {
	return a.number == b.number && a.protocol == b.protocol && (a.address == b.address || a.address == everyAddress || b.address == everyAddress)
}

func hostPorts(p *corev1.Pod) (ports []hostPort) {
	add := func(c *corev1.Container) {
		for _, port := range c.Ports {
			if port.HostPort > 0 {
				ports = append(ports, hostPort{port.HostPort, cmp.Or(port.Protocol, corev1.ProtocolTCP), cmp.Or(port.HostIP, everyAddress)})
			}
		}
	}
	for i := range p.Spec.Containers {
		add(&p.Spec.Containers[i])
	}
	for i := range p.Spec.InitContainers {
		// Only a sidecar keeps its ports.
		if c := &p.Spec.InitContainers[i]; ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			add(c)
		}
	}
	return ports
}
