package model

import "slices"

const (
	etcdRole         = "rke.cattle.io/etcd-role"
	controlPlaneRole = "rke.cattle.io/control-plane-role"
	workerRole       = "rke.cattle.io/worker-role"
	memberHook       = preTerminateHooks + "rke-bootstrap-cleanup"
)

// runOwner passes the sizes in Rancher's Cluster, or in a topology, on to the deployments. Its lag is the late rendering.
func (w *world) runOwner() {
	var owners *informer
	c := w.newController(func(name string) {
		owner := owners.get(name)
		for _, d := range w.deployments.all() {
			if size := sizeIn(owner, d.Name); *size != d.Spec.Replicas {
				w.log("%s is rendered with %d", d.Name, *size)
				w.deployments.edit(d.Name, func(d *resource) { d.Spec.Replicas = *size })
			}
		}
		w.owners.edit(name, func(live *resource) {
			if w.platform == rancher {
				live.Status.ObservedGeneration = owner.Generation
			} else {
				live.Status.Conditions = []condition{{Type: "TopologyReconciled", Status: "True", ObservedGeneration: owner.Generation}}
			}
		})
	})
	owners = inform(theOwner, w.owners, func(owner *resource) { c.enqueue(owner.Name) })
}

// sizeIn returns the field that has a pool's size in the object that owns it.
func sizeIn(owner *resource, pool string) *int {
	rke, topology := owner.Spec.RKEConfig.MachinePools, owner.Spec.Topology.Workers.MachineDeployments
	if i := slices.IndexFunc(rke, func(p rancherPool) bool { return p.Name == pool }); i >= 0 {
		return &rke[i].Quantity
	}
	if i := slices.IndexFunc(topology, func(p topologyPool) bool { return p.Name == pool }); i >= 0 {
		return &topology[i].Replicas
	}
	return &owner.Spec.Replicas
}

// runPlanner is Rancher's care of etcd. A member leaves from the deletionTimestamp on, whatever that does to quorum.
func (w *world) runPlanner() {
	var machines *informer
	c := w.newController(func(name string) {
		seen := machines.get(name)
		switch {
		case seen == nil || seen.Labels[workerRole] != "":
		case !deleting(seen):
			w.machines.editSeen(seen, func(m *resource) {
				m.setCondition("Reconciled", w.vms[name].serving(), "")
				if m.Labels[etcdRole] != "" {
					m.annotate(memberHook, "rke-bootstrap-controller")
				}
			})
		case w.leaveEtcd(seen):
			w.machines.edit(name, func(m *resource) { delete(m.Annotations, memberHook) })
		}
	})
	machines = inform(theOwner, w.machines, func(m *resource) { c.enqueue(m.Name) })
	w.onVMChange = append(w.onVMChange, c.enqueue)
}
