package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nodeshed/nodeshed/internal/workload"
)

// model is a scenario in the form that a run needs. Nodes are known by their index.
type model struct {
	Scenario
	nodes []node
	// perNodeCache is the Index's, unless the scenario adds nodes.
	*perNodeCache
	// pods are the moves, in their order, and then the pods that surges add.
	pods  []*pod
	byPod map[*corev1.Pod]*pod

	resources []corev1.ResourceName
	// free has each node's room, as one amount for each of resources.
	free []int64

	groups     []*group
	groupIndex map[string]int

	// failedSurges are filled in by the runs.
	failedSurges map[*Budget]bool
}

type node struct {
	*corev1.Node
	ready, target, newFirst bool
	// size is its CPU and memory.
	size [2]float64
	// successors are the nodes of which one replaces it, the likeliest first. joinsLater is set for such a node.
	successors []int
	joinsLater bool
}

const none = -1

// pod is a Move, compiled.
type pod struct {
	Move
	from  int
	needs []int64
	// access has the filters that no other pod changes, by node.
	access []access
	tied   bool
	// choices counts the nodes that access leaves.
	choices int
	// groups count it, and rules limit where it goes.
	groups []int
	rules  []rule
	// after are the moves of lower ordinal, which its StatefulSet waits for before it creates this pod.
	after []int
	// surge is set for a pod that a surge adds.
	surge bool
	// reasons are why it finds no node, by Fate. They are filled in by the runs.
	reasons [NoRoom + 1]string
}

// access is a set of reasons that keep a pod off a node.
type access uint8

const (
	notSelected access = 1 << iota
	tainted
	outOfReach
)

func newModel(s Scenario) *model {
	m := &model{Scenario: s, byPod: map[*corev1.Pod]*pod{}, groupIndex: map[string]int{}, failedSurges: map[*Budget]bool{}}
	m.addNodes()
	for _, move := range s.Moves {
		p := &pod{Move: move, from: none}
		if at, ok := m.index[move.Pod.Spec.NodeName]; ok && !move.Waiting {
			p.from = at
		}
		p.access = m.accessOf(move.Pod)
		p.tied, p.choices = m.survey(p.access)
		m.pods, m.byPod[move.Pod] = append(m.pods, p), p
	}
	m.addResources()
	m.addRules()
	m.addOrder()
	m.addSurges()
	return m
}

func (m *model) addNodes() {
	m.fill()
	m.nodes, m.perNodeCache = slices.Clone(m.existing), m.cache
	for _, t := range slices.Concat(m.Batches...) {
		at := m.index[t.Node]
		m.nodes[at].target, m.nodes[at].newFirst = true, t.NewFirst
		if !t.Replaced {
			continue
		}
		m.perNodeCache = newPerNodeCache()
		for _, like := range append([]string{t.Node}, t.Alternatives...) {
			m.nodes[at].successors = append(m.nodes[at].successors, len(m.nodes))
			next := newNode(successorOf(m.Workload.Nodes[like], fmt.Sprint("/new-", len(m.nodes))))
			next.joinsLater = true
			m.nodes = append(m.nodes, next)
		}
	}
}

func newNode(n *corev1.Node) node {
	size := n.Status.Allocatable
	return node{Node: n, ready: workload.Readiness(n) == corev1.ConditionTrue,
		size: [2]float64{float64(max(size.Cpu().MilliValue(), 1)), float64(max(size.Memory().MilliValue(), 1))}}
}

// successorOf returns a healthy node like this one, under another name.
func successorOf(old *corev1.Node, suffix string) *corev1.Node {
	next := old.DeepCopy()
	for key, value := range next.Labels {
		if value == old.Name || value == old.Labels[corev1.LabelHostname] {
			next.Labels[key] += suffix
		}
	}
	next.Name += suffix
	next.Spec.Unschedulable = false
	next.Spec.Taints = slices.DeleteFunc(next.Spec.Taints, func(t corev1.Taint) bool {
		return strings.HasPrefix(t.Key, "node.kubernetes.io/") || strings.HasPrefix(t.Key, "nodeshed.io/")
	})
	next.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return next
}

// residences returns the nodes on which a pod counts at the start: its own, and for a DaemonSet's that node's successors.
func (m *model) residences(p *corev1.Pod) []int {
	at, ok := m.index[p.Spec.NodeName]
	switch {
	case !ok || !workload.Live(p):
		return nil
	case workload.ControlledBy(p, "DaemonSet"):
		return append([]int{at}, m.nodes[at].successors...)
	}
	return []int{at}
}

