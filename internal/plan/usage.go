package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/placement"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Load is how much of a resource pods request, and how much there is, in thousandths.
type Load struct{ Requested, Allocatable int64 }

// Usage is how full some nodes are.
type Usage struct {
	Pods        int
	CPU, Memory Load
}

func (u *Usage) addNode(node *corev1.Node) {
	u.CPU.Allocatable += node.Status.Allocatable.Cpu().MilliValue()
	u.Memory.Allocatable += node.Status.Allocatable.Memory().MilliValue()
}

func (u *Usage) addPod(pod *corev1.Pod) {
	if !workload.Finished(pod) {
		needs := placement.Requests(pod)
		u.Pods, u.CPU.Requested, u.Memory.Requested = u.Pods+1, u.CPU.Requested+needs[corev1.ResourceCPU], u.Memory.Requested+needs[corev1.ResourceMemory]
	}
}

// UsageOf returns how full one node is.
func UsageOf(snapshot *workload.Snapshot, node *corev1.Node) (u Usage) {
	u.addNode(node)
	for _, pod := range snapshot.Pods[node.Name] {
		u.addPod(pod)
	}
	return u
}

// Room returns how full a cluster's workers are now, and once the pods of some machines have moved to the rest.
// It sums, for a picture; the guard on capacity places each pod.
func Room(cluster *fleet.Cluster, snapshot *workload.Snapshot, leaving []*fleet.Machine) (before, after Usage) {
	for _, m := range cluster.Machines {
		node := snapshot.NodeOf(m.MachineRef)
		if node == nil || !m.Has(v1.RoleWorker) {
			continue
		}
		stays := !slices.Contains(leaving, m)
		if !node.Spec.Unschedulable && Healthy(m, snapshot) {
			before.addNode(node)
			if stays {
				after.addNode(node)
			}
		}
		for _, pod := range verdict.PodsOf(snapshot, m, node) {
			before.addPod(pod.Pod)
			if stays || (pod.Handling == verdict.Evict && pod.Replaced()) {
				after.addPod(pod.Pod)
			}
		}
	}
	return before, after
}
