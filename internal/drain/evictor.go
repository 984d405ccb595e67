package drain

import (
	"context"
	"slices"
	"sync"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

const (
	// parallelEvictions fits beside the watches and probes in one connection, which has 100 streams.
	// Each request beyond those would make a TLS handshake of its own.
	parallelEvictions = 64
	// parallelRequests is for probes and dry runs.
	parallelRequests = 16
	requestTimeout   = time.Minute
	// quickRetry follows one failure that may be a passing one. After that, a pod is asked for once in slowRetry, as kubectl does.
	quickRetry = 500 * time.Millisecond
	slowRetry  = 5 * time.Second
	// maxRetryDelay bounds a Retry-After, and how long a cached budget is taken to be out of date.
	maxRetryDelay = 10 * time.Second
	// probeHeadStart is how long an eviction waits for the answer to a probe, which may have used the budget's room.
	probeHeadStart = time.Second
	// cacheCatchUp is the time that a cache gets once it is found to be behind.
	cacheCatchUp = 100 * time.Millisecond
)

// Evictor sends one removal's requests in the background, so that a slow
// answer delays no deadline. What it remembers only saves requests: after a
// restart, the cluster's state is enough.
type Evictor struct {
	ctx  context.Context
	stop context.CancelFunc
	wake func()
	// Probes have slots of their own, so that they never delay an eviction that its budget allows.
	slots, probeSlots chan struct{}

	mu       sync.Mutex
	attempts map[types.UID]*attempt
	lanes    map[types.UID]*lane
	departed []string
}

// attempt is what has come of the requests for one pod.
type attempt struct {
	busy, forced bool
	sentAt       time.Time
	// accepted is set if the last request was, and ignored once the pod has been found running after that.
	accepted, ignored bool
	counted           bool
	failures          int
	// No request follows before retryAt, and no probe before probeAt.
	retryAt, probeAt time.Time
	// deniedAt is when its budget last refused it.
	deniedAt time.Time
	refusal  error
}

// lane sends one budget's evictions one after another: side by side they
// collide on the budget, and the server sleeps for each conflict.
type lane struct {
	sending sync.Mutex
	// These are under the Evictor's lock.
	busy int
	// spentAt is the version of the budget whose allowance has been used.
	spentAt string
	retryAt time.Time
	// quietUntil puts off probes while the budget is closed by our own last eviction.
	quietUntil time.Time
	// probes are those without an answer, the last of which was sent at probedAt.
	probes   int
	probedAt time.Time
}

// NewEvictor returns an Evictor that calls wake when an answer needs another look.
func NewEvictor(life context.Context, wake func()) *Evictor {
	ctx, stop := context.WithCancel(life)
	return &Evictor{ctx: ctx, stop: stop, wake: wake, slots: make(chan struct{}, parallelEvictions), probeSlots: make(chan struct{}, parallelRequests),
		attempts: map[types.UID]*attempt{}, lanes: map[types.UID]*lane{}}
}

// Stop drops every request that has not been answered.
func (e *Evictor) Stop() { e.stop() }

// Departed names the running pods that the Evictor has made leave, in order.
func (e *Evictor) Departed() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clip(e.departed)
}

func (e *Evictor) attempt(pod verdict.Pod) attempt {
	e.mu.Lock()
	defer e.mu.Unlock()
	if a := e.attempts[pod.UID]; a != nil {
		return *a
	}
	return attempt{}
}

// spent reports whether the budget's allowance, as the cache has it, is already used, and if so until when to believe that.
func (e *Evictor) spent(pod verdict.Pod, now time.Time) (bool, time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	budget := pod.Budgets[0]
	l := e.lanes[budget.UID]
	if l == nil {
		return false, time.Time{}
	}
	if until := l.probedAt.Add(probeHeadStart); l.probes > 0 && now.Before(until) {
		return true, until
	}
	return l.busy > 0 || (l.spentAt == budget.ResourceVersion && now.Before(l.retryAt)), l.retryAt
}

// nextProbe returns when a pod behind a closed budget is to be asked for.
func (e *Evictor) nextProbe(pod verdict.Pod) time.Time {
	at := e.attempt(pod).probeAt
	e.mu.Lock()
	defer e.mu.Unlock()
	if l := e.lanes[pod.Budgets[0].UID]; l != nil && l.quietUntil.After(at) {
		return l.quietUntil
	}
	return at
}

// request is one pod to ask to leave.
type request struct {
	pod   verdict.Pod
	grace *time.Duration
	// force deletes the pod. charged means that evicting it draws on its budget,
	// and probe that the budget is expected to refuse, but a webhook may be listening.
	force, charged, probe bool
	// surged is set if the pod's Deployment has an extra replica of ours, which a cancel would take back.
	surged bool
}

func (e *Evictor) send(api kubernetes.Interface, r request) {
	a, l, check := e.begin(r, time.Now())
	go func() {
		l.sending.Lock()
		answer := e.ask(api, r, check)
		l.sending.Unlock()
		e.record(r, a, l, answer, time.Now())
		e.wake()
	}()
}

// precheck is what to read past the cache before an eviction, if anything.
type precheck int

const (
	// stillRunning follows an eviction that was accepted.
	stillRunning precheck = iota + 1
	// cacheCurrent follows a recent denial, so that a cache which is behind does not earn the pod another.
	// It also precedes an eviction with a resourceVersion, since the server charges the budget before it compares that,
	// and a probe of a Deployment's pod, whose budget a surge may have opened unseen.
	cacheCurrent
)

