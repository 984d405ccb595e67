package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelpers "k8s.io/component-helpers/resource"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// amounts are resources in thousandths.
type amounts map[corev1.ResourceName]int64

// host is a node that stays, as the simulation fills it.
type host struct {
	*corev1.Node
	free amounts
}

// mover is a pod that needs a new node.
type mover struct {
	*corev1.Pod
	needs amounts
	// hosts are those that its selectors, tolerations and volumes allow.
	hosts   []*host
	refused map[string]int
}

// guardCapacity places the pods on the nodes that stay, after those that
// other removals are moving and those that have no node yet.
func (p *planner) guardCapacity() {
	if p.World == nil {
		return
	}
	leaving := sets.New[string]()
	var ours, theirs []verdict.Pod
	for _, t := range p.targets {
		if t.node != nil {
			leaving.Insert(t.node.Name)
			ours = append(ours, t.pods...)
		}
	}
	if !slices.ContainsFunc(ours, p.needsRoom) {
		return
	}
	for _, m := range p.Cluster.Machines {
		if _, claimed := p.claims[m.UID]; (claimed || m.Deleting) && !p.isTarget(m) {
			if node := p.World.NodeOf(m.MachineRef); node != nil {
				leaving.Insert(node.Name)
				theirs = append(theirs, verdict.PodsOf(p.World, m, node)...)
			}
		}
	}

	for _, unscheduled := range p.World.PodsOn("") {
		theirs = append(theirs, verdict.Pod{Pod: unscheduled, Handling: verdict.Evict})
	}

	hosts, neighbours := p.hosts(leaving), newNeighbours(p.World, leaving)
	for _, m := range p.movers(theirs, hosts) {
		m.place(neighbours)
	}
	homeless, why := map[string]int{}, map[string]string{}
	for _, m := range p.movers(ours, hosts) {
		if !m.place(neighbours) {
			kind, name := p.World.OwnerOf(m.Pod)
			owner := fmt.Sprintf("%s %s/%s", kind, m.Namespace, name)
			homeless[owner]++
			why[owner] = m.shortage()
		}
	}
	for _, owner := range slices.Sorted(maps.Keys(homeless)) {
		p.refuse(v1.GuardCapacity, "no node that stays can take %s of %s (%s); add room first", text.Count(homeless[owner], "pod"), owner, why[owner])
	}
}

func (p *planner) needsRoom(pod verdict.Pod) bool {
	return pod.Handling == verdict.Evict && pod.Replaced() && pod.DeletionTimestamp == nil &&
		!verdict.Finished(pod.Pod) && verdict.LocalVolume(p.World, pod.Pod) == ""
}

func (p *planner) hosts(leaving sets.Set[string]) []*host {
	var hosts []*host
	for _, name := range slices.Sorted(maps.Keys(p.World.Nodes)) {
		node := p.World.Nodes[name]
		if leaving.Has(name) || node.Spec.Unschedulable || workload.Readiness(node) != corev1.ConditionTrue {
			continue
		}
		h := &host{Node: node, free: amountsOf(node.Status.Allocatable)}
		for _, pod := range p.World.Pods[name] {
			if pod.DeletionTimestamp == nil && !verdict.Finished(pod) {
				h.take(requests(pod))
			}
		}
		hosts = append(hosts, h)
	}
	return hosts
}

// movers returns the pods that need room, the hardest to place first.
func (p *planner) movers(pods []verdict.Pod, hosts []*host) []*mover {
	var movers []*mover
	for _, pod := range pods {
		if !p.needsRoom(pod) {
			continue
		}
		m := &mover{Pod: pod.Pod, needs: requests(pod.Pod), refused: map[string]int{}}
		affinity, volumes := nodeaffinity.GetRequiredNodeAffinity(pod.Pod), p.World.VolumesOf(pod.Pod)
		for _, h := range hosts {
			if why := h.excludes(pod.Pod, affinity, volumes); why != "" {
				m.refused[why]++
			} else {
				m.hosts = append(m.hosts, h)
			}
		}
		movers = append(movers, m)
	}
	slices.SortStableFunc(movers, func(a, b *mover) int {
		return cmp.Or(cmp.Compare(len(a.hosts), len(b.hosts)),
			cmp.Compare(b.needs[corev1.ResourceCPU], a.needs[corev1.ResourceCPU]),
			cmp.Compare(b.needs[corev1.ResourceMemory], a.needs[corev1.ResourceMemory]))
	})
	return movers
}

func (h *host) excludes(pod *corev1.Pod, affinity nodeaffinity.RequiredNodeAffinity, volumes []*corev1.PersistentVolume) string {
	if matches, _ := affinity.Match(h.Node); !matches {
		return "outside its node selector or affinity"
	}
	hard := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	if _, found := schedulinghelpers.FindMatchingUntoleratedTaint(logr.Discard(), h.Spec.Taints, pod.Spec.Tolerations, hard, true); found {
		return "with a taint that it does not tolerate"
	}
	for _, v := range volumes {
		// Older volumes carry their zones in a label, joined by two underscores.
		zones, zoned := v.Labels[corev1.LabelTopologyZone]
		if volumehelpers.CheckNodeAffinity(v, h.Labels) != nil ||
			zoned && !slices.Contains(strings.Split(zones, "__"), h.Labels[corev1.LabelTopologyZone]) {
			return "outside its volume's zone"
		}
	}
	return ""
}

// place puts the pod on the host that it leaves the least CPU on, which keeps the larger gaps for others.
func (m *mover) place(neighbours *neighbours) bool {
	forbidden := neighbours.forbidden(m.Pod)
	var best *host
	for _, h := range m.hosts {
		switch short := h.lacks(m.needs); {
		case short != "":
			m.refused["short of "+string(short)]++
		case forbidden.contains(h.Node):
			m.refused["ruled out by anti-affinity"]++
		case best == nil || h.free[corev1.ResourceCPU] < best.free[corev1.ResourceCPU]:
			best = h
		}
	}
	if best != nil {
		best.take(m.needs)
		neighbours.add(m.Pod, best.Node)
	}
	return best != nil
}

func (m *mover) shortage() string {
	var parts []string
	for _, why := range slices.Sorted(maps.Keys(m.refused)) {
		parts = append(parts, text.Count(m.refused[why], "node")+" "+why)
	}
	wanted := resourcehelpers.PodRequests(m.Pod, resourcehelpers.PodResourcesOptions{})
	return fmt.Sprintf("each requests %s cpu and %s memory; %s", wanted.Cpu(), wanted.Memory(), cmp.Or(strings.Join(parts, ", "), "no schedulable node is left"))
}

func (h *host) lacks(needs amounts) (first corev1.ResourceName) {
	for name, amount := range needs {
		if amount > 0 && amount > h.free[name] && (first == "" || name < first) {
			first = name
		}
	}
	return first
}

func (h *host) take(needs amounts) {
	for name, amount := range needs {
		h.free[name] -= amount
	}
}

func requests(pod *corev1.Pod) amounts {
	needs := amountsOf(resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{}))
	needs[corev1.ResourcePods] = 1000
	return needs
}

func amountsOf(list corev1.ResourceList) amounts {
	a := amounts{}
	for name, quantity := range list {
		a[name] = quantity.MilliValue()
	}
	return a
}
