package workload

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// labelIn is a label in a namespace. With an empty key it stands for any pod there.
type labelIn struct{ namespace, key, value string }

// indexBudgets files each budget under one label that its pods must have, so that a pod is tried against few of a large namespace's.
func (s *Snapshot) indexBudgets() map[labelIn][]*policyv1.PodDisruptionBudget {
	index := map[labelIn][]*policyv1.PodDisruptionBudget{}
	for namespace, budgets := range s.Budgets {
		for _, b := range budgets {
			needed := labelIn{namespace: namespace}
			if selector := b.Spec.Selector; selector != nil && len(selector.MatchLabels) > 0 {
				needed.key = slices.Min(slices.Collect(maps.Keys(selector.MatchLabels)))
				needed.value = selector.MatchLabels[needed.key]
			}
			index[needed] = append(index[needed], b)
		}
	}
	return index
}

// BudgetsOf returns the budgets that cover a pod, in order of name.
func (s *Snapshot) BudgetsOf(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	index := s.budgetsByLabel()
	covers := func(b *policyv1.PodDisruptionBudget) bool { return selects(b.Spec.Selector, pod) }
	covering := keep(index[labelIn{namespace: pod.Namespace}], covers)
	for key, value := range pod.Labels {
		covering = append(covering, keep(index[labelIn{pod.Namespace, key, value}], covers)...)
	}
	slices.SortFunc(covering, func(a, b *policyv1.PodDisruptionBudget) int { return cmp.Compare(a.Name, b.Name) })
	return covering
}

// selects is false for a missing selector, and true for an empty one.
func selects(selector *metav1.LabelSelector, pod *corev1.Pod) bool {
	if selector == nil {
		return false
	}
	// Compiling a selector for each pod would cost more than the rest of a plan.
	for key, value := range selector.MatchLabels {
		if has, ok := pod.Labels[key]; !ok || has != value {
			return false
		}
	}
	if len(selector.MatchExpressions) == 0 {
		return true
	}
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && compiled.Matches(labels.Set(pod.Labels))
}
