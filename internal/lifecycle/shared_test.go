package lifecycle

import (
	"cmp"
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

// sharing is a pool in which one removal commits, a host waits for it, and a guest has joined the host.
type sharing struct {
	holder      v1.NodeRemoval
	host, guest *script
}

func newSharing(t *testing.T) *sharing {
	s := &sharing{holder: build.Running("holder", v1.ActionRemove, v1.StateDetaching, "w-1"), host: request(t, v1.ActionRemove, "w-2"), guest: request(t, v1.ActionRemove, "w-3")}
	s.host.Observation = observation(s.host.Removal, "w-1 w-2 w-3 w-4")
	s.guest.Cluster, s.guest.Workload = s.host.Cluster, s.host.Workload
	s.guest.Removal.Name, s.guest.Removal.UID = "guest", "guest"
	s.holder.Status.Pools = []v1.PoolStatus{{Name: "w", Object: s.host.Cluster.Pool("w").Object, Commit: &v1.Commit{Machines: []types.UID{build.UID("w-1")}}}}
	s.reconcile(s.host, drains+" Lock []")
	s.host.says("waiting for removal holder")
	s.reconcile(s.guest, drains+" Lock []")
	s.guest.says("in one commit with removal r")
	if !s.host.last.Parked || !s.guest.last.Parked {
		t.Fatal("a removal that only waits for another is not parked")
	}
	return s
}

func (s *sharing) reconcile(one *script, want string) {
	one.t.Helper()
	one.Peers = slices.DeleteFunc(s.removals(), func(r v1.NodeRemoval) bool { return r.UID == one.Removal.UID })
	one.reconcile(want)
}

func (s *sharing) removals() []v1.NodeRemoval {
	return []v1.NodeRemoval{s.holder, *s.host.Removal, *s.guest.Removal}
}

func (s *sharing) freePool() { s.holder.Status = v1.NodeRemovalStatus{Phase: v1.PhaseCancelled} }

const (
	looks = "Cordon InspectDrain"
	hosts = looks + " Lock [] Prepare Recheck"
)

func TestRemovalsThatWaitForOnePoolShareItsNextCommit(t *testing.T) {
	s := newSharing(t)
	s.freePool()
	pool := s.host.Cluster.Pool("w")
	wantSize := func(when string) {
		if got := plan.Settled(s.removals(), build.ClusterKey, pool); got != 2 {
			t.Errorf("%s, the pool is to settle at %d, want 2", when, got)
		}
	}
	wantSize("before the commit")
	on(s.host, func(a Commit) {
		if !a.Order.Permits(build.UID("w-2"), build.UID("w-3")) {
			t.Errorf("it permits %v", a.Order.Permitted)
		}
		pool.Desired, pool.Lowered = 2, fleet.Decrements{"r": 2}
		wantSize("after the decrement")
	})
	s.reconcile(s.host, hosts+" Commit! [Deleting] [] Release")
	s.host.says("waiting for removal guest to record")
	wantSize("once the host has settled")
	s.reconcile(s.guest, looks+" [Deleting] []")
	wantSize("once the guest has settled")
	s.reconcile(s.host, "Cordon []")
	for _, one := range []*script{s.host, s.guest} {
		if got := one.Removal.Status.Pools[0]; got.Subtracted != 1 || got.Commit != nil {
			t.Errorf("removal %s ends with %+v", one.Removal.Name, got)
		}
	}
}

func TestAHostWaitsOnlyForRequestsThatAreAMomentBehind(t *testing.T) {
	accepted := func(m v1.MachineStatus) func(*v1.NodeRemoval) {
		return func(r *v1.NodeRemoval) {
			m.State, m.Admitted = cmp.Or(m.State, v1.StateRemoving), true
			r.Status.Phase, r.Status.Machines = v1.PhaseRunning, []v1.MachineStatus{m}
		}
	}
	for name, c := range map[string]struct {
		change func(*v1.NodeRemoval)
		waits  bool
	}{
		"a new one":                 {func(*v1.NodeRemoval) {}, true},
		"one for an empty node":     {accepted(v1.MachineStatus{MachineRef: v1.MachineRef{Pool: "w"}}), true},
		"one that has cordoned it":  {accepted(v1.MachineStatus{MachineRef: v1.MachineRef{Pool: "w"}, State: v1.StateCordoned}), true},
		"one that is about to join": {accepted(v1.MachineStatus{MachineRef: v1.MachineRef{Pool: "w"}, State: v1.StateDetaching}), true},
		"one that has deleted it":   {accepted(v1.MachineStatus{MachineRef: v1.MachineRef{Pool: "w"}, State: v1.StateDeleting}), false},
		"one that has joined a commit": {func(r *v1.NodeRemoval) {
			accepted(v1.MachineStatus{MachineRef: v1.MachineRef{Pool: "w", UID: "joined"}, State: v1.StateDetaching})(r)
			r.Status.Pools = []v1.PoolStatus{{Name: "w", Commit: &v1.Commit{Machines: []types.UID{"joined"}, Host: "another"}}}
		}, false},
		"one with pods to drain":  {accepted(v1.MachineStatus{MachineRef: v1.MachineRef{Pool: "w"}, PodsTotal: 1}), false},
		"one in another pool":     {accepted(v1.MachineStatus{MachineRef: v1.MachineRef{Pool: "x"}}), false},
		"one of another cluster":  {func(r *v1.NodeRemoval) { r.Spec.Cluster = "other" }, false},
		"a dry run":               {func(r *v1.NodeRemoval) { r.Spec.DryRun = true }, false},
		"a drain":                 {func(r *v1.NodeRemoval) { r.Spec.Action = v1.ActionDrain }, false},
		"one that has long stood": {func(r *v1.NodeRemoval) { r.CreationTimestamp.Time = epoch.Add(-2 * gatherFor) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSharing(t)
			s.freePool()
			s.holder.Status.Phase, s.holder.CreationTimestamp.Time = v1.PhasePending, epoch
			c.change(&s.holder)
			if c.waits {
				s.reconcile(s.host, looks)
				s.host.says("the requests that came with it")
				s.host.Now = epoch.Add(gatherFor)
			}
			s.reconcile(s.host, hosts+" Commit! [Deleting] [] Release")
		})
	}
}

func TestAHostDeletesNothingUnlessEveryGuestPassesItsOwnCheck(t *testing.T) {
	for name, change := range map[string]func(guest *v1.NodeRemoval, check *RecheckResult){
		"it is cancelled": func(guest *v1.NodeRemoval, _ *RecheckResult) { guest.Spec.Cancel = true },
		"it is leaving":   func(guest *v1.NodeRemoval, _ *RecheckResult) { guest.Status.Pools[0].Commit.Leaving = true },
		"it is gone":      func(guest *v1.NodeRemoval, _ *RecheckResult) { *guest = v1.NodeRemoval{} },
		"a pod that stays has a budget": func(_ *v1.NodeRemoval, check *RecheckResult) {
			check.Pods.Nodes[build.UID("w-3")] = LiveNode{Node: build.Node("w-3"), Pods: []*corev1.Pod{build.Pod("agent-1", "w-3", build.Pinned)}}
		},
		"a pod has landed": func(_ *v1.NodeRemoval, check *RecheckResult) {
			check.Pods.Nodes[build.UID("w-3")] = LiveNode{Node: build.Node("w-3"), Pods: []*corev1.Pod{build.Pod("late", "w-3")}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSharing(t)
			s.freePool()
			agents := build.Budget("agent", 1, 1, 1)
			s.host.Workload.Budgets[agents.Namespace] = append(s.host.Workload.Budgets[agents.Namespace], agents)
			on(s.host, func(a Recheck) {
				check := s.host.Results.Recheck[a.Pool]
				check.Peers = []v1.NodeRemoval{*s.guest.Removal.DeepCopy()}
				change(&check.Peers[0], check)
			})
			s.reconcile(s.host, hosts+" "+givesBack)
		})
	}
}

func TestAHostsWaiverDoesNotHoldForItsGuest(t *testing.T) {
	s := newSharing(t)
	s.freePool()
	s.host.Cluster.Pool("w").Min, s.host.Removal.Spec.Allow = new(int32(3)), []v1.Guard{v1.GuardPoolMinimum}
	s.reconcile(s.host, hosts+" "+givesBack)
}

func TestAGuestIsGivenBackOnlyOnceItsHostCannotDeleteIt(t *testing.T) {
	s := newSharing(t)
	s.guest.Removal.Spec.Cancel = true
	// The cache has yet to show that the host has listed it.
	on(s.guest, func(a Recheck) {
		host := s.host.Removal.DeepCopy()
		host.Status.Pools[0].Commit.Guests = []v1.Guest{{MachineRef: s.guest.first().MachineRef, Removal: "guest"}}
		s.guest.Results.Recheck[a.Pool].Peers = []v1.NodeRemoval{*host}
	})
	s.reconcile(s.guest, "[] [] Recheck")
	s.reconcile(s.guest, "Recheck [] Undo [Active] Restore [Cancelled]")
}

func TestAGuestWhoseHostIsCancelledGoesOnWithoutIt(t *testing.T) {
	s := newSharing(t)
	s.host.Removal.Spec.Cancel = true
	s.reconcile(s.host, "[] [] Undo [Active] Restore [Cancelled]")
	s.freePool()
	s.reconcile(s.guest, looks+" [] Recheck [] "+deletes)
}

func TestAGuestFailsIfTheDecrementDoesNotReachIt(t *testing.T) {
	s := newSharing(t)
	s.freePool()
	on(s.host, func(a Commit) {
		attempt := s.host.Results.Commit[a.Pool]
		attempt.Subtracted, attempt.Shortfall = 1, "someone took the hook off"
	})
	s.reconcile(s.host, hosts+" Commit! [Deleting] [] Release")
	s.reconcile(s.guest, looks+" [Deleting] []")
	s.guest.destroy("w-3")
	s.reconcile(s.guest, "Refresh GetNodes CleanUp [Deleted] Restore [Failed]")
	s.guest.says("lowered by only 0 for w-3: someone took the hook off")
}

func TestARemovalThatSharingKeepsFailingCommitsAlone(t *testing.T) {
	s := newSharing(t)
	s.guest.Removal.Status.Pools[0].Commit, s.guest.Memory.failedShares = nil, map[string]int{"w": sharedAttempts}
	s.reconcile(s.guest, looks+" "+deletes)
}

func TestNoCommitIsSharedOnceARolloutHasBegun(t *testing.T) {
	s := newSharing(t)
	s.freePool()
	// Each removal alone is within what the rollout can spare.
	s.host.Cluster.Pool("w").OutdatedSlack, s.host.machine("w-2").Outdated, s.host.machine("w-3").Outdated = new(int32(1)), true, true
	s.reconcile(s.host, hosts+" "+givesBack)
	s.reconcile(s.guest, looks+" [] Recheck [] "+deletes)
}

func TestAGuestWhoseMachineCannotBeDeletedDoesNotHoldItsHost(t *testing.T) {
	s := newSharing(t)
	s.freePool()
	s.host.after = func(action Action) {
		if a, ok := action.(Commit); ok {
			attempt := &Attempt{Progress: fleet.Progress{Committed: []types.UID{build.UID("w-2")}, Subtracted: 1}}
			if !a.Order.Abandon {
				attempt.Err = errors.New("a webhook denies it")
			}
			s.host.Results.Commit[a.Pool] = attempt
		} else if a, ok := action.(Prepare); ok && s.host.first().State == v1.StateDeleting {
			s.host.Results.Prepare[a.Pool].Ready = []types.UID{build.UID("w-3")}
		}
	}
	s.reconcile(s.host, hosts+" Commit! [Deleting]")
	s.host.Now = epoch.Add(failingLimit)
	s.reconcile(s.host, "Cordon Prepare Recheck Commit!")
	s.reconcile(s.host, "Cordon Commit [] Release []")
}

func TestAGuestFailsIfItsHostIsDeletedByForceBeforeTheDecrement(t *testing.T) {
	s := newSharing(t)
	s.freePool()
	on(s.host, func(a Commit) { s.host.Results.Commit[a.Pool].Wait = fleet.Wait{For: "waiting for the VM"} })
	s.reconcile(s.host, hosts+" Commit! [Deleting]")
	s.reconcile(s.guest, looks+" [Deleting]")
	*s.host.Removal = v1.NodeRemoval{}
	s.guest.destroy("w-3")
	s.reconcile(s.guest, "[] Recheck [] GetNodes CleanUp [Deleted] Restore [Failed]")
	s.guest.says("may not have been lowered")
}
