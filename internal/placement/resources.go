package placement

import (
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelpers "k8s.io/component-helpers/resource"

	"github.com/nodeshed/nodeshed/internal/workload"
)

// Amounts are resources in thousandths.
type Amounts map[corev1.ResourceName]int64

const (
	one = 1000
	// A CSI driver's limit on attached volumes is treated as one more resource of the node.
	volumesOf = "volumes of "
)

// Requests returns what a pod takes of its node.
func Requests(p *corev1.Pod) Amounts {
	needs := Amounts{corev1.ResourcePods: one}
	for name, quantity := range resourcehelpers.PodRequests(p, resourcehelpers.PodResourcesOptions{}) {
		needs[name] = quantity.MilliValue()
	}
	return needs
}

// addResources counts only the resources that some moving pod asks for.
func (m *model) addResources() {
	needs, names := make([]Amounts, len(m.pods)), sets.New[corev1.ResourceName]()
	for i, p := range m.pods {
		needs[i] = maps.Clone(m.requestsOf(p.Pod))
		countVolumes(needs[i], m.Workload.VolumesOf(p.Pod))
		names.Insert(slices.Collect(maps.Keys(needs[i]))...)
	}
	// A run reads CPU and memory by their places.
	m.resources = append([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, sets.List(names.Delete(corev1.ResourceCPU, corev1.ResourceMemory))...)
	for i, p := range m.pods {
		for _, name := range m.resources {
			p.needs = append(p.needs, needs[i][name])
		}
	}

	m.free = make([]int64, len(m.nodes)*len(m.resources))
	for r, name := range m.resources {
		for i, amount := range m.roomLeft(name) {
			m.free[i*len(m.resources)+r] = amount
		}
	}
	for _, n := range m.nodes {
		if len(n.successors) == 0 {
			continue
		}
		daemons := m.usedBy(filter(m.Workload.Pods[n.Name], func(p *corev1.Pod) bool { return workload.ControlledBy(p, "DaemonSet") }))
		for _, successor := range n.successors {
			for r, name := range m.resources {
				m.free[successor*len(m.resources)+r] = m.capacity(n.Name, name) - daemons[name]
			}
		}
	}
}

// roomLeft returns how much of a resource is left on each node that exists.
func (ix *Index) roomLeft(name corev1.ResourceName) []int64 {
	if ix.left[name] == nil {
		for i, n := range ix.existing {
			ix.left[name] = append(ix.left[name], ix.capacity(n.Name, name)-ix.used[i][name])
		}
	}
	return ix.left[name]
}

func (ix *Index) requestsOf(p *corev1.Pod) Amounts {
	if ix.requests[p] == nil {
		ix.requests[p] = Requests(p)
	}
	return ix.requests[p]
}

// usedBy sums up what the live ones of some pods take of a node.
func (ix *Index) usedBy(pods []*corev1.Pod) Amounts {
	used := Amounts{}
	var volumes []*corev1.PersistentVolume
	for _, p := range filter(pods, workload.Live) {
		for name, amount := range ix.requestsOf(p) {
			used[name] += amount
		}
		volumes = append(volumes, ix.Workload.VolumesOf(p)...)
	}
	countVolumes(used, volumes)
	return used
}

func countVolumes(into Amounts, volumes []*corev1.PersistentVolume) {
	for v := range sets.New(volumes...) {
		if v.Spec.CSI != nil {
			into[corev1.ResourceName(volumesOf+v.Spec.CSI.Driver)] += one
		}
	}
}

func (ix *Index) capacity(node string, name corev1.ResourceName) int64 {
	driver, isVolumes := strings.CutPrefix(string(name), volumesOf)
	if !isVolumes {
		quantity := ix.Workload.Nodes[node].Status.Allocatable[name]
		return quantity.MilliValue()
	}
	if csi := ix.Workload.CSINodes[node]; csi != nil {
		for _, d := range csi.Spec.Drivers {
			if d.Name == driver && d.Allocatable != nil && d.Allocatable.Count != nil {
				return int64(*d.Allocatable.Count) * one
			}
		}
	}
	return math.MaxInt32
}
