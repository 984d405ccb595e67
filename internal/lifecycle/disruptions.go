package lifecycle

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/gate"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

// unaccountedDisruptions returns the pods that are going down with some other machine. No eviction has charged their
// PodDisruptionBudgets, which count them as healthy to the end and for a while after, so a drain must count them itself.
func (d *decider) unaccountedDisruptions() (pods []verdict.Pod) {
	nodes := sets.New[string]()
	for name := range d.Workload.Pods {
		if name != "" && d.Workload.Nodes[name] == nil {
			nodes.Insert(name)
		}
	}
	for _, r := range d.view().Running() {
		for _, m := range r.Status.Machines {
			// Our own machines are counted as targets for as long as they can be given back.
			committedByPeer := r.UID != d.Removal.UID && gate.InCommit(&r.Status, m.UID)
			if m.Node != "" && (m.State == v1.StateDeleting || committedByPeer) {
				nodes.Insert(m.Node)
			}
		}
	}
	for _, node := range sets.List(nodes) {
		for _, pod := range d.Workload.Pods[node] {
			if judged := (verdict.Pod{Pod: pod, Budgets: d.Workload.BudgetsOf(pod)}); judged.Guarded() && verdict.Ready(pod) {
				pods = append(pods, judged)
			}
		}
	}
	return pods
}

// disruptedSinceInspection reports whether a pod has been added to those since this reconcile's drain counted
// them. Asked under the cluster's lock, it keeps two removals from spending the same allowed disruption.
func (d *decider) disruptedSinceInspection() bool {
	inspection := d.Results.InspectDrain
	return inspection != nil && slices.ContainsFunc(d.unaccountedDisruptions(), func(pod verdict.Pod) bool {
		return !slices.ContainsFunc(inspection.Counted, func(counted verdict.Pod) bool { return counted.UID == pod.UID })
	})
}
