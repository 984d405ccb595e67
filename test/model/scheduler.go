package model

import (
	"container/heap"
	"math/rand/v2"
	"testing/synctest"
	"time"
)

// scheduler runs events in order of time. Every delay is thrown with its dice, so the seed picks the interleaving.
type scheduler struct {
	dice   *rand.Rand
	agenda agenda
	serial int
	// busy counts the events that keep the world from being at rest.
	busy int
	// collect turns what the operator's goroutines have done into events. nudged tells that there is some.
	collect func()
	nudged  chan struct{}
}

type event struct {
	at     time.Time
	serial int
	do     func()
}

type agenda []event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)   { *a = append(*a, e.(event)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at.Before(a[j].at) || (a[i].at.Equal(a[j].at) && a[i].serial < a[j].serial)
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// idly is after for an event that may still be pending in a world at rest.
func (s *scheduler) idly(d time.Duration, do func()) {
	s.serial++
	heap.Push(&s.agenda, event{time.Now().Add(d), s.serial, do})
}

func (s *scheduler) after(d time.Duration, do func()) {
	s.busy++
	s.idly(d, func() {
		s.busy--
		do()
	})
}

func (s *scheduler) nudge() {
	select {
	case s.nudged <- struct{}{}:
	default:
	}
}

// until runs the world, and reports whether the condition came true within the limit.
func (s *scheduler) until(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for {
		synctest.Wait()
		s.collect()
		if done() {
			return true
		}
		now, next := time.Now(), deadline
		if len(s.agenda) > 0 && s.agenda[0].at.Before(deadline) {
			next = s.agenda[0].at
		}
		switch {
		case next.After(now):
			timer.Reset(next.Sub(now))
			select {
			case <-timer.C:
			case <-s.nudged:
			}
		case next.Equal(deadline):
			return false
		default:
			heap.Pop(&s.agenda).(event).do()
		}
	}
}

func (s *scheduler) run(d time.Duration) { s.until(d, func() bool { return false }) }

func (s *scheduler) chance(share float64) bool { return s.dice.Float64() < share }

func (s *scheduler) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.dice.Int64N(int64(most-least)+1))
}

// latency has a long tail, so that now and then anything overtakes anything.
func (s *scheduler) latency() time.Duration {
	switch throw := s.dice.IntN(200); {
	case throw == 0:
		return s.between(0, 300*time.Millisecond)
	case throw < 10:
		return s.between(0, 30*time.Millisecond)
	}
	return s.between(100*time.Microsecond, 3*time.Millisecond)
}
