package drain

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

type objects = []runtime.Object

var began = time.Unix(1000, 0)

// bench looks at node w-1 on a stepped clock. The test gives the answers that an API server would.
type bench struct {
	t       *testing.T
	objects objects
	evictor *Evictor
	// configure changes the target and the pass before each look.
	configure func(*Target, *Pass)

	pass   *Pass
	target *Target
}

func newBench(t *testing.T, all ...runtime.Object) *bench {
	return &bench{t: t, objects: all, evictor: NewEvictor(t.Context(), func() {}), configure: func(*Target, *Pass) {}}
}

// expect looks at so many seconds into the drain. It wants these requests, and these words among what is shown.
func (b *bench) expect(seconds float64, requests string, shown ...string) {
	b.t.Helper()
	snapshot := workload.NewSnapshot(append(objects{build.Node("w-1"), build.Node("w-2")}, b.objects...)...)
	b.target = &Target{Node: verdict.Node{Node: snapshot.Nodes["w-1"]}, Since: began}
	b.pass = &Pass{Workload: snapshot, Evictor: b.evictor, Removal: fleet.Owner{UID: "ours"}, Leaving: sets.New("w-1"),
		Now: began.Add(time.Duration(seconds * float64(time.Second))), Edit: func(flags string) string { return "edit " + flags }}
	b.configure(b.target, b.pass)
	b.pass.Look([]*Target{b.target})

	var got []string
	for _, r := range b.pass.requests {
		verb := map[[2]bool]string{{}: "evict", {true, false}: "delete", {false, true}: "probe"}[[2]bool{r.force, r.probe}]
		got = append(got, verb+" "+r.pod.Name)
		if r.grace != nil {
			got[len(got)-1] += " in " + r.grace.String()
		}
	}
	for _, s := range b.pass.surges {
		got = append(got, "surge "+s.Deployment.Name)
	}
	for _, m := range b.pass.minimums {
		got = append(got, fmt.Sprint("raise ", m.scaler, " to ", m.to))
	}
	for _, d := range b.pass.withdrawals {
		got = append(got, "withdraw "+d.Name)
	}
	said := "progress: " + b.target.Progress
	for _, blocker := range b.target.Blockers {
		checkRemedies(b.t, blocker)
		said += fmt.Sprintf("\n%s: %s. Way out: %s", blocker.Cause, blocker.Message, blocker.Remedy)
	}
	if strings.Join(got, ", ") != requests || len(shown) == 0 && said != "progress: " {
		b.t.Errorf("at %vs it sends %q and shows %q, want %q", seconds, got, said, requests)
	}
	for _, words := range shown {
		if !strings.Contains(said, words) {
			b.t.Errorf("at %vs it shows %q, want %q", seconds, said, words)
		}
	}
}

// answer answers the last look's requests at once.
func (b *bench) answer(got answer) {
	for _, r := range b.pass.requests {
		a, l, _ := b.evictor.begin(r, b.pass.Now)
		b.evictor.record(r, a, l, got, b.pass.Now)
	}
}

var (
	denied   = answer{outcome: Denied, err: errors.New("no")}
	accepted = answer{outcome: Accepted}
)

func webhookSays(code int32, message string) answer {
	return answer{outcome: Failed, err: &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: `admission webhook "x" denied the request: ` + message}}}
}

func web(n int, options ...func(*corev1.Pod)) *corev1.Pod {
	return build.Pod(fmt.Sprint("web-", n), "w-1", options...)
}

func TestAClosedBudgetIsProbedSlowlyAndAnOpenOneUsedAtOnce(t *testing.T) {
	b := newBench(t, web(1), build.Budget("web", 1, 1, 1))
	b.expect(0, "probe web-1", "Budget: budget shop/web will never")
	b.answer(denied)
	b.expect(4.9, "", "Budget: budget shop/web will never")
	if want := began.Add(5 * time.Second); !b.pass.WakeAt.Equal(want) {
		t.Errorf("it wakes at %s, want %s", b.pass.WakeAt, want)
	}
	b.expect(5, "probe web-1", "Budget")
	b.answer(denied)
	b.objects[1] = build.Budget("web", 1, 2, 2)
	b.expect(5.1, "evict web-1")
}

