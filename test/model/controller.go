package model

import (
	"slices"
	"strconv"
	"time"
)

// controller syncs an object a moment after it is told to. A sync's reads and writes are one step.
type controller struct {
	w      *world
	sync   func(name string)
	queued map[string]bool
	// busyUntil keeps it from syncing anything.
	busyUntil time.Time
}

func (w *world) newController(sync func(name string)) *controller {
	return &controller{w: w, sync: sync, queued: map[string]bool{}}
}

func (c *controller) enqueue(name string) {
	if name == "" || c.queued[name] {
		return
	}
	c.queued[name] = true
	c.w.after(c.w.latency()+max(time.Until(c.busyUntil), 0), func() {
		delete(c.queued, name)
		if time.Now().Before(c.busyUntil) {
			c.enqueue(name)
		} else {
			c.sync(name)
		}
	})
}

// informer is a controller's cache of one kind.
type informer struct {
	view[*resource]
	// seen is the last revision that has reached it.
	seen int
}

func inform(who reader, t table[*resource], changed func(*resource)) *informer {
	i := &informer{view: view[*resource]{&shelf{slices.Clone(t.versions)}}}
	t.follow(who, func(c change) {
		i.from.apply(c)
		i.seen = must(strconv.Atoi(c.GetResourceVersion()))
		changed(c.object.(*resource))
	})
	return i
}
