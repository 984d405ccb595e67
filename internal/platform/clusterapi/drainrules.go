package clusterapi

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// drainRule is a rule with the machines of one cluster that it applies to.
type drainRule struct {
	fleet.DrainRule
	machines []labels.Selector
}

// labelRules come before any MachineDrainRule, as they do in Cluster API.
var labelRules = []fleet.DrainRule{
	{Name: "its label " + podDrainLabel, Skip: true, Matches: func(pod, _ labels.Set) bool {
		return strings.EqualFold(pod[podDrainLabel], "skip")
	}},
	{Name: "its label " + podDrainLabel, Await: true, Matches: func(pod, _ labels.Set) bool {
		return strings.EqualFold(strings.Replace(pod[podDrainLabel], "-", "", 1), "waitcompleted")
	}},
}

// drainRules returns a cluster's MachineDrainRules in order of name, which is their precedence.
func drainRules(all []MachineDrainRule, cluster *Cluster) []drainRule {
	var rules []drainRule
	for i := range all {
		if all[i].Namespace != cluster.Namespace {
			continue
		}
		spec := &all[i].Spec
		rule := drainRule{DrainRule: fleet.DrainRule{
			Name: "MachineDrainRule " + all[i].Name, Order: spec.Drain.Order,
			Skip: spec.Drain.Behavior == "Skip", Await: spec.Drain.Behavior == "WaitCompleted",
			Matches: func(pod, namespace labels.Set) bool {
				return slices.ContainsFunc(orAll(spec.Pods), func(s RuleSelector) bool {
					return selector(&s.Selector).Matches(pod) && selector(&s.NamespaceSelector).Matches(namespace)
				})
			},
		}}
		for _, s := range orAll(spec.Machines) {
			if selector(&s.ClusterSelector).Matches(labels.Set(cluster.Labels)) {
				rule.machines = append(rule.machines, selector(&s.Selector))
			}
		}
		rules = append(rules, rule)
	}
	slices.SortFunc(rules, func(a, b drainRule) int { return cmp.Compare(a.Name, b.Name) })
	return rules
}

func rulesFor(rules []drainRule, m *Machine) []fleet.DrainRule {
	applying := slices.Clip(labelRules)
	for _, rule := range rules {
		if slices.ContainsFunc(rule.machines, func(s labels.Selector) bool { return s.Matches(labels.Set(m.Labels)) }) {
			applying = append(applying, rule.DrainRule)
		}
	}
	return applying
}

func orAll(selectors []RuleSelector) []RuleSelector {
	if len(selectors) == 0 {
		return []RuleSelector{{}}
	}
	return selectors
}

func selector(s *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}
