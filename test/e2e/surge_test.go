package e2e

import (
	"fmt"
	"testing"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func awaitReplicas(t *testing.T, a *rig.Apps, want int32, marked bool) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(want, " replicas"), func() error {
		d := rig.Must(a.API.AppsV1().Deployments(a.NS).Get(t.Context(), "web", metav1.GetOptions{}))(t)
		return rig.Unless(*d.Spec.Replicas == want && len(d.Labels) > 0 == marked, "it has %d, and labels %v", *d.Spec.Replicas, d.Labels)
	})
}

func TestSurgeMovesASingleReplicaWithNoDowntime(t *testing.T) {
	t.Parallel()
	a := blocked(t, drains, rig.Sandboxed("start-seconds", "1"))
	fewest := a.WatchReady("web")
	a.Run("plan", a.M[0].Node).Want(t, 4, "can never be evicted", "budget "+a.NS+"/web will never allow this", "--surge")
	a.Run("remove", a.M[0].Node, "--yes", "--surge").Want(t, 0, "after a surge of 1 replica")
	a.Expect(rig.Removed(a.M[0]))
	awaitReplicas(t, a, 1, false)
	a.AwaitRunning("web", 1)
	rig.Equal(t, "the fewest ready pods", fewest(), 1)
}

func TestSurgeAcrossTwoRemovalsKeepsEveryReplica(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 3)
	a := p.Apps(p.M[0], p.M[1])
	a.Deployment("web", 4, rig.Sandboxed("start-seconds", "0.5"))
	a.Budget("web", "web", "min 4")
	a.Open(p.M[2])
	fewest := a.WatchReady("web")
	first, second := a.Begin("remove", p.M[0].Node, "--surge"), a.Begin("remove", p.M[1].Node, "--surge")
	first.End(v1.PhaseSucceeded)
	second.End(v1.PhaseSucceeded)
	p.Expect(rig.Removed(p.M[:2]...))
	awaitReplicas(t, a, 4, false)
	rig.Equal(t, "the fewest ready pods", fewest(), 4)
}

func TestSurgeSurvivesACancelAndACrash(t *testing.T) {
	t.Parallel()
	c := isolated()
	p := c.NewPool(t, 2)
	operator := operate(t, c, sandbox.Kubeconfig())
	// No other node is open, so the new pod stays pending for as long as the test likes.
	a := p.Apps(p.M[0])
	a.Deployment("web", 1)
	a.Budget("web", "web", "min 1")
	fewest := a.WatchReady("web")
	surge := func() *rig.Removal {
		r := a.Begin("remove", p.M[0].Node, "--surge", "--allow", "capacity")
		r.Blocked(v1.CauseBudget, "surged from 1 to 2")
		awaitReplicas(t, a, 2, true)
		return r
	}

	a.Run("cancel", surge().Name).Want(t, 0)
	awaitReplicas(t, a, 1, false)
	rig.Eventually(t, "the surged pod to go", func() error { return rig.Unless(len(a.Pods("web")) == 1, "it has not") })

	r := surge()
	operator.Kill()
	a.Open(p.M[1])
	operate(t, c, sandbox.Kubeconfig())
	r.End(v1.PhaseSucceeded)
	awaitReplicas(t, a, 1, false)
	p.Expect(rig.Removed(p.M[0]))
	rig.Equal(t, "the fewest ready pods", fewest(), 1)
}

func TestSurgeDeclinesUnderAnHPA(t *testing.T) {
	t.Parallel()
	a := blocked(t, drains)
	rig.Must(a.API.AutoscalingV2().HorizontalPodAutoscalers(a.NS).Create(t.Context(), &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{Name: "scaler"},
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{MaxReplicas: 3,
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"}},
	}, metav1.CreateOptions{}))(t)
	a.Run("plan", a.M[0].Node, "--surge").Want(t, 4, "no surge: HorizontalPodAutoscaler scaler")
	r := a.Begin("remove", a.M[0].Node, "--surge")
	r.Blocked(v1.CauseBudget, "HorizontalPodAutoscaler scaler")
	awaitReplicas(t, a, 1, false)
	a.Run("cancel", r.Name).Want(t, 0)
}
