package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/gate"
	"github.com/nodeshed/nodeshed/internal/text"
)

// defaultPatience is how long a routine wait may show no progress before it is a blocker.
const defaultPatience = 15 * time.Minute

// stall is since when a machine has been at the same point.
type stall struct {
	point       string
	since, seen time.Time
}

// escalate turns a routine wait that has lasted too long into a blocker. what stands in if the wait has no message.
func (d *decider) escalate(t *target, what string) {
	wait := fleet.Wait{For: cmp.Or(t.message, what)}
	if t.routine.For == wait.For {
		wait = t.routine
	}
	patience := cmp.Or(wait.Patience, defaultPatience)
	point := fmt.Sprint(t.State, t.PodsLeft, patience)
	// A provider's words on a deletion may change all the time, and that is no progress.
	if t.State != v1.StateDeleting || gate.InCommit(d.status, t.UID) {
		point += wait.For
	}
	message := fmt.Sprintf("no progress for %s: %s", text.Duration(patience), text.Clip(wait.For, 500))
	still, known := d.Memory.stalls[t.UID]
	// A decision comes at least once in ResyncEvery, so a longer gap means that something else blocked it meanwhile.
	if still.point != point || d.Now.Sub(still.seen) > 3*ResyncEvery {
		still = stall{point: point, since: d.Now}
	}
	still.seen = d.Now
	// After a restart, the status tells what had stalled before.
	if !known && slices.ContainsFunc(t.Blockers, func(b v1.Blocker) bool { return b.Message == message }) {
		still.since = d.Now.Add(-patience)
	}
	d.Memory.stalls[t.UID] = still
	if d.due(still.since.Add(patience)) {
		if len(wait.Remedies) == 0 {
			wait.Remedies = v1.Remedies{fleet.Manually("look at what it waits for; nodeshed doctor may tell why that is stuck")}
		}
		t.blockers = append(t.blockers, v1.Blocker{Cause: v1.CauseStalled, Message: message}.WithRemedies(wait.Remedies...))
	}
}