func TestPodsThatAreHeldBackAreNotDeparting(t *testing.T) {
	terminating := func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: began.Add(time.Minute)} }
	free, held := newBench(t, web(1), web(2), web(3, terminating)), newBench(t, web(1), build.Budget("web", 1, 1, 1))
	free.expect(0, "evict web-1, evict web-2", "")
	held.expect(0, "probe web-1", "Budget")
	if free.pass.Departing() != 3 || held.pass.Departing() != 0 {
		t.Errorf("%d pods depart without a budget and %d behind one, want 3 and 0", free.pass.Departing(), held.pass.Departing())
	}
	free.answer(webhookSays(403, "never"))
	free.expect(1, "", "never")
	if got := free.pass.Departing(); got != 1 {
		t.Errorf("%d pods depart after a webhook's refusal, want the one that is terminating", got)
	}
}

func TestABudgetThatWeHaveJustUsedIsNotProbed(t *testing.T) {
	b := newBench(t, web(1), web(2), build.Budget("web", 1, 2, 2))
	b.expect(0, "evict web-1", "allows 1 at a time")
	b.answer(accepted)
	b.objects = objects{web(2), build.Budget("web", 1, 1, 2)}
	b.expect(1, "", "needs 1 healthy")
	b.expect(5, "probe web-2", "needs 1 healthy")
}

func TestNoProbeCanTakeWhatABudgetOnlySeemsToHave(t *testing.T) {
	b := newBench(t, web(1), web(2, build.Bare), build.Budget("web", 2, 2, 3))
	b.expect(0, "probe web-1", "Budget")
	b.configure = func(_ *Target, p *Pass) {
		p.UnaccountedDisruptions = []verdict.Pod{{Pod: web(3), Budgets: p.Workload.Budgets[build.Namespace]}}
	}
	b.expect(0, "", "Budget")
}

func TestAnOperatorsDenialIsProgressUntilItLasts(t *testing.T) {
	b := newBench(t, web(1))
	b.expect(0, "evict web-1")
	b.answer(webhookSays(429, "evacuating"))
	b.expect(4.9, "", "progress: its operator is moving pod shop/web-1", "evacuating")
	b.expect(119, "evict web-1", "progress: its operator")
	b.answer(webhookSays(429, "evacuating"))
	b.expect(120, "", "Operator: its operator has yet to move it", "Way out: wait")
	b.expect(124, "evict web-1", "Operator")
	b.answer(webhookSays(403, "frozen"))
	b.expect(125, "", "EvictionRefused", "frozen")
}

func TestAnAcceptedEvictionThatLeavesThePodIsRepeated(t *testing.T) {
	b := newBench(t, web(1))
	b.expect(0, "evict web-1")
	b.answer(accepted)
	b.expect(4, "")
	b.expect(5, "evict web-1")
	b.answer(answer{outcome: Accepted, stillThere: true})
	b.expect(6, "", "EvictionRefused: its eviction was accepted, and the pod is still there")
	b.configure = func(t *Target, _ *Pass) { t.Force = true }
	b.expect(6, "delete web-1", "still there")
}

func TestARequestThatHangsIsShown(t *testing.T) {
	b := newBench(t, web(1))
	b.expect(0, "evict web-1")
	b.evictor.begin(b.pass.requests[0], began)
	b.expect(9, "")
	b.expect(11, "", "has not answered")
}

