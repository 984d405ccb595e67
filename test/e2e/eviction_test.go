package e2e

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/test/rig"
)

// intercept has the real API server ask a webhook about each eviction in the namespace.
func intercept(t *testing.T, a *rig.Apps, answer func(abandoned <-chan struct{}) *admissionv1.AdmissionResponse) {
	t.Helper()
	rule := registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}}
	rig.Admit(t, a.API, a.NS, rule, func(name string) error {
		return a.API.PolicyV1().Evictions(a.NS).Evict(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: a.NS, Name: name}})
	}, answer)
}

func TestTheEvictionAPIsAnswers(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 1)
	evict := func(t *testing.T, pod *corev1.Pod, want drain.Outcome) error {
		t.Helper()
		got, err := drain.Evict(t.Context(), p.API, pod, nil)
		if got != want {
			t.Errorf("evicting %s: outcome %d (%v), want %d", pod.Name, got, err, want)
		}
		return err
	}
	running := func(a *rig.Apps, name string, opts ...rig.Option) *corev1.Pod {
		pod := a.Pod(name, append(opts, rig.Labelled("app", "web"))...)
		rig.Eventually(a.T, name+" to run", func() error {
			phase := rig.Must(a.API.CoreV1().Pods(a.NS).Get(t.Context(), name, metav1.GetOptions{}))(a.T).Status.Phase
			return rig.Unless(phase == corev1.PodRunning, "it is %s", phase)
		})
		return pod
	}
	unready := rig.Sandboxed("crash-loop", "true")
	row := func(name string, test func(*testing.T, *rig.Apps)) {
		t.Run(name, func(t *testing.T) { test(t, drains.Pool(t, p.Name).Apps(p.M...)) })
	}

	row("pending, finished and terminating pods skip the budget", func(t *testing.T, a *rig.Apps) {
		pods := a.API.CoreV1().Pods(a.NS)
		pending := a.Pod("web", func(p *corev1.PodTemplateSpec) { p.Spec.NodeSelector = map[string]string{"no": "where"} })
		finished, terminating := running(a, "finished"), running(a, "terminating", rig.Sandboxed("stop-seconds", "30"))
		rig.Must(pods.Patch(t.Context(), "finished", types.MergePatchType, []byte(`{"status":{"phase":"Failed","conditions":null}}`), metav1.PatchOptions{}, "status"))(t)
		rig.Check(t, pods.Delete(t.Context(), "terminating", metav1.DeleteOptions{}))
		a.Budget("web", "web", "min 9")
		for _, pod := range []*corev1.Pod{pending, finished, terminating} {
			rig.Check(t, evict(t, pod, drain.Accepted))
		}
	})
	row("an exhausted budget denies", func(t *testing.T, a *rig.Apps) {
		pod := running(a, "one")
		a.Budget("web", "web", "min 1")
		rig.Equal(t, "429", apierrors.IsTooManyRequests(evict(t, pod, drain.Denied)), true)
	})
	row("an empty selector matches all, and a missing one none", func(t *testing.T, a *rig.Apps) {
		a.Budget("none", "absent", "min 1", func(s *policyv1.PodDisruptionBudgetSpec) { s.Selector = nil })
		rig.Check(t, evict(t, running(a, "one"), drain.Accepted))
		pod := running(a, "two")
		a.Budget("all", "web", "min 5", func(s *policyv1.PodDisruptionBudgetSpec) { s.Selector = &metav1.LabelSelector{} })
		_ = evict(t, pod, drain.Denied)
	})
	row("several budgets fail", func(t *testing.T, a *rig.Apps) {
		pod := running(a, "one")
		a.Budget("first", "web", "min 0")
		a.Budget("second", "web", "min 0")
		rig.Equal(t, "500", apierrors.IsInternalError(evict(t, pod, drain.Failed)), true)
	})
	row("unready pods", func(t *testing.T, a *rig.Apps) {
		running(a, "healthy")
		first, second := running(a, "first", unready), running(a, "second", unready)
		a.Budget("met", "web", "min 1")
		rig.Check(t, evict(t, first, drain.Accepted))
		a.DropBudget("met")
		a.Budget("unmet", "web", "min 2")
		_ = evict(t, second, drain.Denied)
		a.DropBudget("unmet")
		a.Budget("lenient", "web", "min 2", func(s *policyv1.PodDisruptionBudgetSpec) { s.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow) })
		rig.Check(t, evict(t, second, drain.Accepted))
	})
	row("another pod of the same name is left alone", func(t *testing.T, a *rig.Apps) {
		earlier := running(a, "one").DeepCopy()
		earlier.UID = "an-earlier-pod"
		rig.Equal(t, "409", apierrors.IsConflict(evict(t, earlier, drain.Outdated)), true)
		a.AwaitRunning("web", 1)
	})
}

