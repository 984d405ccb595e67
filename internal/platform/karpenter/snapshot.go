package karpenter

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
	"github.com/nodeshed/nodeshed/internal/platform/plain"
	"github.com/nodeshed/nodeshed/internal/text"
)

var alwaysDrains = fleet.Unsupported("Karpenter cannot skip its drain: it evicts the pods that are left, " +
	"and waits for their budgets until the pool's terminationGracePeriod, if that has one")

// addTo puts Karpenter's machines and pools in place of those that were made from its Nodes.
func addTo(c *fleet.Cluster, pools []NodePool, claims []NodeClaim) {
	c.Platform, c.Change, c.SkipDrain = "Karpenter", fleet.Capability{}, alwaysDrains
	fromNodes, claimed := map[string]*fleet.Machine{}, map[string]bool{}
	for i := range claims {
		claimed[string(claims[i].UID)], claimed[claims[i].Status.ProviderID] = true, true
	}
	delete(claimed, "")
	unclaimed := map[string]*fleet.Machine{}
	c.Machines = slices.DeleteFunc(c.Machines, func(m *fleet.Machine) bool {
		fromNodes[m.ProviderID] = m
		pool := m.Labels[plain.KarpenterPoolLabel]
		if claimed[string(m.UID)] || claimed[m.ProviderID] || (pool != "" && m.Deleting) {
			return true
		}
		if pool != "" {
			unclaimed[pool], m.Pool = m, ""
			m.Objections = append(m.Objections, fleet.Objection{Guard: v1.GuardNoPool,
				Message: fmt.Sprintf("node %s has no NodeClaim; `nodeshed drain` it, then delete its VM and its Node", m.Node)})
		}
		return false
	})
	c.Pools = slices.DeleteFunc(c.Pools, func(p *fleet.Pool) bool { return len(c.MachinesOf(p.Name)) == 0 })
	for _, p := range c.Pools {
		if slices.ContainsFunc(pools, func(np NodePool) bool { return np.Name == p.Name }) {
			c.NamePool(p, strings.ToLower(p.Object.Kind)+"."+p.Name)
		}
	}

	members := map[string][]*NodeClaim{}
	for i := range claims {
		pool := claims[i].Labels[plain.KarpenterPoolLabel]
		members[pool] = append(members[pool], &claims[i])
	}
	add := func(claim *NodeClaim) *fleet.Machine {
		m := machineOf(claim, fromNodes)
		c.Machines, c.Strays = append(c.Machines, m), append(c.Strays, crd.StrayBump(kindClaim, claim)...)
		return m
	}
	for i := range pools {
		np := &pools[i]
		pool, n := poolOf(np, members[np.Name]), noteOn(np)
		for _, claim := range members[np.Name] {
			m := add(claim)
			m.Pool = pool.Name
			if slices.Contains(n.Deleting, m.UID) {
				m.CommittedBy = n.owner()
			}
			m.Objections = append(m.Objections, objections(np, claim, unclaimed[np.Name])...)
		}
		c.Pools, c.Strays = append(c.Pools, pool), append(c.Strays, crd.StrayBump(kindPool, np)...)
		delete(members, np.Name)
	}
	for _, claim := range slices.Concat(slices.Collect(maps.Values(members))...) {
		m := add(claim)
		m.Objections = append(m.Objections, fleet.Objection{Guard: v1.GuardNoPool,
			Message: fmt.Sprintf("%s belongs to no NodePool; `nodeshed drain` it, then delete NodeClaim %s", fleet.DisplayName(m.MachineRef), m.Name)})
	}
	c.Sort()
}

func poolOf(np *NodePool, claims []*NodeClaim) *fleet.Pool {
	template, alive := &np.Spec.Template, crd.Filter(claims, living)
	pool := &fleet.Pool{
		Name: np.Name, Object: v1.ObjectRef{Kind: kindPool, Name: np.Name, UID: np.UID}, Created: np.CreationTimestamp.Time,
		Labels: map[string]string{}, Roles: []v1.Role{v1.RoleWorker}, Desired: int32(len(alive)), Max: count(ownersLimit(np)), BoundsFrom: "spec.limits.nodes of its NodePool",
		Drain: v1.DrainSettings{WaitForDoNotDisrupt: new(true)}, Shape: fleet.Shape{Labels: template.Metadata.Labels, Taints: template.Spec.Taints},
		Revision: crd.RevisionOf(np), LockedBy: noteOn(np).owner(), Lowered: decrementsOf(np), GrownBy: crd.GrownBy(np, np.Name), NodeBudget: nodeBudget(np.Spec.Disruption.Budgets),
		Delete: fleet.Unsupported("deleting a NodePool is left to you; remove its nodes, then run `kubectl delete nodepool " + np.Name + "`"),
	}
	maps.Copy(pool.Labels, template.Metadata.Labels)
	maps.Copy(pool.Labels, np.Labels)
	pool.Hold(pool.LockedBy)
	for _, claim := range claims {
		pool.Revision += crd.RevisionOf(claim)
	}
	if np.Spec.Replicas == nil {
		pool.Size = fleet.Unsupported("pool " + np.Name + " has no fixed size: Karpenter adds a node when pods need one; `nodeshed remove` takes the nodes that you name")
		pool.MayAddNodeFor = func(pod *corev1.Pod, volumes []*corev1.PersistentVolume) bool { return mayAddNodeFor(np, pod, volumes) }
		return pool
	}
	pool.Desired, pool.Count, pool.Resized = *np.Spec.Replicas, countOf(np), crd.WrittenAt(np, "spec", "replicas")
	pool.Resizing, pool.RollingOut = len(alive) != int(pool.Desired), slices.ContainsFunc(alive, disrupted)
	if pool.RollingOut {
		pool.DelayReason = "is having a node replaced by Karpenter"
	}
	return pool
}

