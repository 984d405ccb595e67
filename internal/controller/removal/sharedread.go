package removal

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// ticks orders reads and writes within the process. Two readings of a clock can be equal.
var ticks atomic.Uint64

func tick() uint64 { return ticks.Add(1) }

// sharedRead lets many removals use one read past the caches. Without
// it, a hundred requests would each list the cluster's every machine.
type sharedRead[T any] struct {
	// reading is a lock. With a channel, a reader can give up on a read that hangs.
	reading chan struct{}

	mu sync.Mutex
	// began is the tick at which value's read began, or 0 if there is none. outdated is that of the last invalidate.
	began, outdated uint64
	endedAt         time.Time
	value           T
}

// sharedFor is how long a read may be used once it has ended.
const sharedFor = 2 * time.Second

func newSharedRead[T any]() *sharedRead[T] { return &sharedRead[T]{reading: make(chan struct{}, 1)} }

// get returns the result of a read that began after the tick since, which is as good as a read of the caller's own at that moment.
func (s *sharedRead[T]) get(ctx context.Context, since uint64, now func() time.Time, read func() (T, error)) (value T, err error) {
	select {
	case s.reading <- struct{}{}:
		defer func() { <-s.reading }()
	case <-ctx.Done():
		return value, ctx.Err()
	}
	s.mu.Lock()
	value, usable := s.value, s.began > max(since, s.outdated) && now().Sub(s.endedAt) < sharedFor
	s.mu.Unlock()
	if usable {
		return value, nil
	}

	began := tick()
	if value, err = read(); err != nil {
		return value, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.began, s.endedAt, s.value = began, now(), value
	return value, nil
}

// invalidate keeps every read that has begun so far from being used again.
func (s *sharedRead[T]) invalidate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outdated = tick()
}
