package model

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// operator is one process of nodeshed's. It stands in for the controller's work queue and workers.
type operator struct {
	w          *world
	life       context.Context
	kill       context.CancelFunc
	reconciler reconcile.Reconciler
	// frozenUntil holds its requests and its reconciles back.
	frozenUntil time.Time

	mu    sync.Mutex
	inbox inbox

	passes   map[reconcile.Request]*pass
	queued   map[reconcile.Request]bool
	wakeAt   map[reconcile.Request]time.Time
	failures map[reconcile.Request]int
}

// inbox is what the operator's goroutines have done since the scheduler last looked.
type inbox struct {
	requests []*request
	added    []addition
	ended    []*pass
	yielded  []yielder
}

// yielder is a goroutine that waits for its place in the order of events.
type yielder struct {
	order  string
	resume chan struct{}
}

type addition struct {
	key   reconcile.Request
	after time.Duration
}

// pass is one call of Reconcile.
type pass struct {
	key      reconcile.Request
	result   reconcile.Result
	err      error
	panicked string
}

type passKey struct{}

func (w *world) startOperator() {
	o := &operator{w: w, passes: map[reconcile.Request]*pass{}, queued: map[reconcile.Request]bool{},
		wakeAt: map[reconcile.Request]time.Time{}, failures: map[reconcile.Request]int{}}
	o.life, o.kill = context.WithCancel(context.Background())
	w.log("an operator starts")
	w.operator, w.operators = o, append(w.operators, o)
	o.reconciler = must(launch(o.life, link{o, w.management}, link{o, w.workload}, queue{operator: o}, w.rotates))
}

// crash kills the operator, and starts another after a while. A write that it has sent may still land.
func (w *world) crash(downFor time.Duration) {
	if w.operator.life.Err() == nil {
		w.log("the operator is killed")
		w.operator.kill()
		w.after(downFor, w.startOperator)
	}
}

func (o *operator) post(put func(*inbox)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	put(&o.inbox)
	o.w.nudge()
}

// yield holds a goroutine until the scheduler picks it.
func (o *operator) yield(ctx context.Context, order string) {
	if p, ok := ctx.Value(passKey{}).(*pass); ok {
		order += " " + p.key.Name
	}
	y := yielder{order, make(chan struct{})}
	o.post(func(in *inbox) { in.yielded = append(in.yielded, y) })
	select {
	case <-y.resume:
	case <-ctx.Done():
	}
}

// collect sorts what it finds, since the order in which goroutines ran is not the seed's.
func (o *operator) collect() {
	o.mu.Lock()
	in := o.inbox
	o.inbox = inbox{}
	o.mu.Unlock()
	if o.life.Err() != nil {
		return
	}
	slices.SortFunc(in.ended, func(a, b *pass) int { return cmp.Compare(a.key.Name, b.key.Name) })
	for _, p := range in.ended {
		o.end(p)
	}
	slices.SortFunc(in.added, func(a, b addition) int {
		return cmp.Or(cmp.Compare(a.key.Name, b.key.Name), cmp.Compare(a.after, b.after))
	})
	for _, a := range in.added {
		o.enqueueAfter(a.key, a.after)
	}
	slices.SortFunc(in.yielded, func(a, b yielder) int { return cmp.Compare(a.order, b.order) })
	for _, y := range in.yielded {
		o.soon(0, func() { close(y.resume) })
	}
	slices.SortFunc(in.requests, func(a, b *request) int { return cmp.Compare(a.order, b.order) })
	for _, r := range in.requests {
		// One that was cancelled at the moment of its sending may or may not have got here.
		if r.Context().Err() == nil {
			o.send(r)
		}
	}
}

// soon runs one of the operator's steps after a delay, and not while it is frozen.
func (o *operator) soon(delay time.Duration, step func()) {
	o.w.after(o.w.latency()+delay, func() {
		if frozen := time.Until(o.frozenUntil); frozen > 0 {
			o.soon(frozen, step)
		} else {
			step()
		}
	})
}

func (o *operator) send(r *request) {
	o.w.onSent(r)
	o.soon(r.delay, func() {
		if !r.writes() && r.Context().Err() != nil {
			return
		}
		answer := o.w.serve(r)
		if r.replyDelay > 0 {
			o.soon(r.replyDelay, func() { r.replies <- answer })
		} else {
			r.replies <- answer
		}
	})
}

func (o *operator) enqueue(key reconcile.Request) {
	if !o.queued[key] && o.passes[key] == nil {
		o.dispatch(key)
	}
	o.queued[key] = true
}

// enqueueAfter keeps only a key's earliest time, as the real queue does.
func (o *operator) enqueueAfter(key reconcile.Request, d time.Duration) {
	at := time.Now().Add(d)
	if d <= 0 {
		o.enqueue(key)
		return
	}
	if earlier, set := o.wakeAt[key]; set && !earlier.After(at) {
		return
	}
	o.wakeAt[key] = at
	o.w.idly(d, func() {
		if o.wakeAt[key].Equal(at) {
			delete(o.wakeAt, key)
			o.enqueue(key)
		}
	})
}

func (o *operator) dispatch(key reconcile.Request) { o.soon(0, func() { o.begin(key) }) }

func (o *operator) begin(key reconcile.Request) {
	if o.life.Err() != nil {
		return
	}
	p := &pass{key: key}
	delete(o.queued, key)
	o.passes[key] = p
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				p.panicked = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			}
			o.post(func(in *inbox) { in.ended = append(in.ended, p) })
		}()
		p.result, p.err = o.reconciler.Reconcile(context.WithValue(o.life, passKey{}, p), key)
	}()
}

func (o *operator) end(p *pass) {
	delete(o.passes, p.key)
	if o.queued[p.key] {
		o.dispatch(p.key)
	}
	if p.panicked != "" {
		o.w.problem("the reconcile of %s panicked: %s", p.key.Name, p.panicked)
	}
	if p.err != nil {
		o.enqueueAfter(p.key, backoff(o.failures[p.key]))
		o.failures[p.key]++
		return
	}
	delete(o.failures, p.key)
	if p.result.RequeueAfter > 0 {
		o.enqueueAfter(p.key, p.result.RequeueAfter)
	}
}
