package removal

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

// doomedPods returns the pods that are going down with some other machine. No
// eviction has charged their budgets, which count them as healthy to the end
// and for a while after, so a drain must count them itself.
func (p *pass) doomedPods(peers []v1.NodeRemoval) []verdict.Pod {
	nodes := sets.New[string]()
	for name := range p.world.Pods {
		if name != "" && p.world.Nodes[name] == nil {
			nodes.Insert(name)
		}
	}
	for _, r := range p.running(peers) {
		for _, m := range r.Status.Machines {
			// Our own machines are counted as targets for as long as they can be given back.
			if m.Node != "" && (m.State == v1.StateDeleting || r.UID != p.UID && inCommit(&r.Status, m.UID)) {
				nodes.Insert(m.Node)
			}
		}
	}
	var doomed []verdict.Pod
	for node := range nodes {
		for _, pod := range p.world.Pods[node] {
			if judged := (verdict.Pod{Pod: pod, Budgets: p.world.BudgetsOf(pod)}); judged.Guarded() && verdict.Ready(pod) {
				doomed = append(doomed, judged)
			}
		}
	}
	return doomed
}

// moreDoomed reports whether another removal has doomed a pod since this pass
// counted. Asked under the cluster's lock, it keeps two from spending one allowance.
func (p *pass) moreDoomed(peers []v1.NodeRemoval) bool {
	return slices.ContainsFunc(p.doomedPods(peers), func(pod verdict.Pod) bool {
		return !slices.ContainsFunc(p.doomed, func(counted verdict.Pod) bool { return counted.UID == pod.UID })
	})
}
