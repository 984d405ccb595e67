package drain

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeshed/nodeshed/internal/verdict"
)

const (
	parallelRequests = 16
	requestTimeout   = time.Minute
	firstRetry       = 500 * time.Millisecond
	slowestRetry     = 10 * time.Second
)

// Evictor sends one removal's requests in the background, so that a slow
// answer delays no deadline. What it remembers only saves requests: after a
// restart, the cluster's state is enough.
type Evictor struct {
	ctx   context.Context
	stop  context.CancelFunc
	wake  func()
	slots chan struct{}

	mu       sync.Mutex
	attempts map[types.UID]*attempt
	lanes    map[types.UID]*lane
}

type attempt struct {
	busy, accepted, forced bool
	failures               int
	retryAt                time.Time
	refusal                error
}

// lane sends one budget's evictions one after another: side by side they
// collide on the budget, and the server sleeps for each conflict.
type lane struct {
	turn sync.Mutex
	// These are under the Evictor's lock.
	busy int
	// spentAt is the version of the budget whose allowance has been used.
	spentAt string
	retryAt time.Time
}

// NewEvictor returns an Evictor that calls wake when an answer needs another look.
func NewEvictor(life context.Context, wake func()) *Evictor {
	ctx, stop := context.WithCancel(life)
	return &Evictor{ctx: ctx, stop: stop, wake: wake, slots: make(chan struct{}, parallelRequests),
		attempts: map[types.UID]*attempt{}, lanes: map[types.UID]*lane{}}
}

// Stop drops every request that has not been answered.
func (e *Evictor) Stop() { e.stop() }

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
	return l.busy > 0 || l.spentAt == budget.ResourceVersion && now.Before(l.retryAt), l.retryAt
}

// request is one pod to ask to leave.
type request struct {
	pod   verdict.Pod
	grace *time.Duration
	// force deletes the pod; charged means that evicting it draws on its budget.
	force, charged bool
}

func (e *Evictor) send(api kubernetes.Interface, r request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	a := e.attempts[r.pod.UID]
	if a == nil {
		a = &attempt{}
		e.attempts[r.pod.UID] = a
	}
	a.busy, a.forced = true, r.force
	l := &lane{}
	if r.charged {
		budget := r.pod.Budgets[0]
		if e.lanes[budget.UID] == nil {
			e.lanes[budget.UID] = l
		}
		l = e.lanes[budget.UID]
		l.spentAt, l.retryAt = budget.ResourceVersion, time.Now().Add(slowestRetry)
	}
	l.busy++
	go func() {
		l.turn.Lock()
		outcome, err := e.ask(api, r)
		l.turn.Unlock()
		e.record(a, l, outcome, err)
		e.wake()
	}()
}

func (e *Evictor) ask(api kubernetes.Interface, r request) (Outcome, error) {
	ctx, cancel := context.WithTimeout(e.ctx, requestTimeout)
	defer cancel()
	if r.force {
		// Not behind evictions, which may be what has hung.
		return Delete(ctx, api, r.pod.Pod, r.grace)
	}
	e.slots <- struct{}{}
	defer func() { <-e.slots }()
	return Evict(ctx, api, r.pod.Pod, r.grace)
}

func (e *Evictor) record(a *attempt, l *lane, outcome Outcome, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	l.busy--
	a.busy, a.refusal = false, nil
	switch outcome {
	case Accepted:
		a.accepted = true
	case Denied:
		// A lane waits for its budget's next version. Other pods have only this to keep them from spinning on a stale cache.
		if l.spentAt == "" {
			a.retryAt = time.Now().Add(firstRetry)
		}
	case Outdated:
		a.retryAt, l.spentAt = time.Now().Add(firstRetry), ""
	case Failed:
		wait := min(firstRetry<<min(a.failures, 8), slowestRetry)
		if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
			wait = max(wait, min(time.Duration(seconds)*time.Second, slowestRetry))
		}
		a.failures++
		a.retryAt, a.refusal, l.spentAt = time.Now().Add(wait), err, ""
	}
}
