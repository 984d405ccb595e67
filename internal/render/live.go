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

// Live shows a removal or a rotation as it runs: redrawn in place on a terminal, and otherwise as a log.
type Live struct {
	screen *Screen
	stop   chan struct{}

	mu sync.Mutex
	// draw shows the latest version. It is nil before the first, and after Close.
	draw  func(now time.Time)
	drawn int
	said  map[string]bool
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
				if l.draw != nil {
					l.draw(time.Now())
				}
				l.mu.Unlock()
			}
		}
	}()
	return l
}

// Show takes the removal's latest version.
func (l *Live) Show(r *v1.NodeRemoval) {
	l.show(func(now time.Time) {
		if l.screen.terminal {
			l.redrawRemoval(r, now)
		} else {
			l.log(r, now)
		}
	})
}

func (l *Live) show(draw func(now time.Time)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.draw = draw
	draw(time.Now())
}

// Say writes a line that stays, above the picture.
func (l *Live) Say(sentence string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.drawn > 0 {
		fmt.Fprint(l.screen, "\r"+ansi.CursorUp(l.drawn)+ansi.EraseScreenBelow)
		l.drawn = 0
	}
	l.screen.Say("%s", sentence)
	if l.draw != nil {
		l.draw(time.Now())
	}
}

// Close leaves the last picture standing.
func (l *Live) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.draw = nil
	close(l.stop)
}

func (l *Live) redrawRemoval(r *v1.NodeRemoval, now time.Time) {
	s, machines := l.screen, r.Status.Machines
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
	l.redraw(rows, details, r.Status.Progress)
}

func (l *Live) redraw(rows [][]string, details []string, progress string) {
	s := l.screen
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
		lines = append(lines[:height-2], ansi.Truncate(progress+" done; `nodeshed status` shows the rest", width-1, "…"))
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

// first reports whether something is said for the first time.
func (l *Live) first(parts ...any) bool {
	key := fmt.Sprint(parts...)
	was := l.said[key]
	l.said[key] = true
	return !was
}

func (l *Live) log(r *v1.NodeRemoval, now time.Time) {
	for i := range r.Status.Machines {
		m := &r.Status.Machines[i]
		name := fleet.DisplayName(m.MachineRef)
		for _, t := range m.History {
			line := fmt.Sprintf("%s  %s  %s", t.Time.In(now.Location()).Format(time.TimeOnly), name, t.State)
			if t.State == v1.StateDraining {
				line += ", " + text.Count(m.PodsTotal, "pod")
			}
			if l.first(m.UID, t.State) {
				l.screen.Say("%s", line)
			}
		}
		if m.Message != "" && now.Sub(m.Since(m.State)) >= 2*explainAfter && l.first(m.UID, m.Message) {
			l.screen.Say("%s  %s  %s", now.Format(time.TimeOnly), name, m.Message)
		}
		for _, b := range m.Blockers {
			if now.Sub(b.Since.Time) >= explainAfter && l.first(m.UID, b.Cause, b.Object) {
				l.screen.Say("%s  %s", now.Format(time.TimeOnly), name)
				l.screen.print(l.screen.blocker(b, now)...)
			}
		}
	}
}
