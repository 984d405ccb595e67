package model

import (
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/referee"
)

const clusterLabel = "cluster.x-k8s.io/cluster-name"

// addPool makes a pool, waits until it is at rest, and returns its machines in order of name. Only Rancher's have a role.
func (w *world) addPool(name string, size int, role string) []*resource {
	pool := &resource{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{clusterLabel: clusterName}}}
	pool.Spec.Replicas, pool.Spec.Image = size, "v1"
	pool.Spec.Selector.MatchLabels = map[string]string{clusterLabel: clusterName, "pool": name}
	labels := maps.Clone(pool.Spec.Selector.MatchLabels)
	pool.Spec.Template.Metadata.Labels = labels
	switch w.platform {
	case rancher:
		labels["rke.cattle.io/cluster-name"], labels["rke.cattle.io/rke-machine-pool-name"], labels[role] = clusterName, name, "true"
		w.owners.edit(clusterName, func(c *resource) {
			c.Spec.RKEConfig.MachinePools = append(c.Spec.RKEConfig.MachinePools, rancherPool{Name: name, Quantity: size, DrainBeforeDelete: true,
				EtcdRole: role == etcdRole, ControlPlaneRole: role == controlPlaneRole, WorkerRole: role == workerRole})
		})
	case topology:
		pool.Labels["topology.cluster.x-k8s.io/owned"], pool.Labels["topology.cluster.x-k8s.io/deployment-name"] = "", name
		w.owners.edit(clusterName, func(c *resource) {
			c.Spec.Topology.Workers.MachineDeployments = append(c.Spec.Topology.Workers.MachineDeployments, topologyPool{name, size})
		})
	}
	if w.platform == kubeadm {
		labels[controlPlaneLabel] = ""
		w.controlPlanes.create(pool)
	} else {
		w.deployments.create(pool)
	}
	w.rest()
	return w.machines.where(func(m *resource) bool { return m.Labels["pool"] == name })
}

func (w *world) addWorkers(size int) []*resource { return w.addPool(poolName, size, workerRole) }

// pools are the objects that make machines.
func (w *world) pools() []*resource {
	if w.platform == kubeadm {
		return w.controlPlanes.all()
	}
	return w.deployments.all()
}

// size adds up the pools' sizes at their owners.
func (w *world) size() (total int) {
	for _, pool := range w.pools() {
		total += *sizeIn(w.owners.get(w.ownerName(pool.Name)), pool.Name)
	}
	return total
}

func (w *world) ownerName(pool string) string {
	if w.platform == rancher || w.platform == topology {
		return clusterName
	}
	return pool
}

// request records a removal, and returns its name.
func (w *world) request(spec v1.NodeRemovalSpec, machines ...*resource) string {
	spec.Cluster = clusterName
	for _, m := range machines {
		spec.Targets = append(spec.Targets, v1.Target{Name: m.Name, UID: m.UID})
	}
	name := fmt.Sprint("r", len(w.removals.versions))
	w.log("%s asks to %s %v", name, spec.Action, spec.Targets)
	w.removals.create(&v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
	return name
}

func (w *world) remove(machines ...*resource) string {
	return w.request(v1.NodeRemovalSpec{Action: v1.ActionRemove, Allow: []v1.Guard{v1.GuardLastWorker, v1.GuardSingleEtcd}}, machines...)
}

func (w *world) cancel(name string) {
	w.log("%s is cancelled", name)
	w.removals.edit(name, func(r *v1.NodeRemoval) { r.Spec.Cancel = true })
}

// The rest is what rivals do.

func (w *world) rival(deed referee.Deed, verb, resource, name string) {
	w.log("a rival: %s %s %s %s", deed, verb, resource, name)
	w.audit("rival", verb, resource, name, deed)
}

func (w *world) resize(by int) {
	w.owners.edit(w.ownerName(poolName), func(owner *resource) { *sizeIn(owner, poolName) += by })
}

func (w *world) scaleUp() {
	w.rival(referee.ScaleUp, "patch", w.owners.resource, poolName)
	w.resize(1)
}

func (w *world) scaleDown() {
	w.rival(referee.ScaleDown, "patch", w.owners.resource, poolName)
	w.resize(-1)
}

func (w *world) rollOut(image string) {
	w.rival(referee.Rollout, "patch", w.deployments.resource, poolName)
	w.deployments.edit(poolName, func(d *resource) { d.Spec.Image = image })
}

func (w *world) deleteMachine(m *resource) {
	if w.machines.get(m.Name) != nil {
		w.rival("", "delete", w.machines.resource, m.Name)
		w.machines.delete(m.Name, 0)
	}
}

// mark makes a machine the first to go at a scale-down.
func (w *world) mark(m *resource) {
	w.log("%s is marked", m.Name)
	w.machines.edit(m.Name, func(m *resource) {
		if w.platform == gardener {
			m.annotate(priority, "1")
		} else {
			m.annotate(deleteMark, "yes")
		}
	})
}
