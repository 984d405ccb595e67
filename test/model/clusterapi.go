package model

import (
	"cmp"
	"slices"
)

const (
	pausedAnnotation = "cluster.x-k8s.io/paused"
	deleteMark       = "cluster.x-k8s.io/delete-machine"
)

// capiManager is Cluster API's core manager, after core/reconcilers in 1.14. Its three controllers share their caches.
type capiManager struct {
	w                           *world
	deployments, sets, machines *informer
	// wrote has the revision of each set's last creation or deletion of a machine, which it waits to see.
	wrote map[string]int
}

func (w *world) runClusterAPI() {
	c := &capiManager{w: w, wrote: map[string]int{}}
	deployments, sets, machines := w.newController(c.syncDeployment), w.newController(c.syncSet), w.newController(c.syncMachine)
	c.deployments = inform(theControllers, w.deployments, func(d *resource) { deployments.enqueue(d.Name) })
	c.sets = inform(theControllers, w.sets, func(set *resource) {
		sets.enqueue(set.Name)
		deployments.enqueue(ownerOf(set))
	})
	c.machines = inform(theControllers, w.machines, func(m *resource) {
		machines.enqueue(m.Name)
		sets.enqueue(ownerOf(m))
	})
	w.tellOfVMs(machines)
}

func (c *capiManager) syncDeployment(name string) {
	d := c.deployments.get(name)
	paused := d.annotated(pausedAnnotation)
	if d.condition("Paused").Type == "" || d.is("Paused") != paused {
		// Conditions are patched under a resourceVersion, and a change of this one ends the reconcile.
		c.w.deployments.editSeen(d, func(d *resource) { d.setCondition("Paused", paused, "") })
		return
	}
	if paused {
		return
	}
	r := c.w.rolloutOf(d, c.sets.where(childOf(name)))
	room := d.Spec.Replicas - r.sum(func(set *resource) int { return max(set.Spec.Replicas, set.Status.Replicas) })
	if d.Spec.Rollout.Strategy.Type != onDelete {
		room += maxSurge
	}
	if r.newest == nil {
		c.w.createSet(d, r.newestSize(room))
		return
	}
	r.sizes[r.newest.Name] = r.newestSize(room)
	if d.Spec.Rollout.Strategy.Type == onDelete {
		for _, set := range r.old {
			r.sizes[set.Name] = min(set.Spec.Replicas, set.Status.Replicas)
		}
		r.fit(r.old, d.Spec.Replicas)
	} else {
		leaving := r.sum(func(set *resource) int { return max(set.Status.Replicas-min(set.Spec.Replicas, r.sizes[set.Name]), 0) })
		unavailable := max(r.newest.Spec.Replicas-available(r.newest), 0)
		r.shrinkOld(r.sum(specified)-leaving-d.Spec.Replicas-unavailable, r.sum(available)-leaving-d.Spec.Replicas)
	}
	for _, set := range r.sets() {
		if size := r.sizes[set.Name]; size != set.Spec.Replicas {
			c.w.log("%s scales %s to %d", name, set.Name, size)
			c.w.sets.edit(set.Name, func(set *resource) { set.Spec.Replicas = size })
		}
	}
	c.w.deployments.edit(name, func(live *resource) { live.Status.ObservedGeneration = d.Generation })
}

// syncSet counts deleting machines too, and they are its first choice to delete.
func (c *capiManager) syncSet(name string) {
	set := c.sets.get(name)
	if set == nil || c.machines.seen < c.wrote[name] {
		return
	}
	machines, before := c.machines.where(childOf(name)), c.w.revision
	if !c.outdatedOnDelete(set) {
		for range set.Spec.Replicas - len(machines) {
			c.w.createMachine(set)
		}
	}
	slices.SortStableFunc(machines, func(a, b *resource) int { return cmp.Compare(deletionRank(a), deletionRank(b)) })
	for _, m := range machines[:max(len(machines)-set.Spec.Replicas, 0)] {
		if !deleting(m) {
			c.w.log("%s deletes %s", name, m.Name)
			c.w.machines.delete(m.Name, 0)
		}
	}
	if c.w.revision > before {
		c.wrote[name] = c.w.revision
	}
	c.w.sets.edit(name, func(live *resource) {
		live.Status.ObservedGeneration, live.Status.Replicas = set.Generation, len(machines)
		live.Status.AvailableReplicas = count(machines, func(m *resource) bool { return m.is("Available") })
	})
}

// outdatedOnDelete stands for the annotation with which such a deployment keeps an old set from creating machines.
func (c *capiManager) outdatedOnDelete(set *resource) bool {
	d := c.deployments.get(ownerOf(set))
	return d.Spec.Rollout.Strategy.Type == onDelete && d.Spec.Image != set.Spec.Image
}

func deletionRank(m *resource) int {
	switch {
	case deleting(m):
		return 0
	case m.annotated(deleteMark):
		return 1
	case !m.is("Ready"):
		return 2
	}
	return 3
}
