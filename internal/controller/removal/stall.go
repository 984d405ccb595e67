package removal

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// defaultPatience is how long a routine wait may show no progress before it is a blocker.
const defaultPatience = 15 * time.Minute

// standstill is since when a machine has been at the same point.
type standstill struct {
	point       string
	since, seen time.Time
}

// escalate turns a routine wait that has lasted too long into a blocker. what stands in if the wait has no message.
func (p *pass) escalate(t *target, what string) {
	wait := fleet.Wait{For: cmp.Or(t.message, what)}
	if t.routine.For == wait.For {
		wait = t.routine
	}
	patience := cmp.Or(wait.Patience, defaultPatience)
	point := fmt.Sprint(t.State, t.PodsLeft, patience)
	// A provider's words on a deletion may change all the time, and that is no progress.
	if t.State != v1.StateDeleting || inCommit(&p.Status, t.UID) {
		point += wait.For
	}
	message := fmt.Sprintf("no progress for %s: %s", text.Duration(patience), text.Clip(wait.For, 500))
	still, known := p.memory.standstills[t.UID]
	// A pass comes at least once in requeueEvery, so a longer gap means that something else blocked it meanwhile.
	if still.point != point || p.now.Sub(still.seen) > 3*requeueEvery {
		still = standstill{point: point, since: p.now}
	}
	still.seen = p.now
	// After a restart, the status tells what had stalled before.
	if !known && slices.ContainsFunc(t.Blockers, func(b v1.Blocker) bool { return b.Message == message }) {
		still.since = p.now.Add(-patience)
	}
	if p.memory.standstills[t.UID] = still; p.due(still.since.Add(patience)) {
		if len(wait.Remedies) == 0 {
			wait.Remedies = v1.Remedies{fleet.Manually("look at what it waits for; nodeshed doctor may tell why that is stuck")}
		}
		t.blockers = append(t.blockers, v1.Blocker{Cause: v1.CauseStalled, Message: message}.WithRemedies(wait.Remedies...))
	}
}
