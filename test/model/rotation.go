package model

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/referee"
)

// rotate records a rotation, of the whole cluster unless it names machines, and returns its name.
func (w *world) rotate(spec v1.NodeRotationSpec, machines ...*resource) string {
	spec.Cluster = clusterName
	for _, m := range machines {
		spec.Targets = append(spec.Targets, v1.Target{Name: m.Name, UID: m.UID})
	}
	name := fmt.Sprint("rot", len(w.rotations.versions))
	w.log("%s asks to rotate %v, with a surge of %v and %v unavailable", name, spec.Targets, spec.MaxSurge, spec.MaxUnavailable)
	w.rotations.create(&v1.NodeRotation{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
	return name
}

func (w *world) editRotation(name, what string, change func(*v1.NodeRotationSpec)) {
	w.log("%s is %s", name, what)
	w.rotations.edit(name, func(r *v1.NodeRotation) { change(&r.Spec) })
}

func (w *world) cancelRotation(name string) {
	w.editRotation(name, "cancelled", func(spec *v1.NodeRotationSpec) { spec.Cancel = true })
}

// resumeHalted plays a person who has each rotation that stops try again.
func (w *world) resumeHalted() {
	w.rotations.follow(theCluster, func(c change) {
		r := c.object.(*v1.NodeRotation)
		if halt := r.Status.Halt; halt != nil {
			w.once(fmt.Sprint("resume ", r.Name, halt.Generation), 2*time.Second, func() {
				w.editRotation(r.Name, "resumed", func(spec *v1.NodeRotationSpec) { spec.Resumes++ })
			})
		}
	})
}

// guardUsable has the referee want so many nodes ready and schedulable, in every state that the nodes are in from now on.
func (w *world) guardUsable(needed int) {
	nodes := view[*corev1.Node]{&shelf{append([]*version{}, w.nodes.versions...)}}
	usable := func() int {
		return len(nodes.where(func(n *corev1.Node) bool {
			return !n.Spec.Unschedulable && n.Status.Conditions[0].Status == corev1.ConditionTrue
		}))
	}
	w.usable = &referee.Budget{Name: referee.UsableNodes, Needed: needed, Fewest: usable()}
	w.nodes.follow(theCluster, func(c change) {
		nodes.from.apply(c)
		w.usable.Fewest = min(w.usable.Fewest, usable())
	})
}
