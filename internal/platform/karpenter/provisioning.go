package karpenter

import (
	"encoding/json"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/nodeshed/nodeshed/internal/platform/plain"
)

// mayAddNodeFor reports whether a dynamic pool might make a node for a pod. Only the cloud provider
// knows its instance types and their labels, so this rules out no more than the NodePool itself does.
func mayAddNodeFor(np *NodePool, pod *corev1.Pod, volumes []*corev1.PersistentVolume) bool {
	if np.DeletionTimestamp != nil || meta.IsStatusConditionFalse(np.Status.Conditions, "Ready") || pastLimits(np) {
		return false
	}
	repels := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	if _, found := schedulinghelpers.FindMatchingUntoleratedTaint(klog.Background(), np.Spec.Template.Spec.Taints, pod.Spec.Tolerations, repels, true); found {
		return false
	}
	for key, value := range pod.Spec.NodeSelector {
		if !mayMeet(np, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}) {
			return false
		}
	}
	var selectors []*corev1.NodeSelector
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		selectors = append(selectors, a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	for _, v := range volumes {
		if v.Spec.NodeAffinity != nil {
			selectors = append(selectors, v.Spec.NodeAffinity.Required)
		}
	}
	return !slices.ContainsFunc(selectors, func(s *corev1.NodeSelector) bool {
		return s != nil && !slices.ContainsFunc(s.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
			return len(term.MatchFields) == 0 && !slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return !mayMeet(np, r) })
		})
	})
}

// pastLimits reports whether the pool has used up one of its limits. Its nodes that are draining still count.
func pastLimits(np *NodePool) bool {
	for name, written := range np.Spec.Limits {
		var limit resource.Quantity
		used := np.Status.Resources[corev1.ResourceName(name)]
		// A limit of 0 on some other resource only keeps such nodes out.
		needed := slices.Contains([]string{"cpu", "memory", nodesLimit}, name)
		if needed && json.Unmarshal(written, &limit) == nil && used.Cmp(limit) >= 0 {
			return true
		}
	}
	return false
}

// mayMeet reports whether a new node of the pool could have a label as a pod requires it.
func mayMeet(np *NodePool, r corev1.NodeSelectorRequirement) bool {
	values, known := valuesOf(np, r.Key)
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		if !known {
			return providerSets(r.Key)
		}
		return values == nil || slices.ContainsFunc(values, func(v string) bool { return slices.Contains(r.Values, v) })
	case corev1.NodeSelectorOpNotIn:
		return values == nil || slices.ContainsFunc(values, func(v string) bool { return !slices.Contains(r.Values, v) })
	case corev1.NodeSelectorOpDoesNotExist:
		return !known
	}
	return known || providerSets(r.Key)
}

// valuesOf returns those that a label can have on the pool's nodes, or nil for any, and whether the pool gives its nodes that label.
func valuesOf(np *NodePool, key string) (values []string, known bool) {
	template := &np.Spec.Template
	if key == plain.KarpenterPoolLabel {
		return []string{np.Name}, true
	}
	if metav1.HasLabel(template.Metadata, key) {
		return []string{template.Metadata.Labels[key]}, true
	}
	for _, r := range template.Spec.Requirements {
		if r.Key == key && r.Operator == corev1.NodeSelectorOpIn {
			return r.Values, true
		}
		known = known || (r.Key == key && r.Operator != corev1.NodeSelectorOpDoesNotExist)
	}
	return nil, known
}

// providerSets reports whether a label may come from the cloud provider. Karpenter makes no node for any other that its pool lacks.
func providerSets(key string) bool {
	return key != corev1.LabelHostname && providerLabel.MatchString(key)
}

var providerLabel = regexp.MustCompile(`^((beta\.|node\.|topology\.|failure-domain\.beta\.)?kubernetes\.io|karpenter\.[^/]+|topology\.[^/]+|eks\.amazonaws\.com|kubernetes\.azure\.com)/`)
