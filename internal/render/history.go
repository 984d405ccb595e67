package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

const minute = "2006-01-02 15:04"

// Minute is a date and a time in the reader's zone.
func Minute(t time.Time) string { return t.Local().Format(minute) }

// Subject names what a record is about: its nodes, or else its pools.
func Subject(e *audit.Entry) string {
	if len(e.Nodes) == 0 || e.Action == string(v1.ActionDeletePool) {
		return text.List(e.Pools)
	}
	return text.List(e.Nodes)
}

// Outcome says how a record ended, and whether it forced anything.
func Outcome(e *audit.Entry) string {
	if e.Forced {
		return string(e.Outcome) + ", forced"
	}
	return string(e.Outcome)
}

// Trail returns a line for who asked, and for each edit, waiver and loss.
func Trail(e *audit.Entry, zone *time.Location) []string {
	lines := []string{e.Created.In(zone).Format(minute) + "  " + cmp.Or(e.RequestedBy, audit.Unknown) + " asked for it"}
	for _, edit := range e.Edits {
		lines = append(lines, edit.Time.In(zone).Format(minute)+"  "+audit.EditWords(edit))
	}
	if len(e.Waived) > 0 {
		lines = append(lines, "waived "+text.Join(e.Waived))
	}
	for _, l := range e.Losses {
		lines = append(lines, audit.LossLine(l))
	}
	if e.MoreLosses {
		lines = append(lines, "and more, which the record has no room for")
	}
	return lines
}

func (s *Screen) trail(e audit.Entry, now time.Time) {
	var rows [][]string
	for _, line := range Trail(&e, now.Location()) {
		rows = append(rows, []string{s.paint(plain, line)})
	}
	s.section(bold, "Record", rows)
}

// Deadline says when a machine's timeout ends, and what follows.
func Deadline(m *v1.MachineStatus, now time.Time) string {
	if m.Deadline == nil {
		return ""
	}
	then := request.Follows(v1.OnTimeout(m.Deadline.Then))
	if m.State == v1.StateDetaching {
		then = "it goes on with the volumes still attached"
	}
	return fmt.Sprintf("times out at %s, in %s; then %s", m.Deadline.Time.In(now.Location()).Format(time.TimeOnly), text.Age(now, m.Deadline.Time.Time), then)
}

// Forbidden says what the policies keep from whoever asked for a plan. It is empty if that is nothing.
func Forbidden(p *v1.Plan) string {
	var words []string
	for _, r := range p.Forbidden {
		words = append(words, policy.Restricted(r))
	}
	if len(words) == 0 {
		return ""
	}
	return "You may not " + strings.Join(words, ", or ") + " here."
}

// State is a machine's state for people. A drain removes nothing, so its first state has another name.
func State(action v1.Action, state v1.State) string {
	if action == v1.ActionDrain && state == v1.StateRemoving {
		return "Starting"
	}
	return string(state)
}
