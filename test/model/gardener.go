package model

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	mcmFinalizer    = "machine.sapcloud.io/machine-controller"
	fenceLabel      = "node.machine.sapcloud.io/scale-up-disabled"
	forceLabel      = "force-deletion"
	priority        = "machinepriority.machine.sapcloud.io"
	desiredReplicas = "deployment.kubernetes.io/desired-replicas"
	terminating     = "Terminating"
)

// mcm is Gardener's machine-controller-manager, after pkg/controller in 0.63. Its
// controllers read their own object from the API server, and its children from a cache.
type mcm struct {
	w              *world
	sets, machines *informer
	// providers is the cache of the machine controller, which is another process.
	providers *informer
}

func (w *world) runMCM() {
	c := &mcm{w: w}
	sets, machines := w.newController(c.syncSet), w.newController(c.syncMachine)
	w.mcmDeployments = w.newController(c.syncDeployment)
	inform(theControllers, w.deployments, func(d *resource) { w.mcmDeployments.enqueue(d.Name) })
	c.sets = inform(theControllers, w.sets, func(set *resource) {
		sets.enqueue(set.Name)
		w.mcmDeployments.enqueue(ownerOf(set))
	})
	c.machines = inform(theControllers, w.machines, func(m *resource) { sets.enqueue(ownerOf(m)) })
	c.providers = inform(theControllers, w.machines, func(m *resource) { machines.enqueue(m.Name) })
	w.tellOfVMs(machines)
}

func (c *mcm) syncDeployment(name string) {
	w, d := c.w, c.w.deployments.get(name)
	r, size := w.rolloutOf(d, c.sets.where(childOf(name))), strconv.Itoa(d.Spec.Replicas)
	active := slices.DeleteFunc(r.sets(), func(set *resource) bool { return set.Spec.Replicas == 0 })
	resized := r.newest != nil && slices.ContainsFunc(active, func(set *resource) bool { return set.Annotations[desiredReplicas] != size })
	room := d.Spec.Replicas + maxSurge - r.sum(func(set *resource) int { return set.Status.Replicas })
	switch {
	case d.Spec.Paused, resized:
		scale(r, active)
	case r.newest == nil:
		w.mcmDeployments.busyUntil = time.Now().Add(w.setCreation)
		w.after(w.setCreation, func() { w.createSet(d, r.newestSize(room)) })
		return
	case r.newestSize(room) != r.newest.Spec.Replicas:
		r.sizes[r.newest.Name] = r.newestSize(room)
	default:
		unavailable := r.newest.Spec.Replicas - available(r.newest)
		r.shrinkOld(r.sum(specified)-d.Spec.Replicas-unavailable, r.sum(available)-d.Spec.Replicas)
	}
	for _, set := range r.sets() {
		to := r.sizes[set.Name]
		if to == set.Spec.Replicas && (to == 0 || set.Annotations[desiredReplicas] == size) {
			continue
		}
		if !w.sets.editSeen(set, func(set *resource) {
			set.Spec.Replicas = to
			set.annotate(desiredReplicas, size)
		}) {
			return
		}
		w.log("%s scales %s to %d", name, set.Name, to)
	}
	w.deployments.edit(name, func(d *resource) { d.Status.ObservedGeneration = d.Generation })
}

// scale follows a change of size, also in a paused deployment. Upstream spreads a decrease in proportion; here the largest set takes it.
func scale(r *rollout, active []*resource) {
	size, sets := r.deployment.Spec.Replicas, r.sets()
	switch over := r.sum(specified) - size - maxSurge; {
	case len(active) == 0:
		r.sizes[sets[len(sets)-1].Name] = size
	case len(active) == 1:
		r.sizes[active[0].Name] = size
	case r.newest != nil && r.newest.Spec.Replicas == size && available(r.newest) == size:
		r.fit(r.old, size)
	case over < 0:
		r.sizes[active[len(active)-1].Name] -= over
	default:
		slices.SortStableFunc(active, func(a, b *resource) int { return b.Spec.Replicas - a.Spec.Replicas })
		r.fit(active, size+maxSurge)
	}
}

func phaseOf(m *resource) string { return m.Status.CurrentStatus.Phase }

// syncSet does not wait to see what it has done, so with a lagging cache it does it again. That is the overshoot.
func (c *mcm) syncSet(name string) {
	w, set, all := c.w, c.w.sets.get(name), c.machines.where(childOf(name))
	living := slices.DeleteFunc(slices.Clone(all), func(m *resource) bool { return phaseOf(m) == terminating })
	if !metav1.HasLabel(set.ObjectMeta, fenceLabel) {
		for range set.Spec.Replicas - len(living) {
			w.createMachine(set)
		}
	}
	phases := []string{"", "Unknown", "Pending", "Running"}
	slices.SortStableFunc(living, func(a, b *resource) int {
		return cmp.Or(cmp.Compare(cmp.Or(a.Annotations[priority], "3"), cmp.Or(b.Annotations[priority], "3")),
			slices.Index(phases, phaseOf(a))-slices.Index(phases, phaseOf(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	for _, m := range living[:max(len(living)-set.Spec.Replicas, 0)] {
		w.log("%s deletes %s", name, m.Name)
		w.machines.edit(m.Name, func(m *resource) { m.Status.CurrentStatus.Phase = terminating })
		w.machines.delete(m.Name, 0)
	}
	w.sets.edit(name, func(set *resource) {
		set.Status.ObservedGeneration, set.Status.Replicas = set.Generation, len(all)
		set.Status.AvailableReplicas = count(all, func(m *resource) bool { return phaseOf(m) == "Running" })
	})
}

// syncMachine has no hooks, and always drains.
func (c *mcm) syncMachine(name string) {
	w, m, vm := c.w, c.providers.get(name), c.w.vms[name]
	switch {
	case m == nil:
	case deleting(m) && phaseOf(m) != terminating:
		w.machines.editSeen(m, func(m *resource) { m.Status.CurrentStatus.Phase = terminating })
	case deleting(m):
		force := m.Labels[forceLabel] == "True"
		if w.drain(vm, force) && (force || w.detached(vm)) && w.destroy(vm) {
			w.dropFinalizer(name, mcmFinalizer)
		}
	case !slices.Contains(m.Finalizers, mcmFinalizer):
		w.addFinalizer(name, mcmFinalizer)
	case phaseOf(m) != terminating:
		vm = w.provision(m)
		w.machines.editSeen(m, func(m *resource) {
			m.Spec.ProviderID, m.Labels["node"] = vm.providerID(), vm.node
			switch {
			case w.nodeReady(vm.node):
				m.Status.CurrentStatus.Phase = "Running"
			case w.nodes.get(vm.node) != nil:
				m.Status.CurrentStatus.Phase = "Unknown"
			default:
				m.Status.CurrentStatus.Phase = "Pending"
			}
		})
	}
}
