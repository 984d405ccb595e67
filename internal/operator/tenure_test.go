package operator

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
)

type answer func() int

func (a answer) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: a(), Body: http.NoBody}, nil
}

func TestOnlyARecentRenewalAllowsWrites(t *testing.T) {
	const lease, eviction = "/apis/coordination.k8s.io/v1/namespaces/n/leases/nodeshed", "/api/v1/namespaces/n/pods/p/eviction"
	for name, c := range map[string]struct {
		// renewal is the answer to the lease's write, if there is one, and slow is how long that takes.
		renewal     int
		slow, after time.Duration
		method      string
		sent        bool
	}{
		"a standby writes":           {method: http.MethodPost},
		"a standby reads":            {method: http.MethodGet, sent: true},
		"just renewed":               {renewal: http.StatusOK, after: time.Second, method: http.MethodPost, sent: true},
		"another took the lease":     {renewal: http.StatusConflict, method: http.MethodPost},
		"stalled after the renewal":  {renewal: http.StatusOK, after: leaseDuration, method: http.MethodDelete},
		"stalled during the renewal": {renewal: http.StatusOK, slow: leaseDuration, method: http.MethodPatch},
	} {
		t.Run(name, func(t *testing.T) {
			clock := clocktesting.NewFakeClock(time.Now())
			held := &tenure{clock: clock}
			send := func(method, path string, code int, takes time.Duration) error {
				resp, err := held.guard(answer(func() int { clock.Step(takes); return code })).RoundTrip(httptest.NewRequest(method, path, nil))
				if err != nil {
					return err
				}
				return resp.Body.Close()
			}
			if c.renewal != 0 {
				if err := send(http.MethodPut, lease, c.renewal, c.slow); err != nil {
					t.Fatal(err)
				}
			}
			clock.Step(c.after)
			if err := send(c.method, eviction, http.StatusOK, 0); errors.Is(err, errLapsed) == c.sent {
				t.Errorf("want it sent: %v, and got %v", c.sent, err)
			}
		})
	}
}
