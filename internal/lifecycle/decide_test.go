package lifecycle

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// In these traces, Commit! is one that permits a deletion, and [] a saved status with no new state.
const (
	drains    = "Review [Running] Cordon [Cordoned] [Draining] InspectDrain [Detaching]"
	prepares  = "Cordon InspectDrain Lock [] Prepare Recheck"
	deletes   = "Lock [] Prepare Recheck Commit! [Deleting] [] Release []"
	givesBack = "Commit [] Release []"
)

func TestARemovalFromRequestToEnd(t *testing.T) {
	s := request(t, v1.ActionRemove, "w-1")
	s.reconcile(drains + " " + deletes)
	s.destroy("w-1")
	s.reconcile("Refresh GetNodes CleanUp [Deleted] Restore [Succeeded]")
	s.says("deleted w-1")
}

func TestADrainEndsOnlyOnceTheServerShowsNoPod(t *testing.T) {
	s := request(t, v1.ActionDrain, "w-1")
	on(s, func(ListPods) {
		s.Results.ListPods.Nodes[build.UID("w-1")] = LiveNode{Node: build.Node("w-1"), Pods: []*corev1.Pod{build.Pod("late", "w-1")}}
	})
	s.reconcile(drains + " ListPods")
	s.reconcile("Cordon InspectDrain ListPods [Drained] BeginMaintenance Restore [Succeeded]")
}

func TestAReplacementEndsWithAHealthyNewMachine(t *testing.T) {
	s := request(t, v1.ActionReplace, "w-1")
	s.reconcile(drains + " " + deletes)
	s.destroy("w-1")
	s.Cluster.Pool("w").Desired++
	s.reconcile("Refresh GetNodes CleanUp [Deleted]")
	s.says("waiting for its replacement")
	s.Cluster.Machines, s.Workload.Nodes["w-4"] = append(s.Cluster.Machines, build.Machine("w-4")), build.Node("w-4")
	s.reconcile("Lock [] Restore Refresh [Succeeded]")
}

func TestAPoolIsDeletedAfterItsMachinesAndOnlyIfItIsEmpty(t *testing.T) {
	for grown, want := range map[int32]string{0: "[] DeletePool", 1: "[] Restore [Failed]"} {
		s := request(t, v1.ActionDeletePool)
		s.Observation = observation(s.Removal, "w-1 x-1")
		s.Removal.Spec.Pool = &v1.Target{Name: "w"}
		s.reconcile(drains + " " + deletes)
		s.destroy("w-1")
		s.Cluster.Pool("w").Desired += grown
		s.reconcile("Refresh GetNodes CleanUp [Deleted] " + want)
	}
}

func TestAnAdoptedMachineIsHandedBackUnderTheLock(t *testing.T) {
	s := request(t, v1.ActionAdopt, "w-1")
	s.machine("w-1").Deleting, s.machine("w-1").PolicyAnnotations.Hook = true, true
	s.reconcile(drains + " ListPods Lock HandBack [Deleting]")
}

func TestNothingIsDeletedUnlessTheLastCheckPasses(t *testing.T) {
	for name, c := range map[string]struct {
		change     func(*script, *RecheckResult)
		want, says string
	}{
		"a pod has landed": {func(_ *script, check *RecheckResult) {
			check.Pods.Nodes[build.UID("w-1")] = LiveNode{Node: build.Node("w-1"), Pods: []*corev1.Pod{build.Pod("late", "w-1")}}
		}, givesBack, "detaching"},
		"the pods cannot be read": {func(_ *script, check *RecheckResult) { check.Pods.Err = workload.ErrNoAnswer }, givesBack, "no answer"},
		"the dry run fails": {func(_ *script, check *RecheckResult) {
			check.Resizes = plan.Resizes{"w": errors.New("the webhook is down")}
		}, givesBack, "the webhook is down"},
		"the management cluster fails": {func(_ *script, check *RecheckResult) { check.Err = errors.New("500") }, "", "500"},
		"a guard now refuses": {func(s *script, _ *RecheckResult) { s.Cluster.Pool("w").Min = new(int32(3)) },
			"[] " + givesBack + " Undo [Active] Restore [Refused]", "pool-minimum"},
		"the size's owner has just failed to reconcile": {func(s *script, _ *RecheckResult) {
			s.machine("w-1").Objections = []fleet.Objection{{Guard: v1.GuardResize, Message: "cannot render"}}
		}, givesBack, "detaching"},
		"someone else has deleted it": {func(s *script, _ *RecheckResult) { s.machine("w-1").Deleting = true },
			givesBack + " [] Undo [Active] Restore [Failed]", "someone else deleted w-1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := at(t, v1.ActionRemove, v1.StateDetaching)
			on(s, func(a Recheck) { c.change(s, s.Results.Recheck[a.Pool]) })
			want := prepares
			if c.want != "" {
				want += " " + c.want
			}
			s.reconcile(want)
			s.says(c.says)
		})
	}
}

func TestACheckThatAnotherActionHasFollowedIsMadeAgain(t *testing.T) {
	s := at(t, v1.ActionRemove, v1.StateDetaching)
	on(s, func(a Recheck) { s.Results.Recheck[a.Pool].Stale = true })
	s.reconcile(prepares + " Recheck Commit! [Deleting] [] Release []")
}

func TestASetbackIsProbedWhileThePoolIsFree(t *testing.T) {
	s := at(t, v1.ActionRemove, v1.StateDetaching)
	fail := func(a Recheck) { s.Results.Recheck[a.Pool].Pods.Err = workload.ErrNoAnswer }
	on(s, fail)
	s.reconcile(prepares + " " + givesBack)
	s.reconcile("Cordon InspectDrain")
	s.Now = s.last.WakeAt
	on(s, fail)
	s.reconcile("Cordon InspectDrain Recheck")
	s.Now = s.Now.Add(recheckAfter)
	s.reconcile("Cordon InspectDrain Recheck " + deletes)
}

