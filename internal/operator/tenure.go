package operator

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/clock"
)

const (
	leaseDuration = 15 * time.Second
	// writeWindow ends before another operator may take the lease.
	writeWindow = leaseDuration - 2*time.Second
)

var errLapsed = errors.New("not sent: this operator has not renewed its lease in time")

// tenure stops the writes of an operator whose lease may be another's. One that
// wakes from a stall runs on for seconds before leader election ends it.
type tenure struct {
	clock   clock.PassiveClock
	renewed atomic.Pointer[time.Time]
}

// guard wraps the transport to any API server.
func (t *tenure) guard(next http.RoundTripper) http.RoundTripper { return guarded{t, next} }

type guarded struct {
	*tenure
	next http.RoundTripper
}

func (g guarded) WrappedRoundTripper() http.RoundTripper { return g.next }

func (g guarded) RoundTrip(req *http.Request) (*http.Response, error) {
	switch renewed := g.renewed.Load(); {
	case req.Method == http.MethodGet:
	case strings.Contains(req.URL.Path, "/apis/"+coordinationv1.GroupName+"/"):
		return g.renew(req)
	case renewed == nil || g.clock.Since(*renewed) > writeWindow:
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, errLapsed
	}
	return g.next.RoundTrip(req)
}

// renew counts from the request, since a stall may come before its answer is read.
func (g guarded) renew(req *http.Request) (*http.Response, error) {
	sent := g.clock.Now()
	resp, err := g.next.RoundTrip(req)
	if err == nil && resp.StatusCode < http.StatusMultipleChoices {
		g.renewed.Store(&sent)
	}
	return resp, err
}
