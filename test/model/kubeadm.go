package model

import (
	"slices"
)

const controlPlaneHook = preTerminateHooks + "kcp-cleanup"

// kubeadmManager is the KubeadmControlPlane's controller, with stacked etcd. It is a process of its own, with its own caches.
type kubeadmManager struct {
	w                       *world
	controlPlanes, machines *informer
	// wrote is the revision of its last creation or deletion of a machine, which it waits to see.
	wrote int
}

func (w *world) runKubeadm() {
	k := &kubeadmManager{w: w}
	c := w.newController(k.sync)
	again := func() { c.enqueue(poolName) }
	k.controlPlanes = inform(theControllers, w.controlPlanes, func(*resource) { again() })
	k.machines = inform(theControllers, w.machines, func(*resource) { again() })
	w.onVMChange = append(w.onVMChange, func(string) { again() })
}

func (k *kubeadmManager) sync(name string) {
	w, kcp := k.w, k.controlPlanes.get(name)
	if kcp == nil || k.machines.seen < k.wrote {
		return
	}
	machines := k.machines.where(childOf(name))
	for _, m := range machines {
		k.inspect(m)
	}
	going := slices.DeleteFunc(slices.Clone(machines), func(m *resource) bool { return !deleting(m) })
	if len(going) > 0 {
		k.releaseOldest(going)
	} else {
		k.scale(kcp, machines)
	}
	w.controlPlanes.edit(name, func(live *resource) {
		live.Status.ObservedGeneration, live.Status.Replicas = kcp.Generation, len(machines)
		live.setCondition("ScalingUp", len(machines) < kcp.Spec.Replicas, "")
		live.setCondition("ScalingDown", len(machines) > kcp.Spec.Replicas, "")
	})
}

func (k *kubeadmManager) inspect(seen *resource) {
	k.w.machines.edit(seen.Name, func(m *resource) {
		if deleting(seen) {
			m.setCondition("APIServerPodHealthy", false, "Deleting")
			return
		}
		m.setCondition("APIServerPodHealthy", k.w.vms[m.Name].serving(), "")
		if !deleting(m) {
			m.annotate(controlPlaneHook, "")
		}
	})
}

// releaseOldest takes one member out at a time, and its hook is the last to go.
func (k *kubeadmManager) releaseOldest(going []*resource) {
	if slices.ContainsFunc(going, func(m *resource) bool { return !m.annotated(controlPlaneHook) }) {
		return
	}
	m := slices.MinFunc(going, func(a, b *resource) int { return a.DeletionTimestamp.Compare(b.DeletionTimestamp.Time) })
	if hooks(m, preTerminateHooks) == 1 && m.condition("Deleting").Reason == atPreTerminateHook && k.w.leaveEtcd(m) {
		k.w.machines.edit(m.Name, func(m *resource) { delete(m.Annotations, controlPlaneHook) })
	}
}

// scale takes one step, and only if every machine that stays is healthy.
func (k *kubeadmManager) scale(kcp *resource, machines []*resource) {
	unwell := slices.DeleteFunc(slices.Clone(machines), func(m *resource) bool { return k.w.vms[m.Name].serving() })
	if len(machines) < kcp.Spec.Replicas && len(unwell) == 0 {
		k.w.createMachine(kcp)
		k.wrote = k.w.revision
	}
	if len(machines) <= kcp.Spec.Replicas {
		return
	}
	victim := machines[max(slices.IndexFunc(machines, func(m *resource) bool { return m.annotated(deleteMark) }), 0)]
	if !slices.ContainsFunc(unwell, func(m *resource) bool { return m != victim }) {
		k.w.log("%s deletes %s", kcp.Name, victim.Name)
		k.w.machines.delete(victim.Name, 0)
		k.wrote = k.w.machines.changedAt
	}
}