func TestALongGracePeriodIsShownAndShortened(t *testing.T) {
	stopping := func(grace time.Duration) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			p.DeletionTimestamp, p.DeletionGracePeriodSeconds = new(metav1.NewTime(began.Add(grace))), new(int64(grace.Seconds()))
		}
	}
	b := newBench(t, web(1, stopping(6*time.Hour)))
	b.expect(9, "")
	b.expect(11, "", "PodStopping: is stopping, and has 6h to stop, until 1970-01-01 06:16:40 UTC", "--grace-period")
	b.configure = func(t *Target, _ *Pass) { t.Force, t.Overdue, t.Settings.Timeout = true, true, 10*time.Minute }
	b.expect(600, "delete web-1 in 10m0s", "PodStopping")
	b.configure = func(t *Target, _ *Pass) { t.Settings.GracePeriod = new(time.Minute) }
	b.expect(12, "delete web-1 in 1m0s", "PodStopping")
	b.answer(accepted)
	b.objects[0] = web(1, stopping(time.Minute))
	b.expect(30, "", "progress: pod shop/web-1 has 1m to stop")
}

func TestWhatIsLostWaitsOnlyWhileATimeoutMayCancel(t *testing.T) {
	bare, closed := build.Pod("bare-1", "w-1", build.Bare), build.Budget("web", 1, 1, 1)
	b := newBench(t, web(1), bare, closed)
	b.expect(0, "probe web-1, evict bare-1", "Budget")
	b.configure = func(t *Target, _ *Pass) { t.Cancels = true }
	b.expect(0, "probe web-1", "pod shop/bare-1 goes last")
	build.OperatorsOwn(closed)
	b.expect(0, "probe web-1, evict bare-1", "its operator")
	b.objects = objects{web(1), bare}
	b.expect(0, "evict web-1, evict bare-1")

	scratch := build.WithVolume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	b.objects = objects{web(1, scratch), web(2, scratch), build.Budget("web", 1, 2, 2)}
	b.expect(0, "evict web-1", "allows 1 at a time")

	critical := func(p *corev1.Pod) { p.Spec.Priority = new(int32(2_000_000_000)) }
	b.objects = objects{web(1, critical), web(2, critical), bare, build.Budget("web", 1, 2, 2)}
	b.expect(0, "evict bare-1")
	b.objects[3] = build.Budget("web", 2, 2, 2)
	b.expect(0, "", "goes last", "will never allow this")
}

func TestAFailedEvictionDoesNotLiftTheProtection(t *testing.T) {
	b := newBench(t, web(1), build.Pod("web-2", "w-2"))
	b.configure = func(t *Target, _ *Pass) { t.KeepUp = true }
	b.expect(0, "evict web-1")
	b.answer(answer{outcome: Failed, err: errors.New("timeout")})
	b.objects[1] = build.Pod("web-2", "w-2", build.Unready)
	b.expect(1, "", "Downtime: ReplicaSet shop/web-rs has no ready replica")
}

func TestASurgeHoldsThePodUntilAnotherIsReadyAndItsAutoscalerFollows(t *testing.T) {
	hpa := build.Autoscaler("web", 3)
	b := newBench(t, append(build.Deployment("web", 1), web(1), hpa)...)
	b.expect(0, "evict web-1")
	b.configure = func(t *Target, _ *Pass) { t.Settings.Surge = true }
	b.expect(0, "surge web", "is being surged")

	d := b.objects[0].(*appsv1.Deployment)
	d.Labels = map[string]string{surgedByLabel: "ours", surgedFromLabel: "1", surgedToLabel: "2"}
	b.objects = append(b.objects, build.Pod("web-2", "w-2"))
	b.expect(1, "raise HorizontalPodAutoscaler shop/hpa to 2", "has yet to follow")
	hpa.Spec.MinReplicas = new(int32(2))
	b.expect(2, "evict web-1")
	b.objects[4] = build.Pod("web-2", "w-2", build.Unready)
	b.expect(2, "", "Downtime: Deployment shop/web is surged from 1 to 2", "--surge=false")
	b.objects[4] = build.Pod("web-2", "", func(p *corev1.Pod) {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "no room. preemption: none"}}
	})
	b.expect(2, "", "pod shop/web-2 is Pending: no room.")
	b.configure = func(t *Target, p *Pass) { t.Settings.Surge, p.PlannedDown = true, sets.New("Deployment shop/web") }
	b.expect(2, "withdraw web", "is Pending")
	d.Labels[surgedToLabel] = "1"
	b.expect(2, "evict web-1")
	d.Labels[surgedByLabel] = "theirs"
	b.expect(2, "", "another removal")
}

