package workload

import (
	"cmp"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const evictions = "pods/eviction"

// Webhook is an admission webhook that is asked about evictions.
type Webhook struct {
	Name string
	// Dedicated is set if it is asked about nothing else, unlike a policy engine's.
	Dedicated bool
	// Narrow is set if it picks its namespaces, and does not merely leave some out.
	Narrow bool

	namespaces labels.Selector
}

func (s *Snapshot) addWebhook(name string, rules []admissionv1.RuleWithOperations, namespaces, objects *metav1.LabelSelector) {
	if !slices.ContainsFunc(rules, coversEvictions) {
		return
	}
	// The object is the Eviction, which has none of its pod's labels.
	if selector, err := metav1.LabelSelectorAsSelector(cmp.Or(objects, &metav1.LabelSelector{})); err != nil || !selector.Matches(labels.Set{}) {
		return
	}
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(namespaces, &metav1.LabelSelector{}))
	if err != nil {
		return
	}
	s.EvictionWebhooks = append(s.EvictionWebhooks, Webhook{Name: name, namespaces: selector, Narrow: !selector.Matches(labels.Set{}),
		Dedicated: !slices.ContainsFunc(rules, func(r admissionv1.RuleWithOperations) bool { return !slices.Equal(r.Resources, []string{evictions}) })})
}

func coversEvictions(r admissionv1.RuleWithOperations) bool {
	return hasAny(r.Operations, admissionv1.Create, admissionv1.OperationAll) && hasAny(r.APIGroups, "", "*") &&
		hasAny(r.Resources, evictions, "pods/*", "*/eviction", "*/*")
}

func hasAny[T comparable](have []T, wanted ...T) bool {
	return slices.ContainsFunc(have, func(item T) bool { return slices.Contains(wanted, item) })
}

// WebhooksOf returns the webhooks that are asked about a pod's eviction, in order of name.
func (s *Snapshot) WebhooksOf(pod *corev1.Pod) []Webhook {
	hooks := keep(s.EvictionWebhooks, func(w Webhook) bool { return w.namespaces.Matches(s.NamespaceLabels(pod.Namespace)) })
	slices.SortFunc(hooks, func(a, b Webhook) int { return cmp.Compare(a.Name, b.Name) })
	return hooks
}
