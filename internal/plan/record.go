package plan

import (
	"encoding/json"
	"fmt"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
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
			room -= perSibling + len(fleet.DisplayName(m.MachineRef))
		}
	}
	if n := len(p.plan.Machines); size > room {
		p.refuse(v1.GuardUnsupported, "the record of these %d machines would be too large for the API server to store; take at most %d at a time", n, max(room, 0)*n/size*9/10)
	}
}

// Bounded cuts a plan's lists down to what a status may hold.
func Bounded(p *v1.Plan) *v1.Plan {
	const workloads, pods, notes = 100, 3, 20
	p = p.DeepCopy()
	if extra := len(p.Workloads) - workloads; extra > 0 {
		p.Workloads, p.MoreWorkloads = p.Workloads[:workloads], int32(extra)
	}
	for i := range p.Workloads {
		w := &p.Workloads[i]
		w.Pods, w.Budgets, w.Reason = w.Pods[:min(len(w.Pods), pods)], w.Budgets[:min(len(w.Budgets), pods)], text.Clip(w.Reason, 500)
	}
	if extra := len(p.Downtime) - notes; extra > 0 {
		p.Downtime, p.MoreDowntime = p.Downtime[:notes], int32(extra)
	}
	if extra := len(p.LostVolumes) - notes; extra > 0 {
		p.LostVolumes, p.MoreLostVolumes = p.LostVolumes[:notes], int32(extra)
	}
	if len(p.Warnings) > notes {
		more := v1.Warning{Kind: v1.WarningTruncated, Message: fmt.Sprintf("and %d more warnings", len(p.Warnings)-notes+1)}
		p.Warnings, p.WarningDetails = p.Warnings[:notes-1], p.AllWarnings()[:notes-1]
		p.AddWarning(more.Message, more)
	}
	p.Refusals = p.Refusals[:min(len(p.Refusals), notes)]
	return p
}

// FitRecord drops the typed remedies and warnings from a record that nears the API server's size limit.
// They repeat the sentences beside them, so guardSize keeps no room for them. It also cuts the trail short. Call it before each write of a status.
func FitRecord(r *v1.NodeRemoval) {
	encoded, err := json.Marshal(r)
	if err != nil || len(encoded) <= roomForMachines {
		return
	}
	if p := r.Status.Plan; p != nil {
		p.WarningDetails = nil
		for i := range p.Refusals {
			p.Refusals[i].Problem, p.Refusals[i].Remedies = "", nil
		}
		for i := range p.Workloads {
			p.Workloads[i].Remedies = nil
		}
	}
	for j := range r.Status.Machines {
		m := &r.Status.Machines[j]
		m.Deadline = nil
		for i := range m.Blockers {
			m.Blockers[i].Remedies = nil
		}
	}
	const few = 10
	if s := &r.Status; len(s.Losses) > few {
		s.Losses, s.MoreLosses = s.Losses[:few], true
	}
	r.Status.Edits = r.Status.Edits[max(len(r.Status.Edits)-few, 0):]
	for i := range r.Status.Notices {
		n := &r.Status.Notices[i]
		n.Nodes, n.Message, n.Remedy = n.Nodes[:min(len(n.Nodes), 1)], text.Clip(n.Message, 200), text.Clip(n.Remedy, 200)
	}
}
