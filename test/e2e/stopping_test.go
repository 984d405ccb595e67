package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func graceOf(seconds int64) rig.Option {
	return func(t *corev1.PodTemplateSpec) { t.Spec.TerminationGracePeriodSeconds = &seconds }
}

func TestAPodBehindAClosedBudgetIsAskedForSlowly(t *testing.T) {
	t.Parallel()
	a := blocked(t, drains)
	r := a.Begin("remove", a.M[0].Node)
	var evictions []rig.Write
	rig.Eventually(t, "three evictions", func() error {
		evictions, _ = a.Requests()
		return rig.Unless(len(evictions) >= 3, "there are %d", len(evictions))
	})
	for i, e := range evictions[1:] {
		if gap := e.Time.Sub(evictions[i].Time); gap < 5*time.Second || e.ResponseStatus.Code != http.StatusTooManyRequests {
			t.Errorf("an eviction came %s after the last, and was answered %d", gap, e.ResponseStatus.Code)
		}
	}
	a.Run("cancel", r.Name).Want(t, 0)
}

// swallowEvictions has the API server turn each eviction in the namespace into a dry run, which it answers with 201.
func swallowEvictions(t *testing.T, a *rig.Apps) {
	a.Kubectl(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: %s}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}]
  mutations:
  - {patchType: JSONPatch, jsonPatch: {expression: '[JSONPatch{op: "add", path: "/deleteOptions/dryRun", value: ["All"]}]'}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s}}
