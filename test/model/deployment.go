package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Both platforms' deployments roll as Kubernetes' do. Here maxSurge is 1 and maxUnavailable is 0, which are Cluster API's defaults.
const (
	maxSurge = 1
	onDelete = "OnDelete"
)

// rollout is a deployment with its sets, as a controller sees them, and the sizes that it means to give them.
type rollout struct {
	deployment *resource
	// newest is nil until there is a set for the deployment's template.
	newest *resource
	old    []*resource
	sizes  map[string]int
}

func (w *world) rolloutOf(d *resource, sets []*resource) *rollout {
	r := &rollout{deployment: d, sizes: map[string]int{}}
	slices.SortStableFunc(sets, func(a, b *resource) int { return cmp.Compare(w.revisionOf(a), w.revisionOf(b)) })
	for _, set := range sets {
		r.sizes[set.Name] = set.Spec.Replicas
		if set.Spec.Image == d.Spec.Image {
			r.newest = set
		} else {
			r.old = append(r.old, set)
		}
	}
	return r
}

func (r *rollout) sets() []*resource {
	if r.newest == nil {
		return slices.Clone(r.old)
	}
	return append(slices.Clone(r.old), r.newest)
}

func (r *rollout) sum(of func(*resource) int) (total int) {
	for _, set := range r.sets() {
		total += of(set)
	}
	return total
}

func specified(set *resource) int { return set.Spec.Replicas }
func available(set *resource) int { return set.Status.AvailableReplicas }

// newestSize is the size of the newest set, where the pool may have room for so many more machines.
func (r *rollout) newestSize(room int) int {
	size := 0
	if r.newest != nil {
		size = r.newest.Spec.Replicas
	}
	return min(size+max(room, 0), r.deployment.Spec.Replicas)
}

// shrinkOld takes up to most machines off the old sets, the unavailable ones first, and of the available ones only spare.
func (r *rollout) shrinkOld(most, spare int) {
	for _, set := range r.old {
		by := max(min(most, r.sizes[set.Name]-available(set)), 0)
		r.sizes[set.Name] -= by
		most -= by
	}
	for _, set := range r.old {
		by := max(min(most, spare, r.sizes[set.Name]), 0)
		r.sizes[set.Name] -= by
		most, spare = most-by, spare-by
	}
}

// fit takes what is over a total off the sets, in their order.
func (r *rollout) fit(sets []*resource, total int) {
	over := r.sum(func(set *resource) int { return r.sizes[set.Name] }) - total
	for _, set := range sets {
		by := max(min(over, r.sizes[set.Name]), 0)
		r.sizes[set.Name] -= by
		over -= by
	}
}

func (w *world) revisionKey() string {
	if w.platform == gardener {
		return "deployment.kubernetes.io/revision"
	}
	return "machinedeployment.clusters.x-k8s.io/revision"
}

func (w *world) revisionOf(set *resource) int {
	return must(strconv.Atoi(set.Annotations[w.revisionKey()]))
}

// createSet does nothing if the set is there, and only a cache lacks it.
func (w *world) createSet(d *resource, size int) {
	set := &resource{ObjectMeta: metav1.ObjectMeta{Name: d.Name + "-" + d.Spec.Image, Labels: maps.Clone(d.Spec.Template.Metadata.Labels), OwnerReferences: ownedBy(d)}}
	if w.sets.get(set.Name) != nil {
		return
	}
	set.Spec.Replicas, set.Spec.Image, set.Spec.Selector, set.Spec.Template = size, d.Spec.Image, d.Spec.Selector, d.Spec.Template
	set.annotate(w.revisionKey(), strconv.Itoa(len(w.sets.where(childOf(d.Name)))+1))
	if w.platform == gardener {
		set.annotate(desiredReplicas, strconv.Itoa(d.Spec.Replicas))
	}
	w.log("set %s is created with %d", set.Name, size)
	w.sets.create(set)
}

// createMachine gives a random name, since that breaks ties among victims.
func (w *world) createMachine(owner *resource) {
	m := &resource{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%c%d", owner.Name, 'a'+w.dice.IntN(26), w.revision),
		Labels: maps.Clone(owner.Spec.Template.Metadata.Labels), OwnerReferences: ownedBy(owner)}}
	m.Spec.Image = owner.Spec.Image
	w.log("%s creates %s", owner.Name, m.Name)
	w.machines.create(m)
}
