package lifecycle

import (
	"testing"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/check"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

const starts = "Lock [] Cordon [Cordoned] [Draining] InspectDrain [Detaching] " + deletes

func TestAMachineStaysInServiceUntilItsWindow(t *testing.T) {
	s := request(t, v1.ActionRemove, "w-1")
	s.Removal.Spec.Windows = v1.Windows{{Start: "22:00", End: "04:00", TimeZone: "asia/tokyo"}}
	s.reconcile("Review [Running]")
	s.says("waiting for the next window")
	if s.Now = s.last.WakeAt; !s.Now.Equal(time.Unix(13*3600, 0)) {
		t.Fatalf("it wakes at %s", s.Now.UTC())
	}
	s.reconcile(starts)
}

func TestMaxUnavailableCountsAMachineThatIsDownForAnyReason(t *testing.T) {
	s := request(t, v1.ActionReplace, "w-1")
	s.Removal.Spec.MaxUnavailable = new(int32(1))
	s.Workload.Nodes["w-2"].Spec.Unschedulable = true
	s.reconcile("Review [Running]")
	s.says("down already: w-2")
	s.Workload.Nodes["w-2"].Spec.Unschedulable = false
	s.reconcile(starts)
}

func TestChecksMustKeepPassing(t *testing.T) {
	s := request(t, v1.ActionRemove, "w-1")
	s.Policies = []v1.PoolPolicy{build.Policy("p", v1.PoolPolicySpec{Checks: []v1.Check{{Name: "c", APIVersion: "v1", Kind: "Node", Expression: "true"}}})}
	s.play()
	step := func(want string) {
		t.Helper()
		s.Now = s.last.WakeAt
		s.reconcile(want)
	}
	step("RunChecks")

	// One failure, and the five seconds start again.
	on(s, func(a RunChecks) {
		s.Results.RunChecks[a.Pool].Failure = &check.Failure{Object: "Volume a/b", Message: "it is degraded"}
	})
	step("RunChecks")
	if b := s.first().Blockers; len(b) != 1 || b[0].Cause != v1.CauseCheck || b[0].Object != "Volume a/b" {
		t.Fatalf("the blockers are %+v", b)
	}
	for range 3 {
		step("RunChecks")
	}
	if step("RunChecks " + starts); s.Now.Sub(epoch) != 11*time.Second {
		t.Errorf("it started after %s", s.Now.Sub(epoch))
	}
}

func TestALostConnectionSkipsNoCheck(t *testing.T) {
	s := request(t, v1.ActionRemove, "w-1")
	s.Removal.Spec.MaxUnavailable = new(int32(1))
	s.Policies = []v1.PoolPolicy{build.Policy("p", v1.PoolPolicySpec{Checks: []v1.Check{{Name: "c", APIVersion: "v1", Kind: "Node", Expression: "true"}}})}
	s.play()
	s.Workload, s.Connected = nil, false
	if s.play(); s.first().Admitted {
		t.Error("it has its turn")
	}
}
