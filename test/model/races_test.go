package model

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// races are those that the model has found in nodeshed, each laid as an ambush so that no seed is needed.
var races = []struct {
	name string
	ambush
}{
	{"two members are admitted at once", ambush{on: rancher, setUp: fiveMembers, spring: admissionsReplyLost}},
	{"a scale-up just before the decrement", ambush{on: rancher, setUp: lateRendering, spring: scaledUpOnce(deletedMachine)}},
	{"a scale-up just before the decrement", ambush{on: topology, setUp: lateRendering, spring: scaledUpOnce(deletedMachine)}},
	{"a scale-up just after the decrement", ambush{on: rancher, setUp: lateRendering, spring: scaledUpOnce(loweredOwner)}},
	{"a scale-up just after the decrement", ambush{on: topology, setUp: lateRendering, spring: scaledUpOnce(loweredOwner)}},
}

func TestRacesThatTheModelHasFound(t *testing.T) {
	for _, race := range races {
		t.Run(fmt.Sprint(race.on, "/", race.name), func(t *testing.T) {
			t.Parallel()
			race.lay(t, *seed, func(t *testing.T, w *world) {
				w.uphold(t)
				for _, r := range w.removals.all() {
					if r.Status.Phase != v1.PhaseSucceeded {
						t.Fatalf("%s has not succeeded:\n%s", r.Name, w.story())
					}
				}
			})
		})
	}
}

func fiveMembers(w *world) []*resource { return w.addPool(poolName, 5, etcdRole) }

// admissionsReplyLost has two removals wait behind a third. The operator does not learn that it has admitted one, and admits the other.
func admissionsReplyLost(s *scene) {
	s.teardown = ambushLag / 4
	s.remove(s.bystander)
	s.first(&s.onServed, deletedMachine, func(*request) {})
	s.remove(s.second)
	s.remove(s.target)
	s.run(s.teardown / 2)
	s.lag(theOperator, ambushLag, "noderemovals")
	s.first(&s.onServed, func(r *request) bool {
		return r.landed && r.is(http.MethodPut, "noderemovals") && r.name != "r0" && r.has(`"admitted":true`)
	}, func(r *request) { r.replyLost = true })
}

func loweredOwner(r *request) bool { return r.landed && r.is(http.MethodPatch, "clusters") }

// scaledUpOnce brings the size at its owner back to the deployment's, while two changes are still on their way there.
func scaledUpOnce(moment func(*request) bool) func(*scene) {
	return func(s *scene) {
		s.remove(s.target)
		s.first(&s.onServed, moment, func(r *request) {
			// The operator looks again only after both, and the owner takes them one by one.
			r.replyDelay = 2 * time.Second
			s.after(time.Second, s.scaleUp)
		})
	}
}

// The surge's new pod is on a second removal's node. When the surge ends, the ReplicaSet takes the other pod, which the budget still counts.
func TestNoEvictionUsesTheRoomOfASurgeThatHasEnded(t *testing.T) {
	t.Parallel()
	ambush{on: clusterAPI, setUp: withABlockedPod, spring: func(s *scene) {
		endsSurge := func(r *request) bool {
			return r.is(http.MethodPatch, "deployments") && r.has(`"nodeshed.io/surged-by":null`)
		}
		s.preferredNode = s.vms[s.second.Name].node
		s.request(v1.NodeRemovalSpec{Action: v1.ActionRemove, Drain: v1.DrainSettings{Surge: new(true)}}, s.target)
		s.first(&s.onServed, func(r *request) bool { return r.landed && r.is(http.MethodPost, "pods") }, func(*request) { s.preferredNode = s.vms[s.bystander.Name].node })
		s.onSent = func(r *request) {
			if endsSurge(r) {
				r.refusal = apierrors.NewTooManyRequests("throttled", 0)
			}
		}
		name := s.remove(s.second)
		s.run(ambushLag / 4)
		s.first(&s.onSent, endsSurge, func(*request) { s.disruption.busyUntil = time.Now().Add(ambushLag) })
		s.onSent = func(r *request) {
			if r.is(http.MethodPost, "pods") {
				r.delay = time.Second // the ReplicaSet acts first
			}
		}
		s.run(2 * ambushLag)
		s.cancel(name)
	}}.lay(t, *seed, func(t *testing.T, w *world) { w.uphold(t) })
}

func TestARivalDeletesAMachineBetweenItsMarkAndItsDeletion(t *testing.T) {
	for _, on := range []platform{clusterAPI, gardener} {
		t.Run(string(on), func(t *testing.T) {
			t.Parallel()
			ambush{on: on, spring: func(s *scene) {
				s.remove(s.target)
				s.first(&s.onSent, deletesMachine, func(*request) { s.deleteMachine(s.target) })
			}}.lay(t, *seed, succeedsAtSizeTwo)
		})
	}
}

// clusterctl move pauses a cluster and then copies it, so a pause of ours would stay on the copy for good.
func TestAPoolOfAPausedClusterIsNotTaken(t *testing.T) {
	ambush{on: clusterAPI, spring: func(s *scene) {
		s.remove(s.target)
		s.first(&s.onServed, func(r *request) bool { return r.landed && r.is(http.MethodPatch, "nodes") }, func(*request) {
			s.clusters.edit(clusterName, func(c *resource) { c.Spec.Paused = true })
			s.onSent = func(r *request) {
				if r.has("nodeshed.io/turn") {
					s.problem("the pool was taken in a paused cluster")
				}
			}
		})
	}}.lay(t, *seed, func(t *testing.T, w *world) {
		if r := w.removals.all()[0]; r.Status.Phase != v1.PhaseRefused || !strings.HasPrefix(r.Status.Message, "paused: ") || len(w.problems)+len(w.destroyed()) > 0 {
			t.Errorf("it is %s (%s), with %q:\n%s", r.Status.Phase, r.Status.Message, w.problems, w.story())
		}
	})
}
