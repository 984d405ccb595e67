package workload

import (
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// The annotations that keep the cluster-autoscaler from a node. KeptBy is set if the first is nodeshed's.
const (
	ScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	KeptBy            = "nodeshed.io/kept-by"
)

// startupTaint reports whether a taint is one that a node loses once it is set up.
func startupTaint(t corev1.Taint) bool {
	domain, name, _ := strings.Cut(t.Key, "/")
	passing := domain == "node.kubernetes.io" || domain == "startup-taint.cluster-autoscaler.kubernetes.io" || name == "uninitialized" || strings.HasSuffix(name, "not-ready")
	return passing && t.Effect != corev1.TaintEffectPreferNoSchedule
}

// NotSetUp says what a new node lacks before it can take an old one's pods. It is empty if that is nothing.
func (s *Snapshot) NotSetUp(node *corev1.Node) string {
	switch i := slices.IndexFunc(node.Spec.Taints, startupTaint); {
	case Readiness(node) != corev1.ConditionTrue:
		return "its node is not ready"
	case node.Spec.Unschedulable:
		return "its node is cordoned"
	case i >= 0:
		return "its node has the taint " + node.Spec.Taints[i].Key
	}
	for _, pod := range s.PodsOn(node.Name) {
		// The list of DaemonSets is optional, so their pods count by themselves too.
		if ControlledBy(pod, "DaemonSet") && Live(pod) && !podReady(pod) && !s.brokenElsewhere(pod.Namespace, metav1.GetControllerOfNoCopy(pod).Name, node) {
			return "the pod of DaemonSet " + pod.Namespace + "/" + metav1.GetControllerOfNoCopy(pod).Name + " is not ready"
		}
	}
	var missing []string
	for key, set := range s.DaemonSets {
		runs := slices.ContainsFunc(s.Pods[node.Name], func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, set) && Live(pod) })
		if !runs && belongsOn(set, node) && !s.brokenElsewhere(set.Namespace, set.Name, node) {
			missing = append(missing, key.String())
		}
	}
	if len(missing) > 0 {
		return "DaemonSet " + slices.Min(missing) + " has no pod on its node yet"
	}
	return ""
}

// brokenElsewhere reports whether a DaemonSet is meant to run on other nodes, and is ready on none. No new node would end a wait for that one.
func (s *Snapshot) brokenElsewhere(namespace, name string, node *corev1.Node) bool {
	meant := false
	for _, pod := range s.PodsIn(namespace) {
		if ControlledBy(pod, "DaemonSet") && metav1.GetControllerOfNoCopy(pod).Name == name && pod.Spec.NodeName != node.Name && pod.Spec.NodeName != "" {
			other := s.Nodes[pod.Spec.NodeName]
			if podReady(pod) {
				return false
			}
			// A pod on a dead node, or on one as new as this, says nothing about the DaemonSet.
			meant = meant || (other != nil && Readiness(other) == corev1.ConditionTrue && node.CreationTimestamp.Sub(other.CreationTimestamp.Time) > settledAfter)
		}
	}
	return meant
}

// settledAfter is how much older than a new node another must be for its pods to have had their chance.
const settledAfter = 10 * time.Minute

func belongsOn(set *appsv1.DaemonSet, node *corev1.Node) bool {
	pod := &corev1.Pod{Spec: set.Spec.Template.Spec}
	if selected, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !selected || set.DeletionTimestamp != nil {
		return false
	}
	hard := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	_, repelled := schedulinghelpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, hard, true)
	return !repelled
}

func podReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}