// begin notes that a request is on its way.
func (e *Evictor) begin(r request, now time.Time) (a *attempt, l *lane, check precheck) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.attempts[r.pod.UID] == nil {
		e.attempts[r.pod.UID] = &attempt{}
	}
	a, l = e.attempts[r.pod.UID], &lane{}
	a.busy, a.forced, a.sentAt = true, r.force, now
	if r.charged {
		l = e.laneOf(r.pod)
		l.spentAt, l.retryAt, l.quietUntil = r.pod.Budgets[0].ResourceVersion, now.Add(maxRetryDelay), now.Add(slowRetry)
	}
	if r.probe {
		shared := e.laneOf(r.pod)
		shared.probes, shared.probedAt = shared.probes+1, now
	}
	l.busy++
	switch {
	case a.accepted:
		check = stillRunning
	case now.Before(a.deniedAt.Add(slowRetry)), r.surged && r.pod.Guarded(), r.probe && workload.ControlledBy(r.pod.Pod, "ReplicaSet"):
		check = cacheCurrent
	}
	return a, l, check
}

func (e *Evictor) laneOf(pod verdict.Pod) *lane {
	budget := pod.Budgets[0].UID
	if e.lanes[budget] == nil {
		e.lanes[budget] = &lane{}
	}
	return e.lanes[budget]
}

// answer is what came of a request. stillThere is set if the pod had outlived an earlier one that was accepted.
type answer struct {
	outcome    Outcome
	err        error
	stillThere bool
}

func (e *Evictor) ask(api kubernetes.Interface, r request, check precheck) (a answer) {
	ctx, cancel := context.WithTimeout(e.ctx, requestTimeout)
	defer cancel()
	if r.force {
		// Not behind evictions, which may be what has hung.
		a.outcome, a.err = Delete(ctx, api, r.pod.Pod, r.grace)
		return a
	}
	slots := e.slots
	if r.probe {
		slots = e.probeSlots
	}
	slots <- struct{}{}
	defer func() { <-slots }()
	if check == cacheCurrent && cacheIsBehind(ctx, api, r.pod) {
		return answer{outcome: Withheld}
	}
	if check == stillRunning {
		// Only the cache may be behind. Evicting a StatefulSet's next pod would charge its budget before the UID is compared.
		now, err := api.CoreV1().Pods(r.pod.Namespace).Get(ctx, r.pod.Name, metav1.GetOptions{})
		if err != nil || now.UID != r.pod.UID || now.DeletionTimestamp != nil {
			a.outcome, a.err = outcomeOf(err)
			return a
		}
	}
	a.outcome, a.err = evict(ctx, api, r)
	a.stillThere = check == stillRunning
	return a
}

// cacheIsBehind reports whether the pod or one of its budgets has changed since the cache saw it.
// A read that fails leaves the matter to the Eviction API.
func cacheIsBehind(ctx context.Context, api kubernetes.Interface, pod verdict.Pod) bool {
	if now, err := api.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{}); err == nil && now.ResourceVersion != pod.ResourceVersion {
		return true
	}
	return slices.ContainsFunc(pod.Budgets, func(cached *policyv1.PodDisruptionBudget) bool {
		now, err := api.PolicyV1().PodDisruptionBudgets(cached.Namespace).Get(ctx, cached.Name, metav1.GetOptions{})
		return err == nil && now.ResourceVersion != cached.ResourceVersion
	})
}

func (e *Evictor) record(r request, a *attempt, l *lane, got answer, now time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	l.busy--
	if r.probe {
		e.laneOf(r.pod).probes--
	}
	if got.outcome == Withheld {
		// It may be the pod that has changed, and then the budget's room is still there to use.
		a.busy, a.retryAt, l.spentAt = false, now.Add(cacheCatchUp), ""
		return
	}
	a.busy, a.refusal, a.accepted, a.ignored = false, nil, got.outcome == Accepted, got.stillThere && got.outcome == Accepted
	a.probeAt = now.Add(slowRetry)
	switch got.outcome {
	case Accepted:
		a.retryAt = now.Add(slowRetry)
		if !a.counted && workload.Live(r.pod.Pod) && r.pod.Handling != verdict.Stop {
			a.counted, e.departed = true, append(e.departed, r.pod.ID())
		}
	case Denied:
		a.deniedAt = now
		// A lane waits for its budget's next version, and so does a probe. Other pods have only this to keep them from spinning on a stale cache.
		if !r.charged && !r.probe {
			a.fail(now, got.err)
		}
	case Outdated:
		a.fail(now, got.err)
		l.spentAt = ""
	case Failed:
		a.fail(now, got.err)
		a.refusal, l.spentAt = got.err, ""
		if r.probe || verdict.DenialOf(got.err) != nil {
			a.retryAt = later(a.retryAt, now.Add(slowRetry))
		}
	}
}

// fail passes over a first failure quickly and quietly.
func (a *attempt) fail(now time.Time, err error) {
	a.failures++
	a.retryAt = now.Add(quickRetry)
	if a.failures > 1 {
		a.retryAt, a.refusal = now.Add(slowRetry), err
	}
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok && !apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
		a.retryAt = later(a.retryAt, now.Add(min(time.Duration(seconds)*time.Second, maxRetryDelay)))
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
