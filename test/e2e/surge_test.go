package e2e

import (
	"fmt"
	"testing"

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

const hpaOfWeb = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
	spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`

// minimumOf reads an autoscaler's minimum and its labels.
func minimumOf(a *rig.Apps, resource, field string) string {
	a.T.Helper()
	return a.Kubectl("", "--context", a.Server, "-n", a.NS, "get", resource, "web", "-o", "jsonpath=min {.spec."+field+"} {.metadata.labels}").Want(a.T, 0).Stdout
}

func TestSurgeRaisesAnAutoscalersMinimumAndRestoresIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ resource, field, manifest string }{
		"HPA": {"hpa", "minReplicas", hpaOfWeb},
		"KEDA": {"scaledobject", "minReplicaCount", `{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: web},
			spec: {maxReplicaCount: 3, scaleTargetRef: {name: web}, triggers: [{type: cron, metadata: {}}]}}`},
	} {
		t.Run(name, func(t *testing.T) {
			a, target, spare := pair(t)
			a.Deployment("web", 1, rig.Sandboxed("start-seconds", "1"))
			a.Kubectl(c.manifest, "--context", a.Server, "-n", a.NS, "create", "--validate=false", "-f", "-").Want(t, 0)
			rig.Eventually(t, "the HPA", func() error {
				return rig.Unless(len(rig.Must(a.API.AutoscalingV2().HorizontalPodAutoscalers(a.NS).List(t.Context(), metav1.ListOptions{}))(t).Items) == 1, "it is missing")
			})
			before, fewest := minimumOf(a, c.resource, c.field), a.WatchReady("web")

			// No other node is open, so under a budget the surge lasts.
			a.Budget("web", "web", "min 1")
			r := a.Begin("remove", target.Node, "--surge", "--allow", "capacity")
			r.Blocked(v1.CauseBudget, "is Pending")
			rig.Contains(t, minimumOf(a, c.resource, c.field), "min 2 ", "nodeshed.io/surged-by")
			a.Run("cancel", r.Name).Want(t, 0)
			rig.Equal(t, "after a cancel", minimumOf(a, c.resource, c.field), before)
			// With no metrics, the HPA never takes back a replica that it added while its minimum was still up.
			rig.Eventually(t, "one replica", func() error {
				a.Kubectl("", "--context", a.Server, "-n", a.NS, "scale", "deployment/web", "--replicas=1").Want(t, 0)
				hpa := rig.Must(a.API.AutoscalingV2().HorizontalPodAutoscalers(a.NS).List(t.Context(), metav1.ListOptions{}))(t).Items[0]
				return rig.Unless(*hpa.Spec.MinReplicas == 1 && len(a.Pods("web")) == 1, "there are more")
			})

			a.DropBudget("web")
			a.Open(spare)
			a.Run("remove", target.Node, "--yes", "--surge").Want(t, 0, "after a surge of 1 replica")
			rig.Equal(t, "after the removal", minimumOf(a, c.resource, c.field), before)
			rig.Equal(t, "the fewest ready pods", fewest(), 1)
		})
	}
}

func TestSurgeNeverDoublesASingleton(t *testing.T) {
	a, target, spare := pair(t)
	a.Workload("recreated", "replicas: 1", "strategy: Recreate", "minAvailable: 1")
	a.Deployment("mounted", 1, a.Volume("data", nil))
	a.Open(spare)
	a.Run("plan", target.Node, "--surge").Want(t, 4, "no surge: its strategy is Recreate", "no surge: its claim data is ReadWriteOnce")
	r := a.Begin("remove", target.Node, "--surge")
	r.Blocked(v1.CauseBudget, "no surge: its strategy is Recreate")
	a.DropBudget("recreated")
	r.End(v1.PhaseSucceeded)
	for _, w := range a.Writes(t, a.Server, a.NS) {
		if w.Ours() && w.ObjectRef.Resource == "deployments" {
			t.Errorf("nodeshed wrote to Deployment %s", w.ObjectRef.Name)
		}
	}
}

func TestASurgeWithNoRoomGivesWayToTheDowntimeThatThePlanShowed(t *testing.T) {
	a, target, _ := scene(t)
	a.Deployment("web", 1)
	a.Budget("web", "web", "max 1") // which the surge's Pending pod closes
	a.Run("drain", target.Node, "--yes", "--surge", "--protect", "downtime").Want(t, 3, "Refused by downtime")
	a.Run("drain", target.Node, "--yes", "--surge").Want(t, 0, "the pod that a surge adds may find no node", "This takes down Deployment "+a.NS+"/web.")
	awaitReplicas(t, a, 1, false)
}
