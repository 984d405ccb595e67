// Package forecast plans and drains random clusters, and holds each plan to what the real
// scheduler and API server then do. It shares no logic with the planner. docs/internals/reliability.md has the method.
package forecast

import (
	"flag"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodeshed/nodeshed/test/rig"
)

var (
	drains  = flag.Int("drains", sample, "how many drains to run; each case is a random cluster, and has two")
	seed    = flag.Uint64("seed", 1, "fixes the clusters; 0 takes one from the clock")
	only    = flag.Int("case", -1, "run only the case with this number")
	lanes   = flag.Int("lanes", 2, "how many cases of each pool size run side by side")
	verbose = flag.Bool("show", false, "print every drain, and not only those that fail")
)

const (
	// sample is how many drains make test-full runs.
	sample = 12
	// largeRun is the fewest drains that can carry a percentage, and in which every trait can be expected.
	largeRun = 400
)

func TestThePlanComesTrue(t *testing.T) {
	debug.SetGCPercent(400) // this process's caches see every write
	if *seed == 0 {
		*seed = uint64(time.Now().UnixNano())
	}
	t.Logf("seed %d", *seed)
	s, began := startSite(t), time.Now()

	var mu sync.Mutex
	var trials []*trial
	var running sync.WaitGroup
	for size, queue := range queues() {
		for n := range min(*lanes, len(queue)) {
			running.Go(func() {
				t.Run(fmt.Sprintf("lane %d of %d nodes", n, size), func(t *testing.T) {
					s.newLane(t, size).work(queue, func(tr *trial) {
						mu.Lock()
						defer mu.Unlock()
						trials = append(trials, tr)
					})
				})
			})
		}
	}
	running.Wait()

	all, evictions := newFigures(), s.cluster.Writes(t, s.cluster.Server, `"subresource":"eviction"`)
	for _, tr := range trials {
		all.add(tr)
		all.addEvictions(t, tr, evictions)
	}
	t.Logf("seed %d, in %v:\n\n%s", *seed, time.Since(began).Round(time.Second), all)
	if *only < 0 && *drains >= largeRun {
		all.judge(t)
	}
}

func startSite(t *testing.T) *site {
	sandbox := rig.Must(rig.Start("clusters: [{name: main}]"))(t)
	t.Cleanup(func() { sandbox.Stop(t.Failed()) })
	sandbox.Nodeshed("install", "--crds-only").Want(t, 0)
	t.Cleanup(rig.Must(sandbox.StartOperator(sandbox.Kubeconfig(), "--leader-elect=false"))(t).Kill)
	s := &site{
		cluster: rig.Cluster{Sandbox: sandbox, Name: "main", Namespace: "default", Server: "main"},
		api:     rig.Must(sandbox.Client("main"))(t),
		objects: watchAll(t, sandbox, "main"), management: watchAll(t, sandbox, "management"),
	}
	s.outages = watchOutages(t, s.objects)
	return s
}

// queues sorts the cases by the size of pool that they need.
func queues() map[int]chan *scenario {
	first, end := 0, (*drains+1)/2
	if *only >= 0 {
		first, end = *only, *only+1
	}
	bySize := map[int]chan *scenario{}
	for _, size := range poolSizes {
		bySize[size] = make(chan *scenario, end-first)
		defer close(bySize[size])
	}
	for number := first; number < end; number++ {
		bySize[poolSizeOf(number)] <- draw(*seed, number)
	}
	return bySize
}

func (l *lane) work(queue chan *scenario, record func(*trial)) {
	var current *scenario
	defer func() {
		if current != nil {
			l.T.Logf("case %d of seed %d did not end: %s %s", current.Number, *seed, compact(current), compact(current.Workloads))
		}
	}()
	try := func(r request) *trial {
		tr := l.try(current, r)
		record(tr)
		if broken := tr.mismatches(); len(broken) > 0 {
			l.T.Errorf("case %d fails:\n%s\n%s", tr.Number, strings.Join(broken, "\n"), tr)
		} else if n := tr.wronglyUnschedulable(); n > 0 {
			l.T.Logf("case %d has %d called Unschedulable that got a node:\n%s", tr.Number, n, tr)
		} else if *verbose || *only >= 0 {
			l.T.Logf("case %d holds:\n%s", tr.Number, tr)
		}
		return tr
	}
	for current = range queue {
		l.build(current)
		l.reopen(try(current.Requests[0]))
		last := try(current.Requests[1])
		if len(queue) == 0 {
			break
		}
		l.clear(last)
	}
	current = nil
}
