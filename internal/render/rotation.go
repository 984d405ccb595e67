package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/window"
)

// Pace words how a pool is rotated.
func Pace(p v1.PlannedPace) string {
	words := fmt.Sprintf("up to %s (removed again if you cancel), at most %d unavailable", text.Count(p.Extra, "extra machine"), p.MaxUnavailable)
	if p.Extra == 0 {
		words = fmt.Sprintf("no extra machine, at most %d unavailable", p.MaxUnavailable)
	}
	if len(p.Windows) > 0 {
		words += "; machines start only " + strings.Join(p.Windows, " or ")
	}
	if p.NextWindow != nil {
		words += "; the next window opens " + window.Moment(p.NextWindow.Time)
	}
	return words
}

// TakenBack names the extra machines that a cancel of the rotation removes.
func TakenBack(r *v1.NodeRotation) (names []string) {
	for _, pool := range r.Status.Pools {
		for _, machine := range pool.Extra {
			names = append(names, fleet.DisplayName(machine))
		}
		if coming := int(pool.Surplus()) - len(pool.Extra); coming > 0 {
			names = append(names, fmt.Sprintf("%s still to come in pool %s", text.Count(coming, "machine"), pool.Name))
		}
	}
	return names
}

// Turn words a machine's place in a rotation's plan.
func Turn(m v1.PlannedMachine) string {
	if m.DeletedFirst {
		return fmt.Sprintf("batch %d, deleted first", m.Batch)
	}
	return fmt.Sprintf("batch %d, new first", m.Batch)
}

// RotationNote says what is happening to one machine of a rotation.
func RotationNote(m *v1.RotatedMachine) string {
	switch m.State {
	case v1.RotationWaiting:
		return "in service until the batch's new machines are ready"
	case v1.RotationRemoving:
		return m.Message
	case v1.RotationGone:
		return "deleted by someone else"
	case v1.RotationReplaced:
		return "its new machine is " + cmp.Or(m.Replacement, "not needed")
	}
	return ""
}

// RotationStatus writes where a rotation stands, what it waits for, and the way out.
func (s *Screen) RotationStatus(r *v1.NodeRotation, now time.Time) {
	headline := fmt.Sprintf("Rotation %s/%s in cluster %s: %s", r.Namespace, r.Name, r.Spec.Cluster, cmp.Or(string(r.Status.Phase), "Not taken up"))
	if r.Status.Progress != "" {
		headline += ", " + r.Status.Progress + " done"
	}
	s.print(s.hang("", s.paint(bold, headline))...)
	if r.Spec.Reason != "" {
		s.print(s.hang("Reason: ", s.paint(plain, r.Spec.Reason))...)
	}
	if r.Status.ObservedGeneration < r.Generation && !r.Status.Phase.Finished() {
		s.print(s.paint(amber, "No operator has seen its latest change; is `nodeshed operator` running?"))
	}
	s.print(s.rotationDetails(r, now, 0)...)
	if len(r.Status.Machines) > 0 {
		s.print("")
		s.print(s.table("", s.rotationRows(r))...)
	}
	s.trail(audit.OfRotation(r), now)
}

// rotationDetails has the blockers that have lasted for some time, or else the message.
func (s *Screen) rotationDetails(r *v1.NodeRotation, now time.Time, lasted time.Duration) (lines []string) {
	for _, b := range r.Status.Blockers {
		if now.Sub(b.Since.Time) >= lasted || lasted == 0 {
			lines = append(lines, s.blocker(b, now)...)
		}
	}
	if len(lines) == 0 && r.Status.Message != "" {
		return s.hang("", s.paint(plain, r.Status.Message))
	}
	return lines
}

func (s *Screen) rotationRows(r *v1.NodeRotation) (rows [][]string) {
	for i := range r.Status.Machines {
		m, style := &r.Status.Machines[i], cyan
		switch {
		case m.State.Done():
			style = green
		case m.State == v1.RotationQueued, m.State == v1.RotationKept:
			style = plain
		}
		rows = append(rows, []string{s.paint(bold, fleet.DisplayName(m.MachineRef)), s.paint(style, fmt.Sprintf("%-8s", m.State)), s.paint(plain, RotationNote(m))})
	}
	return rows
}

// ShowRotation takes a rotation's latest version.
func (l *Live) ShowRotation(r *v1.NodeRotation) {
	l.show(func(now time.Time) {
		if !l.screen.terminal {
			l.logRotation(r, now)
			return
		}
		details := l.screen.rotationDetails(r, now, explainAfter)
		if r.Status.Phase.Finished() {
			details = nil // the command's last line has it
		}
		l.redraw(l.screen.rotationRows(r), details, r.Status.Progress)
	})
}

func (l *Live) logRotation(r *v1.NodeRotation, now time.Time) {
	clock := now.Format(time.TimeOnly)
	for i := range r.Status.Machines {
		if m := &r.Status.Machines[i]; m.State != v1.RotationQueued && l.first(m.UID, m.State, m.Batch) {
			line := fmt.Sprintf("%s  %s  %s", clock, fleet.DisplayName(m.MachineRef), m.State)
			if m.State != v1.RotationRemoving {
				line = strings.TrimSuffix(line+": "+RotationNote(m), ": ")
			}
			l.screen.Say("%s", line)
		}
	}
	for _, b := range r.Status.Blockers {
		if now.Sub(b.Since.Time) >= explainAfter && l.first(b.Cause, b.Object, b.Since) {
			l.screen.Say("%s", clock)
			l.screen.print(l.screen.blocker(b, now)...)
		}
	}
	if since := r.Status.Since; since != nil && len(r.Status.Blockers) == 0 && now.Sub(since.Time) >= 2*explainAfter && l.first(r.Status.Message) {
		l.screen.Say("%s  %s", clock, r.Status.Message)
	}
}

// Maintenance says who drained a node, why and until when. It is empty for none.
func Maintenance(m *v1.Maintenance) string {
	if m == nil {
		return ""
	}
	return drain.Describe(m)
}
