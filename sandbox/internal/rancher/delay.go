package rancher

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
)

// delayLine holds each change of a pool back for a while. Its maps are by the pool's name.
type delayLine struct {
	passed  map[string]Pool
	waiting map[string]change
}

// change is a pool as it is to be, which is nil if it has left the list.
type change struct {
	pool  *Pool
	since time.Time
}

// advance passes on the changes that are due, and returns the time until the next.
func (l *delayLine) advance(pools []Pool, now time.Time, delay time.Duration) (next time.Duration) {
	wanted := map[string]*Pool{}
	for name := range l.passed {
		wanted[name] = nil
	}
	for i := range pools {
		wanted[pools[i].Name] = &pools[i]
	}
	earlier := l.waiting
	l.waiting = map[string]change{}
	for name, pool := range wanted {
		if passed, ok := l.passed[name]; ok && equality.Semantic.DeepEqual(&passed, pool) {
			continue
		}
		// A further edit of the pool starts its wait again, so none lands early.
		ch := change{pool, now}
		if was, ok := earlier[name]; ok && equality.Semantic.DeepEqual(was.pool, pool) {
			ch = was
		}
		switch wait := ch.since.Add(delay).Sub(now); {
		case wait > 0:
			l.waiting[name], next = ch, min(cmp.Or(next, wait), wait)
		case pool == nil:
			delete(l.passed, name)
		default:
			l.passed[name] = *pool
		}
	}
	return next
}