`, a.NS), "--context", a.Server, "create", "--validate=false", "-f", "-").Want(t, 0)
	t.Cleanup(func() {
		_ = a.API.AdmissionregistrationV1().MutatingAdmissionPolicies().Delete(context.Background(), a.NS, metav1.DeleteOptions{})
	})
	rig.Eventually(t, "the policy to be in force", func() error {
		probe := a.Pod(rig.Unique("probe"), func(p *corev1.PodTemplateSpec) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "test"}} })
		rig.Check(t, a.API.PolicyV1().Evictions(a.NS).Evict(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: a.NS, Name: probe.Name},
			DeleteOptions: &metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}}))
		_, err := a.API.CoreV1().Pods(a.NS).Get(t.Context(), probe.Name, metav1.GetOptions{})
		return err
	})
}

func TestAnEvictionThatLeavesThePodIsRepeatedShownAndOverridden(t *testing.T) {
	t.Parallel()
	for says, swallow := range map[string]func(*testing.T, *rig.Apps){
		"the pod is still there": swallowEvictions,
		"no such thing": func(t *testing.T, a *rig.Apps) {
			intercept(t, a, func(<-chan struct{}) *admissionv1.AdmissionResponse {
				return &admissionv1.AdmissionResponse{Result: &metav1.Status{Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound, Message: "no such thing"}}
			})
		},
	} {
		t.Run(says, func(t *testing.T) {
			a, target, _ := scene(t)
			a.Pod("web")
			a.AwaitRunning("web", 1)
			swallow(t, a)
			r := a.Begin("remove", target.Node)
			rig.Contains(t, r.Blocked(v1.CauseEvictionRefused, says).Remedy, "--disable-eviction")
			rig.Eventually(t, "the eviction to be repeated", func() error {
				evictions, _ := a.Requests()
				return rig.Unless(len(evictions) > 1, "there are %d", len(evictions))
			})
			a.Run("edit", r.Name, "--disable-eviction").Want(t, 0)
			r.End(v1.PhaseSucceeded)
			a.Expect(rig.Removed(target))
		})
	}
}

func TestALongGracePeriodIsShownAndShortened(t *testing.T) {
	t.Parallel()
	for name, way := range map[string][]string{
		"by a grace period": {"--grace-period", "2s"},
		"by a timeout":      {"--drain-timeout", "1s", "--on-timeout", "delete-pods"},
	} {
		t.Run(name, func(t *testing.T) {
			a, target, _ := scene(t)
			a.Pod("worker", rig.Sandboxed("stop-seconds", "21600"), graceOf(21600))
			a.AwaitRunning("worker", 1)
			a.Run("plan", target.Node).Want(t, 0, "its grace period of 6h")
			r := a.Begin("remove", target.Node)
			b := r.Blocked(v1.CausePodStopping, "has 6h to stop")
			rig.Contains(t, b.Message, a.Pods("worker")[0].DeletionTimestamp.UTC().Format(time.DateTime))
			a.Run(append([]string{"edit", r.Name}, way...)...).Want(t, 0)
			r.End(v1.PhaseSucceeded)
			a.Expect(rig.Removed(target))
		})
	}
}

func TestADaemonSetsPodThatAsksForItIsStoppedLast(t *testing.T) {
	a, target, _ := scene(t)
	asks := annotated("cluster-autoscaler.kubernetes.io/enable-ds-eviction", "true")
	a.DaemonSet("shipper", 1, asks, rig.Sandboxed("stop-seconds", "3600"), graceOf(3600))
	a.DaemonSet("tolerant", 1, asks, func(p *corev1.PodTemplateSpec) {
		p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	})
	a.DaemonSet("agent", 1)
	a.Pod("app", func(p *corev1.PodTemplateSpec) { p.Finalizers = []string{"example.com/hold"} })
	a.AwaitRunning("app", 1)
	stopping := func(app string) bool { return a.Pods(app)[0].DeletionTimestamp != nil }

	r := a.Begin("remove", target.Node)
	r.Blocked(v1.CauseFinalizer, "example.com/hold")
	rig.Equal(t, "stopping while another pod is left", stopping("shipper"), false)
	patchPod(a, "app", `{"metadata":{"finalizers":null}}`)
	r.Blocked(v1.CausePodStopping, "has 1h to stop")
	rig.Equal(t, "the one that did not ask is stopping; VMs destroyed", []any{stopping("agent"), len(a.Events("destroyed"))}, "[false 0]")
	a.Run("edit", r.Name, "--grace-period", "1s").Want(t, 0)
	r.End(v1.PhaseSucceeded)
	a.Expect(rig.Removed(target))
}

func TestWhatIsLostGoesLastWhereATimeoutCancels(t *testing.T) {
	a, target, spare := pair(t)
	a.Deployment("web", 1)
	a.Budget("web", "web", "min 1")
	a.Deployment("free", 1)
	a.Pod("bare")
	a.AwaitRunning("bare", 1)
	a.Open(spare)
	free := a.Pods("free")[0].Name
	r := a.Begin("remove", target.Node, "--drain-timeout", "1h")
	r.Await("the free pod to be gone", func(n *v1.NodeRemoval) bool { return n.Status.Machines[0].PodsLeft == 2 })
	a.Run("edit", r.Name, "--drain-timeout", "1s").Want(t, 0)
	r.End(v1.PhaseCancelled, "timed out", "what was evicted stays evicted: "+a.NS+"/"+free)
	rig.Equal(t, "evicted", a.Evicted(), []string{free})

	a.DropBudget("web")
	a.Run("remove", target.Node, "--yes", "--drain-timeout", "1h").Want(t, 0)
	a.Expect(rig.Removed(target))
}

func TestADeadNodesPodAndVolumeAreReleasedBeforeItSucceeds(t *testing.T) {
	a, target, spare := pair(t)
	a.StatefulSet("db", 1, a.Volume("data", map[string]string{"sandbox.nodeshed.io/detach-seconds": "2"}))
	a.AwaitAttached(target, 1)
	a.Open(spare)
	a.Order(t, "stop-vm", target.Name)
	a.Begin("replace", target.Node).End(v1.PhaseSucceeded, "replaced")

	attachments := rig.Must(a.API.StorageV1().VolumeAttachments().List(t.Context(), metav1.ListOptions{}))(t).Items
	rig.Equal(t, "an attachment and a pod on the dead node", []bool{
		slices.ContainsFunc(attachments, func(v storagev1.VolumeAttachment) bool { return v.Spec.NodeName == target.Node }),
		slices.ContainsFunc(a.Pods("db"), func(p corev1.Pod) bool { return p.Spec.NodeName == target.Node }),
	}, "[false false]")
	_, deletions := a.Requests()
	if destroyed := a.Events("destroyed")[0].Time; len(deletions) == 0 || deletions[0].Time.Before(destroyed) {
		t.Errorf("the pod's deletions are %+v, want them after the VM's end at %s", deletions, destroyed)
	}
	a.AwaitRunning("db", 1)
}
