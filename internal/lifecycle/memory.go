package lifecycle

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Memory is what one decision passes to the next without storing it. A restart loses
// it, which costs requests and restarts some timers. The zero value remembers nothing.
type Memory struct {
	// paused is whether the cluster was, when it was last seen.
	paused bool
	// nodesGone are the machines whose Node has been seen to go, so that any Node of that name is a new one.
	nodesGone map[types.UID]bool
	stalls    map[types.UID]stall
	// poolOnly stands for the machines in the report of a removal that has none.
	poolOnly v1.MachineStatus

	// These are by pool.
	checks       map[string]checkRun
	failedShares map[string]int
	// released spares the platform another Release while a settled commit waits for its guests.
	released     map[string]bool
	commitWaits  map[string]commitWait
	setbacks     map[string]setback
	failingSince map[string]time.Time
}

func (m Memory) clone() Memory {
	m.nodesGone, m.stalls, m.failedShares = writable(m.nodesGone), writable(m.stalls), writable(m.failedShares)
	m.commitWaits, m.setbacks, m.failingSince = writable(m.commitWaits), writable(m.setbacks), writable(m.failingSince)
	m.released, m.checks = writable(m.released), writable(m.checks)
	return m
}

func writable[K comparable, V any](m map[K]V) map[K]V {
	if m == nil {
		return map[K]V{}
	}
	return maps.Clone(m)
}
