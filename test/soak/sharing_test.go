package soak

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// sharedTrial is the body of a sweep's trial. A host waits only so long for a guest, so a busy machine may need another go.
func (l *lane) sharedTrial(t *testing.T, wire *tripwire) {
	for range 10 {
		if l.removeTwo(t, wire) {
			return
		}
		l.report.add("pairs of removals that shared no commit", 1)
		wire.resume = make(chan struct{}) // overtake has closed it, though nothing stalled
	}
	t.Fatal("the two removals never shared a commit")
}

// removeTwo asks for two empty nodes at once, and reports whether one removal joined the other's commit. The mishaps begin with that write.
func (l *lane) removeTwo(t *testing.T, wire *tripwire) bool {
	fill(l.pool.In(t), 3)
	e := begin(t, l.pool, nil)
	var committing, joined atomic.Bool
	var cordons atomic.Int32
	requested := make(chan struct{})
	defer l.operator.Inject(func(r rig.Request) bool {
		if writes(r) {
			<-requested
		}
		// Two that are ready at the same moment would both be hosts. The wait is shorter than the cordon's time limit.
		if writes(r) && resource(r) == "nodes" && cordons.Add(1) == 2 {
			within(3*time.Second, committing.Load)
		}
		if commit := recordedCommit(r); commit != nil {
			committing.Store(true)
			joined.CompareAndSwap(false, commit.Host != "")
		}
		return joined.Load() && wire.fault(r)
	})()
	e.remove(e.M[1])
	e.remove(e.M[2])
	close(requested)
	overtaken := l.mishap == stall && l.overtake(t, e, wire)
	e.outlast(wire)

	verdict := e.uphold(fmt.Sprint(l.mishap, " after ", wire.result()))
	gone := 0
	for i, r := range e.record.Removals {
		// The other operator cancels the first, which is now the host and now the guest.
		if overtaken && i == 0 && r.Status.Phase == v1.PhaseCancelled {
			continue
		}
		if gone++; r.Status.Phase != v1.PhaseSucceeded || strings.Contains(r.Status.Message, "WARNING") {
			t.Fatalf("%s after %v: want %s to succeed\n%s", l.mishap, wire.result(), r.Name, e.timeline())
		}
	}
	if verdict.Removed != gone {
		t.Fatalf("%s after %v: want %d machines gone, and it has %+v\n%s", l.mishap, wire.result(), gone, verdict, e.timeline())
	}
	return joined.Load()
}