// accessOf shares its answer among the pods that have the same selectors, tolerations and volumes.
func (m *model) accessOf(p *corev1.Pod) []access {
	volumes := m.lastingVolumes(p)
	var shape string
	if a := cmp.Or(p.Spec.Affinity, &corev1.Affinity{}).NodeAffinity; a != nil || len(p.Spec.NodeSelector) > 0 {
		shape = fmt.Sprint(p.Spec.NodeSelector, a)
	}
	for _, t := range p.Spec.Tolerations {
		shape += "\n" + t.Key + " " + string(t.Operator) + " " + t.Value + " " + string(t.Effect)
	}
	var reachable []*nodeaffinity.LazyErrorNodeSelector
	for _, v := range volumes {
		shape += fmt.Sprint(v.Spec.NodeAffinity, v.Labels[corev1.LabelTopologyZone])
		if a := v.Spec.NodeAffinity; a != nil && a.Required != nil {
			reachable = append(reachable, nodeaffinity.NewLazyErrorNodeSelector(a.Required))
		}
	}
	if known := m.shapes[shape]; known != nil {
		return known
	}
	byNode, affinity := make([]access, len(m.nodes)), nodeaffinity.GetRequiredNodeAffinity(p)
	for i, n := range m.nodes {
		if matches, _ := affinity.Match(n.Node); !matches {
			byNode[i] |= notSelected
		}
		if repels(n.Node, p) {
			byNode[i] |= tainted
		}
		if !reaches(n.Node, volumes, reachable) {
			byNode[i] |= outOfReach
		}
	}
	m.shapes[shape] = byNode
	return byNode
}

// lastingVolumes leaves out those that the pod's successor gets anew.
func (m *model) lastingVolumes(p *corev1.Pod) (volumes []*corev1.PersistentVolume) {
	for _, v := range p.Spec.Volumes {
		if claim := m.Workload.ClaimOf(p, v); claim != nil && v.Ephemeral == nil && m.Workload.Volumes[claim.Spec.VolumeName] != nil {
			volumes = append(volumes, m.Workload.Volumes[claim.Spec.VolumeName])
		}
	}
	return volumes
}

func repels(n *corev1.Node, p *corev1.Pod) bool {
	taints := n.Spec.Taints
	if n.Spec.Unschedulable {
		taints = append(slices.Clone(taints), corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	hard := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	_, found := schedulinghelpers.FindMatchingUntoleratedTaint(logr.Discard(), taints, p.Spec.Tolerations, hard, true)
	return found
}

func reaches(n *corev1.Node, volumes []*corev1.PersistentVolume, affinities []*nodeaffinity.LazyErrorNodeSelector) bool {
	for _, selector := range affinities {
		if matches, _ := selector.Match(n); !matches {
			return false
		}
	}
	return !slices.ContainsFunc(volumes, func(v *corev1.PersistentVolume) bool {
		// Older volumes carry their zones in a label, joined by two underscores.
		zones, zoned := v.Labels[corev1.LabelTopologyZone]
		return zoned && !slices.Contains(strings.Split(zones, "__"), n.Labels[corev1.LabelTopologyZone])
	})
}

func (m *model) survey(byNode []access) (onlyTargets bool, choices int) {
	onlyTargets = true
	for i, a := range byNode {
		if a&(notSelected|outOfReach) == 0 && !m.nodes[i].target {
			onlyTargets = false
		}
		if a == 0 {
			choices++
		}
	}
	return onlyTargets, choices
}

func (m *model) addOrder() {
	place := map[*corev1.Pod]int{}
	for i, p := range m.pods {
		place[p.Pod] = i
	}
	for _, p := range m.pods {
		for _, earlier := range m.Workload.Predecessors(p.Pod) {
			if i, moves := place[earlier]; moves {
				p.after = append(p.after, i)
			}
		}
	}
}

func (m *model) addSurges() {
	seen := map[*Budget]bool{}
	for _, p := range m.pods {
		if p.Budget == nil || seen[p.Budget] {
			continue
		}
		seen[p.Budget] = true
		for range p.Budget.Surge {
			extra := *p
			extra.from, extra.surge = none, true
			m.pods = append(m.pods, &extra)
		}
	}
}
