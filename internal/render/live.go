package render

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// explainAfter keeps the short waits of a healthy drain from being spelled out.
const explainAfter = 3 * time.Second

// Live shows a removal as it runs: redrawn in place on a terminal, and otherwise as a log.
type Live struct {
	screen *Screen
	stop   chan struct{}

	mu      sync.Mutex
	removal *v1.NodeRemoval
	drawn   int
	said    map[string]bool
}

// Live starts the display. It keeps its times current until Close.
func (s *Screen) Live() *Live {
	l := &Live{screen: s, stop: make(chan struct{}), said: map[string]bool{}}
	go func() {
		for tick := time.Tick(time.Second); ; {
			select {
			case <-l.stop:
				return
			case <-tick:
				l.mu.Lock()
				l.draw(time.Now())
				l.mu.Unlock()
			}
		}
	}()
	return l
}

// Show takes the removal's latest version.
func (l *Live) Show(r *v1.NodeRemoval) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removal = r
	l.draw(time.Now())
}

// Close leaves the last picture standing.
func (l *Live) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removal = nil
	close(l.stop)
}

func (l *Live) draw(now time.Time) {
	switch {
	case l.removal == nil:
	case l.screen.terminal:
		l.redraw(now)
	default:
		l.log(now)
	}
}

func (l *Live) redraw(now time.Time) {
	s, machines := l.screen, l.removal.Status.Machines
	var rows [][]string
	var details []string
	for i := range machines {
		rows = append(rows, s.machineRow(&machines[i], now))
		for _, b := range machines[i].Blockers {
			if now.Sub(b.Since.Time) >= explainAfter {
				details = append(append(details, "", s.paint(bold, fleet.DisplayName(machines[i].MachineRef))), s.blocker(b, now)...)
			}
		}
	}
	// A table made for no terminal does not wrap, which keeps each machine to one line.
	lines := (&Screen{}).table("", rows)
	width, height := s.size()
	if width > 0 {
		for i := range lines {
			lines[i] = ansi.Truncate(lines[i], width-1, "…")
		}
		if len(details) > 0 {
			details = strings.Split(ansi.Hardwrap(strings.Join(details, "\n"), width, true), "\n")
		}
	}
	lines = append(lines, details...)
	// What has scrolled off the top cannot be redrawn.
	if height > 2 && len(lines) >= height {
		lines = append(lines[:height-2], ansi.Truncate(l.removal.Status.Progress+" done; `nodeshed status` shows the rest", width-1, "…"))
	}
	var out strings.Builder
	if l.drawn > 0 {
		out.WriteString("\r" + ansi.CursorUp(l.drawn))
	}
	for _, line := range lines {
		out.WriteString(ansi.EraseLineRight + line + "\n")
	}
	fmt.Fprint(l.screen, out.String()+ansi.EraseScreenBelow)
	l.drawn = len(lines)
}

func (l *Live) log(now time.Time) {
	first := func(parts ...any) bool {
		key := fmt.Sprint(parts...)
		was := l.said[key]
		l.said[key] = true
		return !was
	}
	for i := range l.removal.Status.Machines {
		m := &l.removal.Status.Machines[i]
		name := fleet.DisplayName(m.MachineRef)
		for _, t := range m.History {
			line := fmt.Sprintf("%s  %s  %s", t.Time.In(now.Location()).Format(time.TimeOnly), name, t.State)
			if t.State == v1.StateDraining {
				line += ", " + text.Count(m.PodsTotal, "pod")
			}
			if first(m.UID, t.State) {
				l.screen.Say("%s", line)
			}
		}
		if m.Message != "" && now.Sub(m.Since(m.State)) >= 2*explainAfter && first(m.UID, m.Message) {
			l.screen.Say("%s  %s  %s", now.Format(time.TimeOnly), name, m.Message)
		}
		for _, b := range m.Blockers {
			if now.Sub(b.Since.Time) >= explainAfter && first(m.UID, b.Cause, b.Object) {
				l.screen.Say("%s  %s", now.Format(time.TimeOnly), name)
				l.screen.print(l.screen.blocker(b, now)...)
			}
		}
	}
}
