package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// diary has the faults, for the timeline of a failure. The referee never reads it.
var diary faultDiary

type faultDiary struct {
	mu      sync.Mutex
	moments []moment
}

type moment struct {
	at time.Time
	// cluster is empty for what hits the whole fleet.
	cluster, what string
}

func (d *faultDiary) note(cluster, format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.moments = append(d.moments, moment{time.Now(), cluster, "FAULT: " + fmt.Sprintf(format, args...)})
}

func (d *faultDiary) since(from time.Time, cluster string) []moment {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(d.moments), func(m moment) bool { return m.at.Before(from) || m.cluster != "" && m.cluster != cluster })
}

// tally counts things for a run's report.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string, n int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[what] += n
	return t.counts[what]
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var out strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&out, "%6d  %s\n", t.counts[what], what)
	}
	return out.String()
}