func TestRoomThatAScaleDownTakesAwayIsNotUsed(t *testing.T) {
	budget := build.Budget("web", 1, 2, 2)
	b := newBench(t, append(build.Deployment("web", 1), web(1), build.Pod("web-2", "w-2"), budget)...)
	b.expect(0, "", "Budget: Deployment shop/web has yet to settle", "wait for Kubernetes")

	d := b.objects[0].(*appsv1.Deployment)
	d.Status.Replicas, d.Status.UpdatedReplicas = 2, 1
	b.expect(0, "evict web-1") // a rollout's extra replica may be there to stay
	d.Status.UpdatedReplicas = 2
	b.objects[3] = build.Pod("other-1", "w-2", build.Labelled("app", "web"))
	b.expect(0, "evict web-1") // the room is another workload's pod

	b.objects[3], budget.Status = build.Pod("web-2", "w-2"), build.Budget("web", 1, 1, 1).Status
	b.expect(0, "", "has yet to settle") // not even a probe: the budget may open before the pod goes
	d.Status.Replicas, d.Status.UpdatedReplicas = 1, 1
	b.expect(0, "probe web-1", "will never allow this")
}

func TestACountIsRestoredUnlessSomeoneHasSetIt(t *testing.T) {
	for name, c := range map[string]struct {
		from, to string
		now      int32
		want     string
	}{
		"as we left it":    {"1", "2", 2, "1"},
		"it was left out":  {unset, "2", 2, unset},
		"scaled since":     {"1", "2", 5, ""},
		"only claimed":     {"", "", 2, ""},
		"a spoiled record": {"one", "2", 2, ""},
	} {
		t.Run(name, func(t *testing.T) {
			scaled := &count{kind: scaledObjects, ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{surgedFromLabel: c.from, surgedToLabel: c.to}}}
			scaled.Spec.MinReplicaCount = &c.now
			got := ""
			if value, written := scaled.restored()["minReplicaCount"]; written {
				got = format(value)
			}
			if got != c.want {
				t.Errorf("it writes %q, want %q", got, c.want)
			}
		})
	}
}

func TestAnEvictionWaitsForTheProbeThatMayHaveUsedItsBudget(t *testing.T) {
	b := newBench(t, web(1), web(2), build.Budget("web", 2, 2, 3))
	b.expect(0, "probe web-1, probe web-2", "Budget")
	unanswered := b.pass.requests[1]
	b.pass.requests = b.pass.requests[:1]
	b.answer(denied)
	b.evictor.begin(unanswered, began)
	b.objects[2] = build.Budget("web", 2, 3, 3)
	b.expect(0.5, "", "taking another pod first")
	b.expect(1, "evict web-1")
}

// checkRemedies holds every blocker of every test to this: a remedy's kind says what its command does.
func checkRemedies(t *testing.T, b v1.Blocker) {
	t.Helper()
	flags := map[v1.RemedyKind]string{
		v1.RemedySurge: "--surge", v1.RemedyNoSurge: "--surge=false", v1.RemedyAllowDowntime: "--allow downtime", v1.RemedyDisableEviction: "--disable-eviction",
		v1.RemedyDeletePods: "--on-timeout delete-pods", v1.RemedyProceed: "--on-timeout proceed", v1.RemedyGracePeriod: "--grace-period 30s",
		v1.RemedyEvictJobs: "--wait-for-jobs=false", v1.RemedyEvictDoNotDisrupt: "--wait-for-do-not-disrupt=false",
	}
	if len(b.Remedies) == 0 || b.Remedy != b.Remedies.String() {
		t.Errorf("the remedy %q is stored as %+v", b.Remedy, b.Remedies)
	}
	for _, r := range b.Remedies {
		if flag, edits := flags[r.Kind]; edits != strings.Contains(r.Text, "edit --") || !strings.HasSuffix(r.Text, flag) {
			t.Errorf("%q has the kind %s", r.Text, r.Kind)
		}
	}
}
