package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/placement"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// addAdvice adds the warnings about the workloads, which refuse nothing.
func (p *planner) addAdvice(entries []*entry) {
	p.warnOfMissingLists()
	for _, t := range p.targets {
		if t.node != nil && workload.Readiness(t.node) == corev1.ConditionUnknown {
			p.warn(v1.WarningNode, "node %s is unreachable: budgets still hold, but nothing waits for its pods to stop", t.node.Name)
		}
	}
	p.warnOfLocalTraffic(entries)
	if p.Spec.Action == v1.ActionRemove {
		for _, pool := range p.plan.Pools {
			p.warnOfEmptyZones(pool)
			p.warnOfNoSpare(pool, entries)
		}
	}
	for _, e := range entries {
		p.warnOfPod(e)
	}
}

func (p *planner) warnOfMissingLists() {
	var forbidden []string
	for _, resource := range slices.Sorted(maps.Keys(p.Workload.Missing)) {
		if resource == workload.DaemonSets {
			continue // no forecast needs them
		}
		if err := p.Workload.Missing[resource]; apierrors.IsForbidden(err) {
			forbidden = append(forbidden, resource)
		} else {
			p.warn(v1.WarningIncomplete, "listing %s failed, so the forecast does without them: %s", resource, text.Clip(err.Error(), 200))
		}
	}
	if len(forbidden) > 0 {
		p.warn(v1.WarningIncomplete, "the connection may not list %s, so the forecast does without them", text.Join(forbidden))
	}
}

func (p *planner) warnOfPod(e *entry) {
	if e.Handling == verdict.Returns {
		p.warn(v1.WarningPod, "%s is %s: it is not evicted, and cannot start anywhere else", e.owner, e.Why)
	}
	if e.Handling != verdict.Evict || !workload.Live(e.Pod.Pod) {
		return
	}
	if mark := verdict.DoNotDisrupt(e.Pod.Pod, p.Now); mark != "" {
		p.warnWithRemedy(v1.WarningPod, fmt.Sprintf("%s is marked %s, and is evicted all the same", e.owner, mark),
			v1.Remedy{Kind: v1.RemedyWaitForDoNotDisrupt, Text: "--wait-for-do-not-disrupt waits for it"})
	}
	if e.Replaced() && !e.Agent() && verdict.ToleratesCordon(e.Pod.Pod) {
		p.warn(v1.WarningPod, "%s tolerates the cordon: if it is scheduled back, it is left to go down with the node", e.owner)
	}
	if paths := e.HostPaths(); len(paths) > 0 && !e.Agent() {
		p.warn(v1.WarningPod, "%s writes to hostPath %s, and starts elsewhere without what is there", e.owner, text.List(paths))
	}
}

// warnOfLocalTraffic finds the Services whose load balancers send only to nodes that have a ready pod, and would be left with none.
func (p *planner) warnOfLocalTraffic(entries []*entry) {
	for _, s := range slices.SortedFunc(slices.Values(p.Workload.Services), func(a, b *corev1.Service) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		if s.Spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal || len(s.Spec.Selector) == 0 {
			continue
		}
		selector := labels.SelectorFromSet(s.Spec.Selector)
		serves := func(pod *corev1.Pod) bool {
			return pod.Namespace == s.Namespace && verdict.Ready(pod) && workload.Live(pod) && selector.Matches(labels.Set(pod.Labels))
		}
		if !slices.ContainsFunc(entries, func(e *entry) bool { return serves(e.Pod.Pod) && p.leavesLoadBalancers(e) }) {
			continue
		}
		if !slices.ContainsFunc(p.Workload.PodsIn(s.Namespace), func(pod *corev1.Pod) bool { return serves(pod) && p.staysInLoadBalancers(pod.Spec.NodeName) }) {
			p.warn(v1.WarningTraffic, "Service %s has externalTrafficPolicy Local, and no ready pod on a node that stays: it loses its last node, and takes no outside traffic until it has one again",
				workload.Key(s))
		}
	}
}

func (p *planner) leavesLoadBalancers(e *entry) bool {
	return e.target.settings.ExcludeFromLoadBalancers || p.Spec.Action != v1.ActionDrain || p.leaves(e)
}

func (p *planner) staysInLoadBalancers(name string) bool {
	node := p.Workload.Nodes[name]
	if node == nil {
		return false
	}
	_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
	return !excluded && !p.leaving.Has(name)
}

func zoneOf(m *fleet.Machine, snapshot *workload.Snapshot) string {
	if snapshot != nil {
		if node := snapshot.NodeOf(m.MachineRef); node != nil {
			return cmp.Or(node.Labels[corev1.LabelTopologyZone], m.Zone)
		}
	}
	return m.Zone
}

func (p *planner) warnOfEmptyZones(pool v1.PlannedPool) {
	losing, keeping := sets.New[string](), sets.New[string]("")
	for _, m := range p.Cluster.MachinesOf(pool.Name) {
		if p.isTarget(m) {
			losing.Insert(zoneOf(m, p.Workload))
		} else if !p.going(m) {
			keeping.Insert(zoneOf(m, p.Workload))
		}
	}
	if emptied := losing.Difference(keeping); len(emptied) > 0 && len(keeping) > 1 {
		p.warn(v1.WarningRedundancy, "pool %s is left with no machine in zone %s", pool.Name, text.List(sets.List(emptied)))
	}
}

// warnOfNoSpare plays the removal again with the pool's fullest remaining node failing too.
func (p *planner) warnOfNoSpare(pool v1.PlannedPool, entries []*entry) {
	spare := p.fullestStaying(pool.Name)
	if spare == nil || slices.ContainsFunc(entries, func(e *entry) bool { return e.room.Fate >= placement.Stuck }) {
		return
	}
	in := p.Input
	// A node that fails is not drained, so no budget paces its pods.
	in.Spec, in.Targets = &v1.NodeRemovalSpec{Action: v1.ActionRemove, Drain: v1.DrainSettings{Enabled: new(false)}}, append(slices.Clone(p.Targets), spare)
	without := newPlanner(in, true)
	all := without.entries()
	without.place(all)
	if i := slices.IndexFunc(all, func(e *entry) bool { return e.room.Fate == placement.NoRoom && e.volume == "" }); i >= 0 {
		p.warn(v1.WarningRedundancy, "pool %s is left with no node to spare: if %s then fails, %s has nowhere to go", pool.Name, fleet.DisplayName(spare.MachineRef), all[i].owner)
	}
}

func (p *planner) fullestStaying(pool string) (fullest *fleet.Machine) {
	var most Usage
	for _, m := range p.Cluster.MachinesOf(pool) {
		node := p.Workload.NodeOf(m.MachineRef)
		if node == nil || p.leaving.Has(node.Name) || node.Spec.Unschedulable {
			continue
		}
		u := UsageOf(p.Workload, node)
		if fullest == nil || cmp.Or(cmp.Compare(u.CPU.Requested, most.CPU.Requested), cmp.Compare(u.Memory.Requested, most.Memory.Requested), cmp.Compare(u.Pods, most.Pods)) > 0 {
			fullest, most = m, u
		}
	}
	return fullest
}