// machineOf starts from the machine that was made from the claim's Node, if there is one.
func machineOf(claim *NodeClaim, fromNodes map[string]*fleet.Machine) *fleet.Machine {
	m := &fleet.Machine{Labels: claim.Labels, Roles: []v1.Role{v1.RoleWorker}, Zone: claim.Labels[corev1.LabelTopologyZone]}
	if known := fromNodes[claim.Status.ProviderID]; known != nil && launched(claim) {
		*m = *known
	}
	conditions := claim.Status.Conditions
	m.MachineRef = v1.MachineRef{Name: claim.Name, UID: claim.UID, Node: claim.Status.NodeName, ProviderID: claim.Status.ProviderID}
	m.Created, m.Shield, m.Drain.WaitForDoNotDisrupt = claim.CreationTimestamp.Time, plain.DoNotDisrupt, new(true)
	m.Outdated, m.Provisioning = meta.IsStatusConditionTrue(conditions, "Drifted"), !meta.IsStatusConditionTrue(conditions, "Registered")
	m.Initializing = !meta.IsStatusConditionTrue(conditions, "Initialized")
	m.Healthy = m.Healthy && !m.Initializing
	if living(claim) && disrupted(claim) {
		m.DisruptionReason = "Karpenter is already disrupting " + fleet.DisplayName(m.MachineRef)
	}
	if after := claim.Spec.ExpireAfter.Duration; after > 0 {
		m.Expires = m.Created.Add(after)
	}
	switch launch := meta.FindStatusCondition(conditions, "Launched"); {
	case !living(claim):
		m.Phase, m.Deleting, m.DeletingSince, m.Waiting = "Deleting", true, claim.DeletionTimestamp.Time, deletionWait(claim)
	case m.Deleting:
		m.Phase, m.Waiting = "Deleting", awaitKarpenter("waiting for Karpenter to delete the NodeClaim of the deleted Node")
	case !launched(claim):
		m.Phase = "Launching"
		if launch != nil && launch.Status != metav1.ConditionTrue && launch.Reason != "AwaitingReconciliation" {
			m.Failure = &fleet.Failure{Code: launch.Reason, Message: launch.Message}
		}
	case m.Provisioning:
		m.Phase = "Registering"
	default:
		m.Phase = cmp.Or(m.Phase, "NoNode")
	}
	return m
}

// objections are the guards that need Karpenter's own objects. unclaimed is a Node of the pool that has no NodeClaim, or nil.
func objections(np *NodePool, claim *NodeClaim, unclaimed *fleet.Machine) (all []fleet.Objection) {
	if np.DeletionTimestamp != nil {
		all = append(all, fleet.Objection{Guard: v1.GuardInProgress, Message: "pool " + np.Name + " is being deleted"})
	}
	if np.Spec.Replicas == nil {
		return all
	}
	noShrink := func(notBefore time.Time, format string, args ...any) {
		all = append(all, fleet.Objection{Guard: v1.GuardUnsupported, OnlyShrinking: true, NotBefore: notBefore, Message: fmt.Sprintf(format, args...)})
	}
	// Karpenter does not count such a claim in the pool's status, so nothing would tell when it has seen the deletion.
	if !launched(claim) {
		noShrink(time.Time{}, "%s has not launched; Karpenter takes such a NodeClaim first, so lower spec.replicas of NodePool %s yourself", claim.Name, np.Name)
	}
	if limit := count(ownersLimit(np)); limit != nil && *limit < *np.Spec.Replicas {
		noShrink(time.Time{}, "limits.nodes holds pool %s at %d, below its size of %d, so Karpenter would replace the node; make the two agree first", np.Name, *limit, *np.Spec.Replicas)
	}
	// A new Node can show a moment before its claim names it.
	if unclaimed != nil {
		noShrink(unclaimed.Created.Add(time.Minute), "Karpenter counts node %s in pool %s though it has no NodeClaim, so the count cannot show when to lower the size; delete that Node first",
			unclaimed.Node, np.Name)
	}
	return all
}

// deletionWait says what a deleting NodeClaim waits for.
func deletionWait(claim *NodeClaim) fleet.Wait {
	if others := claim.Finalizers; len(others) > 0 && !slices.Contains(others, "karpenter.sh/termination") {
		return fleet.Wait{Cause: v1.CauseFinalizer, Object: others[0], For: "Karpenter is done, and finalizer " + others[0] + " holds the machine",
			Remedies: v1.Remedies{fleet.Manually("fix that finalizer's controller, or remove the finalizer from NodeClaim " + claim.Name)}}
	}
	what := "waiting for Karpenter to terminate the VM"
	for _, step := range [][2]string{{"VolumesDetached", "its volumes to detach"}, {"Drained", "its own drain"}} {
		if c := meta.FindStatusCondition(claim.Status.Conditions, step[0]); c != nil && c.Status == metav1.ConditionUnknown {
			what = "Karpenter waits for " + step[1] + " (" + text.Clip(c.Reason, 100) + ")"
		}
	}
	return fleet.Wait{For: what, Remedies: v1.Remedies{fleet.Manually(lookAtKarpenter)}}
}