// The management cluster runs no disruption controller, and no namespace there
// has pods that it would stop, so these two answers can be held still in it.
func TestTheEvictionAPIsPassingAnswers(t *testing.T) {
	t.Parallel()
	api := sandbox.Clients(t, "management")
	setUp := func(t *testing.T) (*rig.Apps, *corev1.Pod) {
		a := (&rig.Pool{Cluster: rig.Cluster{Sandbox: sandbox, Server: "management"}, T: t, API: api}).Apps()
		pod := a.Pod("web", func(p *corev1.PodTemplateSpec) { p.Spec.NodeName = "nowhere" })
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
		return a, rig.Must(api.CoreV1().Pods(a.NS).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}))(t)
	}
	counted := func(t *testing.T, calls *[]string) kubernetes.Interface {
		cfg := rig.Must(sandbox.Config("management"))(t)
		cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTrip(func(r *http.Request) (*http.Response, error) {
				*calls = append(*calls, r.Method)
				return next.RoundTrip(r)
			})
		})
		return rig.Must(kubernetes.NewForConfig(cfg))(t)
	}

	t.Run("a budget not yet observed is asked once, whatever its Retry-After", func(t *testing.T) {
		a, pod := setUp(t)
		rig.Must(api.PolicyV1().PodDisruptionBudgets(a.NS).Create(t.Context(), &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: rig.Selector("web")},
		}, metav1.CreateOptions{}))(t)
		var calls []string
		outcome, err := drain.Evict(t.Context(), counted(t, &calls), pod, nil)
		delay, _ := apierrors.SuggestsClientDelay(err)
		rig.Equal(t, "outcome, Retry-After and requests", []any{outcome, delay, calls}, []any{drain.Denied, 10, "[POST]"})
	})
	t.Run("a terminating namespace takes a plain delete", func(t *testing.T) {
		a, pod := setUp(t)
		rig.Check(t, api.CoreV1().Namespaces().Delete(t.Context(), a.NS, metav1.DeleteOptions{}))
		rig.Eventually(t, "the eviction to be forbidden", func() error {
			var calls []string
			outcome, err := drain.Evict(t.Context(), counted(t, &calls), pod, nil)
			return errors.Join(err, rig.Unless(outcome == drain.Accepted && len(calls) == 2 && calls[1] == http.MethodDelete, "outcome %d after %v", outcome, calls))
		})
	})
}

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestA429FromAWebhookIsProgressAndIsRetried(t *testing.T) {
	a, target, spare := scene(t)
	a.Deployment("vm", 1)
	a.Open(spare)
	var migrated atomic.Bool
	intercept(t, a, func(<-chan struct{}) *admissionv1.AdmissionResponse {
		return &admissionv1.AdmissionResponse{Allowed: migrated.Load(), Result: &metav1.Status{Code: http.StatusTooManyRequests, Message: "migrating \x1b[31mfirst"}}
	})
	r := a.Begin("remove", target.Node)
	r.Says("its operator is moving pod " + a.NS + "/vm-")
	rig.Equal(t, "blockers", r.Get().Status.Machines[0].Blockers, "[]")
	a.Run("status", r.Name).Want(t, 0, "migrating \ufffd[31mfirst")
	migrated.Store(true)
	r.End(v1.PhaseSucceeded)
	a.Expect(rig.Removed(target))
}
