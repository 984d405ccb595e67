package model

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	for name, meanwhile := range map[string]func(*scene){
		"nothing else happens":           func(*scene) {},
		"the removal is cancelled":       func(s *scene) { s.cancel("r0") },
		"the Machine is slow to name it": func(s *scene) { s.lag(theOperator, ambushLag/4, "machines") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ambush{on: clusterAPI, setUp: withABootingMachine, spring: func(s *scene) {
				s.machines.edit(s.target.Name, func(m *resource) { m.annotate(holdHook, "") })
				s.remove(s.target)
				s.run(ambushLag)
				meanwhile(s)
				s.run(time.Second)
				s.register()
				s.run(time.Second)
				s.restartPods()
				s.run(ambushLag)
				s.machines.edit(s.target.Name, func(m *resource) { delete(m.Annotations, holdHook) })
			}}.lay(t, *seed, func(t *testing.T, w *world) { w.uphold(t) })
		})
	}
}

// Cluster API deletes a Machine's Node by name for as long as that Machine exists, so the VM must keep the name taken.
func TestAVMWhoseNodeWasDeletedStaysUntilTheSizeIsLowered(t *testing.T) {
	ambush{on: clusterAPI, spring: func(s *scene) {
		s.nodes.delete(s.vms[s.target.Name].node, 0)
		s.remove(s.target)
		s.first(&s.onServed, deletedMachine, func(*request) { s.crash(ambushLag) })
		s.run(ambushLag / 2)
		if gone := s.destroyed(); len(gone) > 0 {
			s.t.Errorf("%v went while the operator was down", gone)
		}
	}}.lay(t, *seed, func(t *testing.T, w *world) {
		if r := w.removals.all()[0]; r.Status.Phase != v1.PhaseSucceeded {
			t.Errorf("it is %s:\n%s", r.Status.Phase, w.story())
		}
	})
}

// On bare metal, a host comes back under its old provider ID.
func TestAHostThatIsUsedAgainIsNotCordonedForItsOldMachine(t *testing.T) {
	ambush{on: clusterAPI, setUp: withABootingMachine, spring: func(s *scene) {
		s.addFinalizer(s.target.Name, "example.com/slow")
		s.remove(s.target)
		s.run(ambushLag)
		node := s.nodes.all()[0].DeepCopy()
		node.ObjectMeta, node.Spec.ProviderID = metav1.ObjectMeta{Name: "again"}, s.vms[s.target.Name].providerID()
		s.nodes.create(node)
	}}.lay(t, *seed, func(t *testing.T, w *world) {
		if len(w.destroyed()) != 1 || w.nodes.get("again").Spec.Unschedulable {
			t.Errorf("the VM has stayed, or the host is cordoned:\n%s", w.story())
		}
	})
}

// Pods that nobody evicts never give up their volumes.
func TestVolumesAreNotAwaitedWhereSomeoneElseHasTurnedThePlatformsDrainOff(t *testing.T) {
	ambush{on: rancher, setUp: withABootingMachine, spring: func(s *scene) {
		s.machines.edit(s.target.Name, func(m *resource) { m.annotate(excludeDrain, "true") })
		s.lag(theControllers, ambushLag/4, "machines")
		s.request(v1.NodeRemovalSpec{Action: v1.ActionRemove, Drain: v1.DrainSettings{Enabled: new(true)}}, s.target)
		s.first(&s.onServed, deletedMachine, func(*request) { s.crash(ambushLag) })
		s.register()
		s.restartPods()
		s.addStatefulSet()
	}}.lay(t, *seed, func(t *testing.T, w *world) {
		if !w.allEnded() {
			t.Errorf("it hangs:\n%s", w.story())
		}
	})
}

func succeedsAtSizeTwo(t *testing.T, w *world) {
	w.uphold(t)
	if r := w.removals.all()[0]; r.Status.Phase != v1.PhaseSucceeded || w.size() != 2 {
		t.Errorf("it is %s, with a size of %d:\n%s", r.Status.Phase, w.size(), w.story())
	}
}
