package plan

import (
	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// The sizes here are bytes of JSON.
const (
	// roomForMachines is etcd's 1.5 MiB for an object, less what the bounded lists of a status can take.
	roomForMachines = 1_320_000
	// perMachine is a machine's keys in the spec, the plan and the status, its full history, and its place in a commit.
	perMachine = 700
	perSetting = 36
	perSibling = 20
)

// guardSize refuses a removal whose record could outgrow what the API server stores. It would
// stop for good at the write that does, perhaps with its pool paused. Long provider IDs get there first.
func (p *planner) guardSize() {
	size, pools := 0, map[string]bool{}
	for _, m := range p.plan.Machines {
		// The name is also in the spec, and a replacement's is as long.
		size += perMachine + 4*len(m.Name) + 2*(len(m.UID)+len(m.Pool)+len(m.Node)+len(m.ProviderID))
		for _, s := range m.Settings {
			size += perSetting + len(s.Name) + len(s.Value) + len(s.Source)
		}
		pools[m.Pool] = true
	}
	room := roomForMachines
	for _, m := range p.Cluster.Machines {
		if pools[m.Pool] && !p.isTarget(m) {
			room -= perSibling + len(fleet.Label(m.MachineRef))
		}
	}
	if n := len(p.plan.Machines); size > room {
		p.refuse(v1.GuardUnsupported, "the record of these %d machines would be too large for the API server to store; take at most %d at a time", n, max(room, 0)*n/size*9/10)
	}
}
