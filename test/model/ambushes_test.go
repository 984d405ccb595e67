package model

import (
	"net/http"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/referee"
)

// ambushLag is far longer than anything else takes, so the order of events does not depend on the seed.
const ambushLag = 20 * time.Second

// ambush is the situation that a barrier is there for. These follow those of test/soak.
type ambush struct {
	on      platform
	barrier string
	// lagging is the resource whose watches are late in the machine controllers, if any.
	lagging string
	// setUp makes the pool, if that is not one of three plain machines.
	setUp  func(*world) []*resource
	spring func(*scene)
	// ends is how the first removal ends with the barrier in place, if it does not succeed.
	ends v1.Phase
}

var ambushes = []ambush{
	{on: rancher, barrier: "the wait for earlier scale-downs", setUp: lateRendering, spring: sameMachineByRecipe, ends: v1.PhaseFailed},
	{on: clusterAPI, barrier: "the pool lock", lagging: "machinedeployments", spring: overtakenAtTheDecrement},
	{on: clusterAPI, barrier: "the pause", lagging: "machinedeployments", spring: justRemove},
	{on: clusterAPI, barrier: "the wait for the pause", lagging: "machinedeployments", spring: justRemove},
	{on: clusterAPI, barrier: "the hook", spring: slowAfterDeleting},
	{on: clusterAPI, barrier: "the wait for the phase Deleting", lagging: "machines", spring: justRemove},
	{on: clusterAPI, barrier: "the wait for the set", lagging: "machinesets", spring: justRemove},
	{on: rancher, barrier: "the wait for the deployment", setUp: lateRendering, spring: justRemove},
	{on: clusterAPI, barrier: "the marker in the decrement's write", spring: decrementsReplyLost},

	{on: clusterAPI, barrier: "the marker in the growth's write", setUp: rotatable, spring: growthsReplyLost},
	{on: clusterAPI, barrier: "the voiding of late writes", spring: markLandsAfterACancel, ends: v1.PhaseCancelled},
	{on: clusterAPI, barrier: "the wait for volumes", setUp: withAVolume, spring: justRemove},
	{on: clusterAPI, barrier: "the wait for the drain", setUp: withABlockedPod, spring: removeOrGiveUp, ends: v1.PhaseCancelled},
	{on: rancher, barrier: "the quorum guard", setUp: etcdWithADeadMember, spring: justRemove, ends: v1.PhaseRefused},

	{on: kubeadm, barrier: "the wait for its controller to see the deletion", lagging: "machines", spring: threeToOne},
	{on: kubeadm, barrier: "the wait for its controller to see the size", lagging: "kubeadmcontrolplanes", spring: threeToOne},
	{on: kubeadm, barrier: "the finalizer between its two deletions", spring: downBetweenDeletions},

	{on: gardener, barrier: "the pool lock", spring: overtakenAtTheDeletion},
	{on: gardener, barrier: "the wait for a steady pool", setUp: stalledRollout, spring: removeOrGiveUp, ends: v1.PhaseCancelled},
	{on: gardener, barrier: "the pause", spring: rolloutOnceDeleted},
	{on: gardener, barrier: "the wait for the pause", spring: rolloutOnItsWay, ends: v1.PhaseFailed},
	{on: gardener, barrier: "the fence", spring: justRemove},
	{on: gardener, barrier: "the finalizer", spring: downAfterDeleting},
	{on: gardener, barrier: "the wait for the machine to go", lagging: "machines", spring: justRemove},
	{on: gardener, barrier: "the wait for the set", spring: slowToFollow},
	{on: gardener, barrier: "the bystander guard", lagging: "machines", spring: replaceWhileTheSetChanges, ends: v1.PhaseRefused},
	{on: gardener, barrier: "the marker in the decrement's write", spring: scaledUpAndReplyLost},
}

// scene is a world in which an ambush is laid. Any surplus takes the bystander, which is marked.
type scene struct {
	*world
	t                         *testing.T
	bystander, second, target *resource
}

// lay springs the ambush, and leaves the judging to then.
func (a ambush) lay(t *testing.T, seed uint64, then func(*testing.T, *world)) {
	simulate(t, a.on, seed, func(t *testing.T, w *world) {
		setUp := a.setUp
		if setUp == nil {
			setUp = func(w *world) []*resource { return w.addWorkers(3) }
		}
		machines := setUp(w)
		w.mark(machines[0])
		w.begin()
		if a.lagging != "" {
			w.lag(theControllers, ambushLag, a.lagging)
		}
		a.spring(&scene{w, t, machines[0], machines[1], machines[2]})
		w.until(10*ambushLag, w.allEnded)
		w.run(ambushLag)
		clear(w.lags)
		then(t, w)
	})
}

func (s *scene) reach(what string, done func() bool) {
	if !s.await(done) {
		s.t.Fatalf("the ambush did not get as far as %s:\n%s", what, s.story())
	}
}

// first hands the first request that matches to a fault, and runs the world until then.
func (s *scene) first(hook *func(*request), matches func(*request) bool, fault func(*request)) {
	reached := false
	*hook = func(r *request) {
		if !reached && matches(r) {
			reached = true
			fault(r)
		}
	}
	s.reach("the operator's request", func() bool { return reached })
}

func deletesMachine(r *request) bool { return r.is(http.MethodDelete, "machines") }
func deletedMachine(r *request) bool { return r.landed && deletesMachine(r) }

func lowersDeployment(r *request) bool {
	return r.is(http.MethodPatch, "machinedeployments") && r.has(`/replicas"`)
}

