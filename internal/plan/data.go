package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// stranded returns the volumes of a target that no staying node can reach.
func (p *planner) stranded(t *target) []workload.PinnedVolume {
	if t.node == nil {
		return nil
	}
	return slices.DeleteFunc(p.Workload.PinnedTo(t.node), func(v workload.PinnedVolume) bool { return !p.leaving.HasAll(v.Nodes...) })
}

// destroyedWith returns the volumes whose data goes with a target.
func (p *planner) destroyedWith(t *target) []workload.PinnedVolume {
	if p.Spec.Action == v1.ActionDrain {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(t.stranded), func(v workload.PinnedVolume) bool { return !v.Local })
}

func (p *planner) findLostVolumes() {
	seen := sets.New[string]()
	for i := range p.targets {
		t := &p.targets[i]
		for _, v := range p.destroyedWith(t) {
			if !seen.Has(v.Name) {
				seen.Insert(v.Name)
				p.plan.LostVolumes = append(p.plan.LostVolumes, v1.PlannedVolume{Name: v.Name, Claim: workload.ClaimName(v.PersistentVolume), Node: t.node.Name})
			}
		}
		for _, v := range t.stranded {
			if !v.Local && p.Spec.Action.Shrinks() {
				p.warn(v1.WarningVolume, "no node that stays can reach volume %s of claim %s; its data is kept, but no pod can use it until its zone has a node again",
					v.Name, workload.ClaimName(v.PersistentVolume))
			}
		}
	}
	slices.SortFunc(p.plan.LostVolumes, func(a, b v1.PlannedVolume) int { return cmp.Compare(a.Name, b.Name) })
}

// localVolumeOf names a local volume that ties a pod to the nodes that are leaving, if it has one.
func (p *planner) localVolumeOf(t *target, pod verdict.Pod) string {
	volumes := p.Workload.VolumesOf(pod.Pod)
	for _, v := range t.stranded {
		if v.Local && slices.Contains(volumes, v.PersistentVolume) {
			return v.Name
		}
	}
	return ""
}

// losesData reports whether the pod's emptyDir, or the like, is deleted under it.
func (p *planner) losesData(e *entry) bool {
	return p.leaves(e) && workload.Live(e.Pod.Pod) && !e.completes() && !e.Agent() && e.Scratch() != ""
}