func TestACommitThatWaitsAsksAgainOnlyWhenItsPoolChanges(t *testing.T) {
	s := at(t, v1.ActionRemove, v1.StateDetaching)
	on(s, func(a Prepare) {
		s.Results.Prepare[a.Pool].Progress = fleet.Progress{Wait: fleet.Wait{For: "waiting for the pool to pause"}}
	})
	s.reconcile("Cordon InspectDrain Lock [] Prepare")
	s.reconcile("Cordon InspectDrain")
	s.says("waiting for the pool to pause")
	s.Cluster.Pool("w").Revision++
	s.reconcile("Cordon InspectDrain Prepare Recheck Commit! [Deleting] [] Release []")
}

func TestTheNextMemberOfAnAtomicBatchWaitsForTheOthersToBeHealthy(t *testing.T) {
	s := request(t, v1.ActionRemove, "kubeadm-4", "kubeadm-5")
	s.Observation = observation(s.Removal, "kubeadm-1 kubeadm-2 kubeadm-3 kubeadm-4 kubeadm-5 w-1")
	both := []types.UID{build.UID("kubeadm-4"), build.UID("kubeadm-5")}
	on(s, func(a Commit) { s.Results.Commit[a.Pool].Wait = fleet.Wait{For: "waiting for the control plane"} })
	s.reconcile(drains + " Lock [] Prepare Recheck Commit! [Deleting]")

	s.after = func(action Action) {
		if a, ok := action.(Commit); ok {
			progress := fleet.Progress{Committed: both, Subtracted: 2}
			if !a.Order.Permits(both[1]) {
				progress.Next, progress.Wait = both[1], fleet.Wait{For: "checking"}
			}
			s.Results.Commit[a.Pool].Progress = progress
		}
	}
	s.machine("kubeadm-1").Healthy = false
	s.reconcile("Cordon Commit Recheck")
	s.says("kubeadm-1 must be healthy again")
	s.machine("kubeadm-1").Healthy = true
	s.reconcile("Cordon Commit Recheck Commit! [] Release []")
}

func TestATimeoutCountsFromTheStoredStart(t *testing.T) {
	for then, want := range map[v1.OnTimeout]string{
		v1.OnTimeoutCancel:  "Cordon InspectDrain [] Undo [Active] Restore [Cancelled]",
		v1.OnTimeoutProceed: "Cordon InspectDrain Evict [Detaching] " + deletes,
	} {
		s := at(t, v1.ActionRemove, v1.StateDraining)
		s.blocked, s.Removal.Spec.Drain = true, v1.DrainSettings{Timeout: &metav1.Duration{Duration: time.Second}, OnTimeout: then}
		s.reconcile("Cordon InspectDrain Evict")
		s.says("its budget allows nothing")
		if s.Now, s.Memory = s.last.WakeAt, (Memory{}); !s.Now.Equal(epoch.Add(time.Second)) {
			t.Fatalf("with %s it wakes after %s", then, s.Now.Sub(epoch))
		}
		s.reconcile(want)
	}
}

func TestAMachineThatWaitsAtAGateTakesNoLock(t *testing.T) {
	s := request(t, v1.ActionReplace, "w-1")
	ahead := build.Running("ahead", v1.ActionRemove, v1.StateDraining, "w-2")
	ahead.Status.Machines[0].Admitted = true
	s.Peers, s.Policies = []v1.NodeRemoval{ahead}, []v1.PoolPolicy{build.Policy("one", v1.PoolPolicySpec{MaxParallel: new(int32(1))})}
	s.reconcile("Review [Running]")
	s.reconcile("")
	s.says("waiting for w-2")
	s.Peers = nil
	s.reconcile("Lock [] Cordon [Cordoned] [Draining] InspectDrain [Detaching] " + deletes)
}

func TestAFailedActionIsShownAndNotRepeatedInTheSameReconcile(t *testing.T) {
	conflict := apierrors.NewConflict(schema.GroupResource{}, "w-1", nil)
	for err, says := range map[error]string{errors.New("500"): "w-1: 500", conflict: "accepted"} {
		s := request(t, v1.ActionRemove, "w-1")
		on(s, func(a Cordon) { s.Results.Cordon[a.Nodes[0].Machine] = CordonResult{Err: err} })
		s.reconcile("Review [Running] Cordon")
		if s.says(says); !errors.Is(s.last.Err, err) {
			t.Errorf("the decision's error is %v, want %v", s.last.Err, err)
		}
	}
}

func TestAnUnconfirmedRemovalNeverStarts(t *testing.T) {
	s := request(t, v1.ActionRemove, "w-1")
	s.Removal.Annotations = map[string]string{v1.AnnotationUnconfirmed: "true"}
	s.reconcile("")
	s.Now = s.last.WakeAt
	s.reconcile("[Cancelled]")
	s.says("nothing was changed")
}

func TestAPoolWithoutASizeOnlyLosesTheMachine(t *testing.T) {
	s := at(t, v1.ActionRemove, v1.StateDetaching)
	s.Cluster.Pool("w").Size = fleet.Unsupported("pool w has no size")
	on(s, func(a Commit) {
		if s.Results.Commit["w"].Subtracted = 0; a.Order.Shrink {
			t.Error("the platform is asked to lower the size")
		}
	})
	s.play()
	s.destroy("w-1")
	if s.play(); s.Removal.Status.Phase != v1.PhaseSucceeded {
		t.Errorf("it is %s: %s", s.Removal.Status.Phase, s.Removal.Status.Message)
	}
}
