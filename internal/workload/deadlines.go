package workload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// firstDeadline is short, so that a request that hangs soon shows as a blocker.
	firstDeadline = 5 * time.Second
	// laterDeadline is for a request that has missed the first. It outlasts the longest timeout of a webhook.
	laterDeadline = 35 * time.Second
)

// ErrNoAnswer means that a request to a workload cluster has missed its deadline.
var ErrNoAnswer = errors.New("no answer")

// Deadlines bounds the requests that one removal's reconciles make to its workload cluster.
type Deadlines struct {
	first, later time.Duration

	mu sync.Mutex
	// slow are the requests that missed the first deadline when they were last sent, and whether they were answered in the end.
	slow map[string]bool
}

// NewDeadlines starts with no request known to be slow.
func NewDeadlines() *Deadlines {
	return &Deadlines{first: firstDeadline, later: laterDeadline, slow: map[string]bool{}}
}

// round is the requests of one reconcile.
type round struct {
	*Deadlines
	// patience ends the requests that were given the later deadline.
	patience context.Context
	shown    bool
	// misses and waited are under the lock of Deadlines.
	misses int
	waited bool
}

type roundKey struct{}

// Bound returns a context in which each request to a workload cluster has a deadline. One that
// hangs costs only itself; after two, the rest fail at once. One request that hung before gets
// longer, if shown says that its blocker is up. hurry cuts short any wait beyond the first deadline.
func (d *Deadlines) Bound(ctx context.Context, shown bool) (bound context.Context, hurry context.CancelFunc) {
	patience, hurry := context.WithCancel(ctx)
	return context.WithValue(ctx, roundKey{}, &round{Deadlines: d, patience: patience, shown: shown}), hurry
}

func (r *round) begin(request string) (limit time.Duration, send bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.misses > 1 || r.misses > 0 && r.patience.Err() != nil {
		return 0, false
	}
	answered, slow := r.slow[request]
	if slow && !answered && r.shown && !r.waited {
		r.waited, answered = true, true
	}
	if answered {
		return r.later, true
	}
	return r.first, true
}

func (r *round) end(request string, took time.Duration, missed error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case missed != nil:
		r.misses++
		r.slow[request] = false
	case took < r.first:
		delete(r.slow, request)
	default:
		r.slow[request] = true
	}
}

// bounded is the transport that enforces Deadlines.
type bounded struct{ next http.RoundTripper }

func (b bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	r, ok := req.Context().Value(roundKey{}).(*round)
	if !ok {
		return b.next.RoundTrip(req)
	}
	request, began := req.Method+" "+req.URL.RequestURI(), time.Now()
	limit, send := r.begin(request)
	if !send {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, fmt.Errorf("not sent, since an earlier request got %w", ErrNoAnswer)
	}
	ctx, cancel := context.WithTimeout(req.Context(), limit)
	defer cancel()
	if limit > r.first {
		defer context.AfterFunc(r.patience, cancel)()
	}
	resp, err := b.next.RoundTrip(req.WithContext(ctx))
	if err == nil {
		// client-go would sleep on it, ten times over. The next reconcile asks again.
		resp.Header.Del("Retry-After")
		err = buffer(resp)
	}
	var missed error
	if err != nil && ctx.Err() != nil {
		missed = fmt.Errorf("%w within %s", ErrNoAnswer, limit)
		err = missed
	}
	if r.end(request, time.Since(began), missed); err != nil {
		return nil, err
	}
	return resp, nil
}

// buffer reads the body now, so that the deadline covers it too.
func buffer(resp *http.Response) error {
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return err
}
