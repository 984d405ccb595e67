package e2e

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func TestATimeoutCancelsByDefault(t *testing.T) {
	t.Parallel()
	a := blocked(t, drains)
	a.Run("remove", a.M[0].Node, "--yes", "--drain-timeout", "2s").Want(t, 1, "expected to block", "timed out after 2s", "budget "+a.NS+"/web")
	a.Expect(rig.Outcome{})
}

func TestATimeoutChangedMidDrainTakesEffect(t *testing.T) {
	t.Parallel()
	a := blocked(t, drains, rig.Sandboxed("stop-seconds", "3600"))
	pod := a.Pods("web")[0]
	r := a.Begin("remove", a.M[0].Node, "--drain-timeout", "1h")
	r.Blocked(v1.CauseBudget, "never")
	w := rig.Must(a.API.CoreV1().Pods(a.NS).Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + pod.Name}))(t)
	a.Run("edit", r.Name, "--drain-timeout", "1s", "--on-timeout", "delete-pods", "--grace-period", "2s").Want(t, 0)
	r.End(v1.PhaseSucceeded)
	r.Event("BudgetOverridden", pod.Name+" (budget "+a.NS+"/web)")
	for e := range w.ResultChan() {
		if grace := e.Object.(metav1.Object).GetDeletionGracePeriodSeconds(); grace != nil {
			rig.Equal(t, "the grace period", *grace, 2)
			break
		}
	}
	a.Expect(rig.Removed(a.M[0]))
}

func TestProceedDeletesTheMachineWithItsPods(t *testing.T) {
	t.Parallel()
	a := blocked(t, drains)
	pod := a.Pods("web")[0].Name
	r := a.Begin("remove", a.M[0].Node, "--drain-timeout", "2s", "--on-timeout", "proceed")
	m := r.End(v1.PhaseSucceeded).Status.Machines[0]
	rig.Equal(t, "it waited out the timeout", m.Since(v1.StateDeleting).Sub(m.Since(v1.StateDraining)) >= 2*time.Second, true)
	r.Event("BudgetOverridden", pod)
	rig.Equal(t, "pods on the destroyed VM", a.Events("destroyed")[0].Pods, []string{a.NS + "/" + pod})
}

func TestDisableEvictionDeletesFromTheStart(t *testing.T) {
	t.Parallel()
	a := blocked(t, drains)
	a.Run("remove", a.M[0].Node, "--yes", "--disable-eviction").Want(t, 0, "past budget "+a.NS+"/web")
	evictions, deletions := a.Requests()
	rig.Equal(t, "evictions and deletions", []int{len(evictions), len(deletions)}, "[0 1]")
	a.Expect(rig.Removed(a.M[0]))
}

func TestThePlatformsTimeoutMeansProceedBehindAGuard(t *testing.T) {
	t.Parallel()
	for _, c := range []platform{{"v1beta2", drains}, {"v1beta1", beta}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			a := blocked(t, c.Cluster)
			a.Patch(t, rig.DeploymentKind, a.Name, `{"spec":{"template":{"spec":{"deletion":{"nodeDrainTimeoutSeconds":2}}}}}`)
			rig.Eventually(t, "the timeout to reach the machine", func() error {
				r := a.Run("plan", a.M[0].Node)
				return rig.Unless(r.Code == 3, "plan exits with %d", r.Code)
			})
			a.Run("remove", a.M[0].Node, "--yes").Want(t, 3, "undrained", "drain-timeout=2s (platform)", "on-timeout=proceed (platform)", a.NS+"/web")
			// Half of the platform's pair is not inherited.
			if out := a.Run("plan", a.M[0].Node, "--drain-timeout", "1m").Want(t, 4, "after 1m: cancel").Stdout; strings.Contains(out, "proceed") {
				t.Errorf("the platform's proceed was inherited alone:\n%s", out)
			}
			a.Run("remove", a.M[0].Node, "--yes", "--allow", "undrained").Want(t, 0)
			a.Expect(withCasualties(a.M[0]))
		})
	}
}

func TestARestartDoesNotMoveTheDeadline(t *testing.T) {
	t.Parallel()
	c := isolated()
	a := blocked(t, c)
	first := operate(t, c, sandbox.Kubeconfig())
	r := a.Begin("remove", a.M[0].Node, "--drain-timeout", "1h")
	since := r.Blocked(v1.CauseBudget, "never").Since
	began := r.Get().Status.Machines[0].Since(v1.StateDraining)
	first.Kill()

	// The deadline passes while no operator runs, so the next must not drain at all: the budget is gone by then.
	a.Run("edit", r.Name, "--drain-timeout", "5s").Want(t, 0)
	a.Run("status", r.Name).Want(t, 0, "No operator has seen")
	rig.Equal(t, "the blocker's time", r.Get().Status.Machines[0].Blockers[0].Since, since)
	rig.Eventually(t, "the deadline", func() error { return rig.Unless(time.Since(began) > 5*time.Second, "it is ahead") })
	a.DropBudget("web")
	operate(t, c, sandbox.Kubeconfig())
	done := r.End(v1.PhaseCancelled, "timed out after 5s")
	rig.Equal(t, "the drain's start", done.Status.Machines[0].Since(v1.StateDraining), began)
	rig.Equal(t, "evictions", len(a.Evicted()), 0)
	a.Expect(rig.Outcome{})
}

func TestAnEvictionThatHangsDoesNotMoveTheDeadline(t *testing.T) {
	a, target, spare := scene(t)
	a.Deployment("web", 1)
	a.Open(spare)
	// The webhook notes whether the pod was deleted while it still held the eviction.
	var asked atomic.Int32
	var outrun atomic.Bool
	pods := a.API.CoreV1().Pods(a.NS)
	name := a.Pods("web")[0].Name
	intercept(t, a, func(abandoned <-chan struct{}) *admissionv1.AdmissionResponse {
		asked.Add(1)
		for {
			if _, err := pods.Get(t.Context(), name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
				outrun.Store(true)
				return &admissionv1.AdmissionResponse{}
			}
			select {
			case <-abandoned:
				return &admissionv1.AdmissionResponse{}
			case <-time.After(200 * time.Millisecond):
			}
		}
	})
	a.Begin("remove", target.Node, "--drain-timeout", "3s", "--on-timeout", "delete-pods").End(v1.PhaseSucceeded)
	rig.Equal(t, "evictions sent", asked.Load(), 1)
	rig.Equal(t, "the timeout acted while the eviction hung", outrun.Load(), true)
}
