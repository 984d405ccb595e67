package operator

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	clocktesting "k8s.io/utils/clock/testing"
)

// standIn answers for the lease and for the API server.
type standIn struct {
	resourcelock.Interface
	update func() error
}

func (s standIn) Update(context.Context, resourcelock.LeaderElectionRecord) error { return s.update() }

func (standIn) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func TestOnlyARecentRenewalAllowsWrites(t *testing.T) {
	for name, c := range map[string]struct {
		standby, released bool
		// answer is that to the renewal, and slow is how long it takes.
		answer      error
		slow, after time.Duration
		holds       bool
	}{
		"a standby":                  {standby: true},
		"just renewed":               {after: time.Second, holds: true},
		"just released":              {released: true},
		"another took the lease":     {answer: errors.New("conflict")},
		"stalled after the renewal":  {after: leaseDuration},
		"stalled during the renewal": {slow: leaseDuration},
	} {
		t.Run(name, func(t *testing.T) {
			clock := clocktesting.NewFakeClock(time.Now())
			server := standIn{update: func() error { clock.Step(c.slow); return c.answer }}
			held := &fencedLeaseLock{Interface: server, clock: clock}
			release := func() error { return held.Update(t.Context(), resourcelock.LeaderElectionRecord{}) }
			send := func(method string) error {
				resp, err := held.guard(server).RoundTrip(httptest.NewRequest(method, "/", nil))
				if err != nil {
					return err
				}
				return resp.Body.Close()
			}
			if !c.standby {
				if err := held.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: "us"}); !errors.Is(err, c.answer) {
					t.Fatal(err)
				}
			}
			if clock.Step(c.after); c.released {
				if err := release(); err != nil {
					t.Fatal(err)
				}
			}
			if err := send(http.MethodGet); err != nil {
				t.Errorf("a read: %v", err)
			}
			for _, err := range []error{send(http.MethodPost), release()} {
				if errors.Is(err, errLapsed) == c.holds {
					t.Errorf("want a write and a release sent: %v, and got %v", c.holds, err)
				}
			}
		})
	}
}
