package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// Status writes where a removal stands, what it waits for, and the way out.
func (s *Screen) Status(r *v1.NodeRemoval, now time.Time) {
	phase := cmp.Or(string(r.Status.Phase), "Not taken up")
	s.print(s.hang("", s.paint(bold, fmt.Sprintf("Removal %s/%s: %s in cluster %s, %s", r.Namespace, r.Name, r.Spec.Action, r.Spec.Cluster, phase)))...)
	if r.Spec.Reason != "" {
		s.print(s.hang("Reason: ", s.paint(plain, r.Spec.Reason))...)
	}
	switch {
	case r.Status.Phase.Finished(), len(r.Status.Machines) == 0 && r.Status.Phase != "":
		s.print(s.hang("", s.paint(plain, r.Status.Message))...)
	case r.Status.ObservedGeneration < r.Generation:
		s.print(s.paint(amber, "No operator has seen its latest change; is `nodeshed operator` running?"))
	}
	for i := range r.Status.Machines {
		m := &r.Status.Machines[i]
		s.print("")
		s.print(s.table("", [][]string{s.machineRow(m, now)})...)
		var steps []string
		for _, t := range m.History {
			steps = append(steps, fmt.Sprintf("%s %s", State(r.Spec.Action, t.State), t.Time.In(now.Location()).Format(time.TimeOnly)))
		}
		s.print(s.hang("  ", s.paint(faint, strings.Join(steps, " → ")))...)
		if m.Deadline != nil {
			s.print(s.hang("  ", s.paint(amber, Deadline(m, now)))...)
		}
		for _, b := range m.Blockers {
			s.print(s.blocker(b, now)...)
		}
	}
	s.trail(audit.OfRemoval(r), now)
}

func (s *Screen) machineRow(m *v1.MachineStatus, now time.Time) []string {
	style, note := cyan, m.Message
	switch {
	case m.State == v1.StateDeleted, m.State == v1.StateDrained:
		style = green
	case m.State == v1.StateActive:
		style = plain
	case len(m.Blockers) > 0:
		style, note = amber, cmp.Or(note, "waiting on "+strings.ToLower(string(m.Blockers[0].Cause))+" "+m.Blockers[0].Object)
	}
	if m.Replacement != "" {
		note = "replacement: " + m.Replacement
	}
	var age string
	if m.State.InFlight() {
		age = text.Age(m.Since(m.State), now)
	}
	return []string{s.paint(bold, fleet.DisplayName(m.MachineRef)), s.paint(style, fmt.Sprintf("%-9s", m.State)), fmt.Sprintf("%4s", age), s.bar(style, m), s.paint(plain, note)}
}

// bar shows the pods that are left.
func (s *Screen) bar(style ansi.Style, m *v1.MachineStatus) string {
	const cells = 12
	total := max(m.PodsTotal, m.PodsLeft, 1)
	full := int((m.PodsLeft*cells + total - 1) / total)
	return s.paint(style, strings.Repeat("█", full)) + s.paint(faint, strings.Repeat("░", cells-full)) +
		fmt.Sprintf(" %*d/%d pods left", len(fmt.Sprint(m.PodsTotal)), m.PodsLeft, m.PodsTotal)
}

func (s *Screen) blocker(b v1.Blocker, now time.Time) []string {
	lines := s.hang("  "+s.paint(amber, "blocked for "+text.Age(b.Since.Time, now))+": ", s.paint(plain, b.Message))
	if len(b.Pods) > 0 {
		lines = append(lines, s.hang("    pods:    ", s.paint(plain, text.List(b.Pods)))...)
	}
	return append(lines, s.remedies("    ", b.Remedies.OrText(b.Remedy))...)
}

// remedies gives each a line, unwrapped, so that a command can be copied.
func (s *Screen) remedies(indent string, all v1.Remedies) (lines []string) {
	lead := "way out: "
	for _, r := range all {
		lines = append(lines, indent+lead+s.paint(plain, r.Text))
		lead = "     or: "
	}
	return lines
}
