package model

import (
	"fmt"
	"testing"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// withABootingMachine makes the target a machine whose node registers only when the test says so.
func withABootingMachine(w *world) []*resource {
	old := w.addWorkers(2)
	w.addDeployment("web", 2)
	w.outOfStock = true
	w.resize(1)
	w.rest()
	w.outOfStock = false
	return append(old, w.machines.where(func(m *resource) bool { return !w.vms[m.Name].joined })...)
}

func (s *scene) register() { s.join(s.vms[s.target.Name], s.target) }

// restartPods sends the pods to the target's node, if it takes them.
func (s *scene) restartPods() {
	s.preferredNode = s.vms[s.target.Name].node
	for _, pod := range s.livePods("web") {
		s.pods.delete(pod.Name, 0)
	}
}

// The operator is down from the deletion on, so only the platform's own drain can save the pods.
func TestNoPodGoesDownWithANodeThatRegistersLate(t *testing.T) {
	for _, on := range []platform{clusterAPI, rancher, topology, gardener} {
		for name, after := range map[string]time.Duration{"before the platform sees the deletion": 0, "in the middle of the commit": ambushLag / 2} {
			t.Run(fmt.Sprint(on, "/", name), func(t *testing.T) {
				t.Parallel()
				ambush{on: on, setUp: withABootingMachine, spring: func(s *scene) {
					s.lag(theControllers, ambushLag/4, "machines")
					s.remove(s.target)
					s.first(&s.onServed, deletedMachine, func(*request) { s.crash(ambushLag) })
					s.run(after)
					s.register()
					s.restartPods()
				}}.lay(t, *seed, succeedsAtSizeTwo)
			})
		}
	}
}

// Cluster API looks for the node once, and does not drain one that registers during a pre-terminate hook.
func TestANodeThatRegistersAfterThePlatformsDrainIsCordoned(t *testing.T) {
	ambush{on: clusterAPI, setUp: withABootingMachine, spring: func(s *scene) {
		s.machines.edit(s.target.Name, func(m *resource) { m.annotate(holdHook, "") })
		s.remove(s.target)
		s.run(ambushLag)
		s.register()
		s.run(time.Second)
		s.restartPods()
		s.run(ambushLag)
		s.machines.edit(s.target.Name, func(m *resource) { delete(m.Annotations, holdHook) })
	}}.lay(t, *seed, succeedsAtSizeTwo)
}

func succeedsAtSizeTwo(t *testing.T, w *world) {
	w.uphold(t)
	if r := w.removals.all()[0]; r.Status.Phase != v1.PhaseSucceeded || w.size() != 2 {
		t.Errorf("it is %s, with a size of %d:\n%s", r.Status.Phase, w.size(), w.story())
	}
}
