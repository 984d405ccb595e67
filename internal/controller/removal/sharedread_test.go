package removal

import (
	"errors"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
)

func TestAReadIsSharedOnlyWithThoseWhoAskedBeforeItBegan(t *testing.T) {
	for name, c := range map[string]struct {
		// during and after happen around the first read. The second reader asks at the tick that after returns, or before both.
		during func(*sharedRead[int]) error
		after  func(*sharedRead[int], *clocktesting.FakeClock) uint64
		reads  int
	}{
		"asked before":              {reads: 1},
		"asked after":               {after: func(*sharedRead[int], *clocktesting.FakeClock) uint64 { return tick() }, reads: 2},
		"a write after the read":    {after: func(s *sharedRead[int], _ *clocktesting.FakeClock) uint64 { s.invalidate(); return 0 }, reads: 2},
		"a write during the read":   {during: func(s *sharedRead[int]) error { s.invalidate(); return nil }, reads: 2},
		"a read that is too old":    {after: func(_ *sharedRead[int], c *clocktesting.FakeClock) uint64 { c.Step(sharedFor); return 0 }, reads: 2},
		"a read that ended in vain": {during: func(*sharedRead[int]) error { return errors.New("no answer") }, reads: 2},
	} {
		t.Run(name, func(t *testing.T) {
			shared, clock, since := newSharedRead[int](), clocktesting.NewFakeClock(time.Now()), tick()
			_, _ = shared.get(t.Context(), since, clock.Now, func() (int, error) {
				if c.during != nil {
					return 1, c.during(shared)
				}
				return 1, nil
			})
			if c.after != nil {
				since = max(since, c.after(shared, clock))
			}
			if got, err := shared.get(t.Context(), since, clock.Now, func() (int, error) { return 2, nil }); got != c.reads || err != nil {
				t.Errorf("it got read %d and %v, want read %d", got, err, c.reads)
			}
		})
	}
}
