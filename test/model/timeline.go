package model

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"strings"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// moment is a line of the timeline, which is worded only if someone reads it.
type moment struct {
	at     time.Time
	format string
	args   []any
}

func (w *world) log(format string, args ...any) {
	w.timeline = append(w.timeline, moment{time.Now(), format, args})
}

// story has the faults, the writes and the ledger, and how each removal stands.
func (w *world) story() string {
	var out strings.Builder
	for _, m := range w.timeline {
		fmt.Fprintln(&out, m.at.UTC().Format("04:05.000000"), fmt.Sprintf(m.format, m.args...))
	}
	for _, r := range w.removals.all() {
		fmt.Fprintf(&out, "%s is %s: %s\n", r.Name, r.Status.Phase, r.Status.Message)
	}
	for _, r := range w.rotations.all() {
		fmt.Fprintf(&out, "%s is %s: %s\n", r.Name, r.Status.Phase, r.Status.Message)
	}
	return out.String()
}

// payload is a request's body in a timeline. What is too long to show has its checksum, so a replay covers every byte.
type payload struct{ *request }

func (p payload) String() string {
	if p.Method == http.MethodPatch {
		return string(p.body)
	}
	summary := fmt.Sprintf("%08x", crc32.ChecksumIEEE(p.body))
	var rotation v1.NodeRotation
	if p.resource == "noderotations" && json.Unmarshal(p.body, &rotation) == nil {
		return fmt.Sprintf("%s %+v %+v: %s", summary, rotation.Status.Pools, rotation.Status.Removals, rotation.Status.Message)
	}
	var r v1.NodeRemoval
	if p.Method != http.MethodPut || json.Unmarshal(p.body, &r) != nil {
		return summary
	}
	for _, m := range r.Status.Machines {
		summary += " " + string(m.State)
	}
	for _, pool := range r.Status.Pools {
		if pool.Commit != nil {
			summary += fmt.Sprintf(" (commit, settled: %t)", pool.Commit.Settled)
		}
	}
	return fmt.Sprintf("%s %s: %s", summary, r.Status.Phase, r.Status.Message)
}
