package rig

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Workload adds a workload of the fleet file on the open nodes, and waits until it is ready. Each of fields is one of its fields.
func (a *Apps) Workload(name string, fields ...string) {
	a.T.Helper()
	a.Apply(a.T, fmt.Sprintf("workloads: [{name: %s, namespace: %s, nodeSelector: {%[2]s: open}, cpu: 0, memory: 0, %s}]", name, a.NS, strings.Join(fields, ", ")))
}

// Close keeps new pods off these machines again.
func (a *Apps) Close(machines ...Machine) {
	a.T.Helper()
	for _, m := range machines {
		a.PatchNode(m, fmt.Sprintf(`{"metadata":{"labels":{%q:null}}}`, a.NS))
	}
}

// Status reads the statuses of the namespace's resources of a kind, or what a JSONPath such as ".phase" picks from each.
func (a *Apps) Status(resource, path string) string {
	a.T.Helper()
	return a.Kubectl("", "--context", a.Server, "-n", a.NS, "get", resource, "-o", "jsonpath={.items[*].status"+path+"}").Want(a.T, 0).Stdout
}

// Footprint describes what an operator changes when it moves a pod: the namespace's pods, their marks, and its budgets.
func (a *Apps) Footprint() string {
	a.T.Helper()
	var text strings.Builder
	for _, p := range Must(a.API.CoreV1().Pods(a.NS).List(context.Background(), metav1.ListOptions{}))(a.T).Items {
		fmt.Fprintln(&text, p.Name, p.UID, p.Spec.NodeName, Ready(&p), p.Labels, p.Annotations)
	}
	for _, b := range Must(a.API.PolicyV1().PodDisruptionBudgets(a.NS).List(context.Background(), metav1.ListOptions{}))(a.T).Items {
		fmt.Fprintln(&text, b.Name, b.UID, b.Generation, b.Status.DisruptedPods)
	}
	return text.String()
}

// PodsOn names the pods that a drain of a machine has still to move, in any namespace.
func (p *Pool) PodsOn(m Machine) (names []string) {
	p.T.Helper()
	pods := Must(p.API.CoreV1().Pods("").List(context.Background(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + m.Node}))(p.T).Items
	for _, pod := range pods {
		daemon := slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "DaemonSet" })
		if !daemon && pod.Status.Phase != corev1.PodSucceeded {
			names = append(names, pod.Name)
		}
	}
	return names
}

// KubectlDrain starts the real kubectl drain on a machine's node.
func (p *Pool) KubectlDrain(m Machine) *Running {
	r := p.Launch(p.Kubeconfig(), "", "kubectl", "--context", p.Server, "drain", m.Node, "--ignore-daemonsets", "--delete-emptydir-data")
	p.T.Cleanup(r.cancel)
	return r
}

// Uncordon makes a machine's node schedulable, and waits until its taint has gone too.
func (p *Pool) Uncordon(m Machine) {
	p.T.Helper()
	p.PatchNode(m, `{"spec":{"unschedulable":null}}`)
	Eventually(p.T, m.Node+" to lose its taint", func() error {
		taints := p.Node(m).Spec.Taints
		return Unless(!slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnschedulable }), "it has %v", taints)
	})
}
