package workload

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// listSilence is how long a list may bring nothing, or a watch fail to start. A large list that keeps arriving has no limit.
const listSilence = 10 * time.Second

// monitor follows the requests for one resource.
type monitor struct {
	mu sync.Mutex
	// owedSince is when the server began to owe an answer, and is zero while it owes none.
	owedSince time.Time
	heardAt   time.Time
	failure   error
}

type monitorKey struct{}

// monitorSilence returns a context that ends, with the cause, once its requests have hung or failed for too long.
// filling reports whether a watch that has started still owes its first objects.
func monitorSilence(ctx context.Context, limit time.Duration, filling func() bool) (context.Context, *monitor, context.CancelCauseFunc) {
	m := &monitor{heardAt: time.Now()}
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, monitorKey{}, m))
	go func() {
		ticker := time.NewTicker(min(limit, listSilence) / 20)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case now := <-ticker.C:
				if err := m.overdue(now, limit, filling()); err != nil {
					cancel(err)
				}
			}
		}
	}()
	return ctx, m, cancel
}

func (m *monitor) overdue(now time.Time, limit time.Duration, filling bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !filling {
		limit = min(limit, listSilence) // a longer one is only for filling a cache
	}
	owing := !m.owedSince.IsZero() && now.Sub(m.owedSince) > limit
	switch {
	case owing && m.failure != nil:
		return m.failure
	case owing:
		return fmt.Errorf("%w within %s", ErrNoAnswer, limit)
	// Storing a large cluster's objects takes time too, and looks the same.
	case filling && now.Sub(m.heardAt) > 4*limit:
		return fmt.Errorf("%w within %s", ErrNoAnswer, 4*limit)
	}
	return nil
}

func (m *monitor) asked() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.owedSince.IsZero() {
		m.owedSince = time.Now()
	}
}

func (m *monitor) heard(owesMore bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.heardAt, m.owedSince, m.failure = time.Now(), (time.Time{}), nil
	if owesMore {
		m.owedSince = m.heardAt
	}
}

func (m *monitor) failed(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failure = err
}

// monitored is the transport that feeds a monitor.
type monitored struct{ next http.RoundTripper }

func (t monitored) RoundTrip(req *http.Request) (*http.Response, error) {
	m, ok := req.Context().Value(monitorKey{}).(*monitor)
	if !ok {
		return t.next.RoundTrip(req)
	}
	m.asked()
	resp, err := t.next.RoundTrip(req)
	switch {
	case err != nil:
		m.failed(err)
	case resp.StatusCode != http.StatusOK:
		m.failed(fmt.Errorf("the API server answers %s", resp.Status))
	default:
		isList := req.URL.Query().Get("watch") != "true"
		m.heard(isList)
		resp.Body = monitoredBody{resp.Body, m, isList}
	}
	return resp, err
}

type monitoredBody struct {
	io.ReadCloser
	monitor *monitor
	isList  bool
}

func (b monitoredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 || err == io.EOF {
		b.monitor.heard(b.isList && err != io.EOF)
	}
	return n, err
}
