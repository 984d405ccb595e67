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
		needs[i] = Requests(p.Pod)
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
	for i, n := range m.nodes {
		if n.joinsLater {
			continue
		}
		pods := slices.DeleteFunc(slices.Clone(m.Workload.Pods[n.Name]), func(p *corev1.Pod) bool { return !workload.Live(p) })
		m.setRoom(i, n.Name, pods)
		daemons := slices.DeleteFunc(pods, func(p *corev1.Pod) bool { return !workload.ControlledBy(p, "DaemonSet") })
		for _, successor := range n.successors {
			m.setRoom(successor, n.Name, daemons)
		}
	}
}

// setRoom gives a node the capacity of the named one, less what these pods take.
func (m *model) setRoom(at int, like string, pods []*corev1.Pod) {
	used := Amounts{}
	var volumes []*corev1.PersistentVolume
	for _, p := range pods {
		for name, amount := range Requests(p) {
			used[name] += amount
		}
		volumes = append(volumes, m.Workload.VolumesOf(p)...)
	}
	countVolumes(used, volumes)
	for i, name := range m.resources {
		m.free[at*len(m.resources)+i] = m.capacity(like, name) - used[name]
	}
}

func countVolumes(into Amounts, volumes []*corev1.PersistentVolume) {
	for v := range sets.New(volumes...) {
		if v.Spec.CSI != nil {
			into[corev1.ResourceName(volumesOf+v.Spec.CSI.Driver)] += one
		}
	}
}

func (m *model) capacity(node string, name corev1.ResourceName) int64 {
	driver, isVolumes := strings.CutPrefix(string(name), volumesOf)
	if !isVolumes {
		quantity := m.Workload.Nodes[node].Status.Allocatable[name]
		return quantity.MilliValue()
	}
	if csi := m.Workload.CSINodes[node]; csi != nil {
		for _, d := range csi.Spec.Drivers {
			if d.Name == driver && d.Allocatable != nil && d.Allocatable.Count != nil {
				return int64(*d.Allocatable.Count) * one
			}
		}
	}
	return math.MaxInt32
}
