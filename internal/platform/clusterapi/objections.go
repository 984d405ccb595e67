package clusterapi

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// rollout is where a deployment stands between its sets.
type rollout struct {
	newest *MachineSet
	// active is set while an older set is still meant to have machines.
	active  bool
	rolling bool
}

func rolloutOf(d *MachineDeployment, sets []*MachineSet) rollout {
	if len(sets) == 0 {
		return rollout{}
	}
	revision := func(set *MachineSet) int {
		n, _ := strconv.Atoi(set.Annotations[revisionAnnotation])
		return n
	}
	r := rollout{
		newest:  slices.MaxFunc(sets, func(a, b *MachineSet) int { return cmp.Compare(revision(a), revision(b)) }),
		rolling: cmp.Or(d.Spec.Rollout.Strategy.Type, d.Spec.Strategy.Type) != "OnDelete",
	}
	r.active = slices.ContainsFunc(sets, func(set *MachineSet) bool { return set != r.newest && set.Spec.Replicas > 0 })
	return r
}

// objections are the guards that need Cluster API's own objects.
func (b *builder) objections(m *Machine, machine *fleet.Machine, h *home) []fleet.Objection {
	name := fleet.DisplayName(machine.MachineRef)
	var all []fleet.Objection
	object := func(guard v1.Guard, onlyShrinking bool, format string, args ...any) {
		all = append(all, fleet.Objection{Guard: guard, OnlyShrinking: onlyShrinking, Message: fmt.Sprintf(format, args...)})
	}
	owner := metav1.GetControllerOfNoCopy(m)
	switch {
	case h == nil && owner != nil && owner.Kind != "Cluster" && owner.Kind != kindSet:
		object(v1.GuardUnsupported, false, "%s belongs to %s %s, a kind that nodeshed does not support", name, owner.Kind, owner.Name)
		return all
	case h == nil && fleet.IsControlPlaneOrEtcd(machine.Roles):
		object(v1.GuardNoPool, false, "%s is a control-plane machine that belongs to no pool, so nothing would take its etcd member out", name)
		return all
	case h == nil:
		object(v1.GuardNoPool, false, "%s belongs to no pool, so there is no size to lower; `nodeshed drain` it, then delete Machine %s", name, m.Name)
		return all
	case !h.pool.Change.Supported():
		object(v1.GuardUnsupported, false, "%s", h.pool.Change.Reason())
		return all
	case fleet.IsControlPlaneOrEtcd(machine.Roles) && !fleet.IsControlPlaneOrEtcd(h.pool.Roles):
		object(v1.GuardUnsupported, false, "%s is a control-plane machine in a %s, and nothing would take its etcd member out", name, h.pool.Object.Kind)
		all[0].UnlessMemberManaged = true
	}

	if paused := b.paused(m, h); paused != "" {
		object(v1.GuardPaused, false, "%s is paused; find out why, and try again when the pause is lifted", paused)
	}
	if h.object.DeletionTimestamp != nil {
		object(v1.GuardInProgress, false, "pool %s is being deleted", h.pool.Name)
	}
	if h.set != nil && h.object.Status.ObservedGeneration > 0 && h.object.Status.condition("Paused").Type == "" {
		object(v1.GuardUnsupported, true, "pool %s reports no Paused condition, which an exact removal needs; upgrade to Cluster API 1.9 or later", h.pool.Name)
	}
	if want := b.object.Spec.Topology.Version; inTopology(h.object) && want != cmp.Or(h.object.Spec.Version, h.object.Spec.Template.Spec.Version) {
		object(v1.GuardRollout, true, "pool %s has an upgrade to %s pending, and the topology holds back every change until then; wait for the upgrade", h.pool.Name, want)
	}
	if stuck, since := topologyStuck(b.object); stuck != "" && topologySize(b.object, h.pool.Object.Kind, h.object) != nil {
		// A conflict fails a reconcile too, and is gone with the next.
		all = append(all, fleet.Objection{Guard: v1.GuardResize, OnlyShrinking: true, Message: stuck + "; fix that first", NotBefore: since.Add(30 * time.Second)})
	}
	if h.pool.AtomicBatch && slices.ContainsFunc([]string{"RollingOut", "ScalingUp"}, h.object.Status.is) && !machine.Deleting {
		object(v1.GuardRollout, true, "control plane %s is rolling out or growing; wait until it has settled", h.pool.Name)
	}
	if h.rollout.active && h.object.Spec.Paused {
		object(v1.GuardRollout, true, "pool %s has a rollout halted by spec.paused, and at a lower size it would resize its sets itself; resume the rollout, or roll it back", h.pool.Name)
	}
	if r := h.rollout; r.active && r.rolling && h.set == r.newest && !m.Status.is("Available") && !machine.Deleting {
		object(v1.GuardRollout, true, "%s is an unavailable new machine of pool %s's rolling update, and at a lower size the rollout would delete a healthy old one; "+
			"use `nodeshed replace %[1]s`, or roll the pool back", name, h.pool.Name)
	}
	return all
}

// topologyStuck says why a topology would not pass a new size on, if it would not.
func topologyStuck(c *Cluster) (why string, since time.Time) {
	reconciled := c.Status.condition("TopologyReconciled")
	if reconciled.Status == metav1.ConditionTrue || !slices.Contains([]string{"ReconcileFailed", "ClusterClassNotReconciled"}, reconciled.Reason) {
		return "", since
	}
	since, _ = time.Parse(time.RFC3339, reconciled.Since) // the CRD has checked it
	return "the topology of Cluster " + c.Name + " cannot be reconciled, so a new size would not reach the pool: " + text.Clip(reconciled.Message, 300), since
}

// paused names whatever has a pause that is not ours.
func (b *builder) paused(m *Machine, h *home) string {
	switch {
	case b.object.Spec.Paused, foreign(b.object.Annotations, pausedAnnotation):
		return "Cluster " + b.Name
	case foreign(h.object.Annotations, pausedAnnotation):
		return h.pool.Object.Kind + " " + h.object.Name
	case h.set != nil && foreign(h.set.Annotations, pausedAnnotation):
		return "MachineSet " + h.set.Name
	case foreign(m.Annotations, pausedAnnotation):
		return "Machine " + m.Name
	}
	return ""
}