func justRemove(s *scene) { s.remove(s.target) }

func threeToOne(s *scene) { s.remove(s.second, s.target) }

func removeOrGiveUp(s *scene) {
	name := s.remove(s.target)
	s.run(ambushLag)
	s.cancel(name)
}

func slowAfterDeleting(s *scene) {
	s.remove(s.target)
	s.first(&s.onServed, deletedMachine, func(r *request) { r.replyDelay = ambushLag })
}

// sameMachineByRecipe has a rival's scale-down for the target on its way.
func sameMachineByRecipe(s *scene) {
	s.machines.edit(s.bystander.Name, func(m *resource) { delete(m.Annotations, deleteMark) })
	s.mark(s.target)
	s.rival(referee.Mark, "patch", "machines", s.target.Name)
	s.scaleDown()
	s.remove(s.target)
}

// overtakenAtTheDeletion keeps one removal's deletion back while a second removal runs.
func overtakenAtTheDeletion(s *scene) {
	s.remove(s.target)
	s.first(&s.onSent, deletesMachine, func(r *request) { r.delay = ambushLag * 3 / 2 })
	s.remove(s.second)
}

// overtakenAtTheDecrement refuses one removal's writes to the deployment from its decrement on,
// until a lagging controller has had time to act on a second removal's.
func overtakenAtTheDecrement(s *scene) {
	name := s.remove(s.target)
	throttle := func(r *request) { r.refusal = apierrors.NewTooManyRequests("throttled", 0) }
	s.first(&s.onSent, lowersDeployment, throttle)
	s.onSent = func(r *request) {
		if r.is(http.MethodPatch, "machinedeployments") && r.pass.key.Name == name {
			throttle(r)
		}
	}
	s.remove(s.second)
	s.run(4 * ambushLag)
	s.onSent = func(*request) {}
}

func (s *scene) loseTheDecrementsReply() {
	s.first(&s.onServed, func(r *request) bool { return r.landed && lowersDeployment(r) }, func(r *request) { r.replyLost = true })
}

func decrementsReplyLost(s *scene) {
	s.remove(s.target)
	s.loseTheDecrementsReply()
}

func scaledUpAndReplyLost(s *scene) {
	s.remove(s.target)
	s.first(&s.onServed, deletedMachine, func(*request) { s.scaleUp() })
	s.loseTheDecrementsReply()
}

func rolloutOnceDeleted(s *scene) {
	s.remove(s.target)
	s.first(&s.onServed, deletedMachine, func(*request) { s.rollOut("v2") })
}

// rolloutOnItsWay has MCM's new set arrive while the target's VM would be going. Lag would not do, since MCM reads a deployment past its cache.
func rolloutOnItsWay(s *scene) {
	s.setCreation, s.teardown = ambushLag/4, ambushLag
	s.rollOut("v2")
	s.run(time.Second)
	s.remove(s.target)
}

// slowToFollow keeps MCM from passing the new size on. With mere lag, a change of the set would wake it in time or not, by the seed.
func slowToFollow(s *scene) {
	s.remove(s.target)
	s.first(&s.onSent, lowersDeployment, func(*request) { s.mcmDeployments.busyUntil = time.Now().Add(ambushLag) })
}

// replaceWhileTheSetChanges has someone write to the set, which makes MCM count its machines again.
func replaceWhileTheSetChanges(s *scene) {
	s.request(v1.NodeRemovalSpec{Action: v1.ActionReplace}, s.target)
	s.reach("a replacement", func() bool {
		return s.allEnded() || slices.ContainsFunc(s.machines.all(), func(m *resource) bool { return !slices.Contains(s.record.Machines, m.Name) })
	})
	s.sets.edit(ownerOf(s.target), func(set *resource) { set.annotate("example.com/touched", "true") })
}

func downAfterDeleting(s *scene) {
	s.remove(s.target)
	s.first(&s.onServed, deletedMachine, func(*request) { s.crash(ambushLag) })
}

func downBetweenDeletions(s *scene) {
	threeToOne(s)
	s.reach("the first member's leaving", func() bool { return s.vms[s.second.Name].leaving || s.vms[s.target.Name].leaving })
	s.crash(ambushLag)
}

// markLandsAfterACancel freezes an operator with its mark on the way. It wakes after another has cancelled the removal.
func markLandsAfterACancel(s *scene) {
	name := s.remove(s.target)
	s.first(&s.onSent, func(r *request) bool { return r.is(http.MethodPatch, "machines") }, func(*request) {
		s.operator.frozenUntil = time.Now().Add(ambushLag)
	})
	s.cancel(name)
	s.startOperator()
}

func lateRendering(w *world) []*resource {
	machines := w.addWorkers(3)
	w.lag(theOwner, ambushLag, "clusters")
	return machines
}

func stalledRollout(w *world) []*resource {
	machines := w.addWorkers(3)
	w.rollOut(brokenImage)
	return machines
}

func withAVolume(w *world) []*resource {
	machines := w.addWorkers(3)
	w.preferredNode, w.detach = w.vms[machines[2].Name].node, ambushLag
	w.addStatefulSet()
	return machines
}

func withABlockedPod(w *world) []*resource {
	machines := w.addWorkers(3)
	w.preferredNode = w.vms[machines[2].Name].node
	w.addDeployment("web", 1)
	w.addBudget("web", 1)
	return machines
}

func etcdWithADeadMember(w *world) []*resource {
	machines := w.addPool(poolName, 3, etcdRole)
	w.setRunning(w.vms[machines[0].Name], false)
	w.letDeathsShow()
	return machines
}
