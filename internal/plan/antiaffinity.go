package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// neighbours are the pods on the nodes that stay, for required anti-affinity.
type neighbours struct {
	world *workload.Snapshot
	all   []resident
	// fussy are those with anti-affinity of their own, which binds newcomers too.
	fussy []resident
}

type resident struct {
	pod   *corev1.Pod
	node  *corev1.Node
	terms []term
}

// term is one anti-affinity term, with its selectors parsed.
type term struct {
	topologyKey       string
	pods              labels.Selector
	namespaces        []string
	namespaceSelector labels.Selector
}

// domains are values of node labels, by key.
type domains map[string]sets.Set[string]

func newNeighbours(world *workload.Snapshot, leaving sets.Set[string]) *neighbours {
	n := &neighbours{world: world}
	for name, node := range world.Nodes {
		for _, pod := range world.Pods[name] {
			if !leaving.Has(name) && pod.DeletionTimestamp == nil && !verdict.Finished(pod) {
				n.add(pod, node)
			}
		}
	}
	return n
}

func (n *neighbours) add(pod *corev1.Pod, node *corev1.Node) {
	r := resident{pod, node, termsOf(pod)}
	n.all = append(n.all, r)
	if len(r.terms) > 0 {
		n.fussy = append(n.fussy, r)
	}
}

// forbidden returns where a pod may not go.
func (n *neighbours) forbidden(pod *corev1.Pod) domains {
	d := domains{}
	for _, t := range termsOf(pod) {
		for _, r := range n.all {
			if n.matches(t, r.pod) {
				d.add(t.topologyKey, r.node)
			}
		}
	}
	for _, r := range n.fussy {
		for _, t := range r.terms {
			if n.matches(t, pod) {
				d.add(t.topologyKey, r.node)
			}
		}
	}
	return d
}

func (n *neighbours) matches(t term, pod *corev1.Pod) bool {
	ns := n.world.Namespaces[pod.Namespace]
	inScope := slices.Contains(t.namespaces, pod.Namespace) || ns != nil && t.namespaceSelector.Matches(labels.Set(ns.Labels))
	return inScope && t.pods.Matches(labels.Set(pod.Labels))
}

func termsOf(pod *corev1.Pod) []term {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	var terms []term
	for _, raw := range pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		pods, podsErr := metav1.LabelSelectorAsSelector(raw.LabelSelector)
		namespaces, namespacesErr := metav1.LabelSelectorAsSelector(raw.NamespaceSelector)
		t := term{raw.TopologyKey, pods, raw.Namespaces, namespaces}
		if len(raw.Namespaces) == 0 && raw.NamespaceSelector == nil {
			t.namespaces = []string{pod.Namespace}
		}
		if podsErr == nil && namespacesErr == nil {
			terms = append(terms, t)
		}
	}
	return terms
}

func (d domains) add(key string, node *corev1.Node) {
	if value, ok := node.Labels[key]; ok {
		if d[key] == nil {
			d[key] = sets.New[string]()
		}
		d[key].Insert(value)
	}
}

func (d domains) contains(node *corev1.Node) bool {
	for key, values := range d {
		if value, ok := node.Labels[key]; ok && values.Has(value) {
			return true
		}
	}
	return false
}
