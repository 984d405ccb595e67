// Package render writes plans and removals for people to read in a terminal.
// All text passes through text.Plain, since much of it comes from clusters.
package render

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/nodeshed/nodeshed/internal/text"
)

// Screen is an output stream, with colour and wrapping if it is a terminal.
type Screen struct {
	io.Writer
	fd       int
	terminal bool
	colour   bool
}

// NewScreen looks at what w is.
func NewScreen(w io.Writer) *Screen {
	s := &Screen{Writer: w}
	if f, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		s.fd = int(f.Fd())
		s.terminal = term.IsTerminal(s.fd)
		s.colour = s.terminal && os.Getenv("NO_COLOR") == ""
	}
	return s
}

// IsTerminal reports whether a person is looking.
func (s *Screen) IsTerminal() bool { return s.terminal }

// size returns zeros where there is no limit.
func (s *Screen) size() (width, height int) {
	if s.terminal {
		width, height, _ = term.GetSize(s.fd)
	}
	return width, height
}

var (
	plain = ansi.Style{}
	bold  = ansi.Style{}.Bold()
	faint = ansi.Style{}.Faint()
	red   = ansi.Style{}.ForegroundColor(ansi.Red)
	amber = ansi.Style{}.ForegroundColor(ansi.Yellow)
	green = ansi.Style{}.ForegroundColor(ansi.Green)
	cyan  = ansi.Style{}.ForegroundColor(ansi.Cyan)
)

func (s *Screen) paint(style ansi.Style, words string) string {
	words = text.Plain(words)
	if s.colour && len(style) > 0 && words != "" {
		return style.Styled(words)
	}
	return words
}

// Say writes one line.
func (s *Screen) Say(format string, args ...any) {
	fmt.Fprintln(s, text.Plain(fmt.Sprintf(format, args...)))
}

// table lines up cells that may hold colour. The last column wraps under itself.
func (s *Screen) table(indent string, rows [][]string) []string {
	// On a terminal, one long name must not squeeze the last column of every row. It gets a line of its own.
	screenWidth, _ := s.size()
	tooWide := func(row []string, i int) bool {
		return screenWidth > 0 && i == len(row)-2 && ansi.StringWidth(row[i]) > max(screenWidth/3, 40)
	}
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			if !tooWide(row, i) {
				widths[i] = max(widths[i], ansi.StringWidth(cell))
			}
		}
	}
	var lines []string
	for _, row := range rows {
		lead, last := indent, row[len(row)-1]
		for i, cell := range row[:len(row)-1] {
			if tooWide(row, i) {
				lines = append(lines, lead+cell)
				lead, cell = strings.Repeat(" ", ansi.StringWidth(lead)), ""
			}
			lead += cell + strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+2)
		}
		if last != "" || strings.TrimSpace(lead) != "" {
			lines = append(lines, s.hang(lead, last)...)
		}
	}
	return lines
}

// hang wraps words beside a lead, or beneath it if that leaves too little room.
func (s *Screen) hang(lead, words string) []string {
	const narrowest, fallbackIndent = 30, 6
	width, _ := s.size()
	at := ansi.StringWidth(lead)
	if width <= narrowest || at+ansi.StringWidth(words) <= width {
		return []string{strings.TrimRight(lead+words, " ")}
	}
	var lines []string
	if width-at < narrowest {
		lines, at = []string{strings.TrimRight(lead, " ")}, fallbackIndent
		lead = strings.Repeat(" ", at)
	}
	// By spaces only: a name that is broken at its dashes cannot be copied.
	line := lead
	for word := range strings.FieldsSeq(words) {
		if ansi.StringWidth(line) > at && ansi.StringWidth(line+word) > width {
			lines, line = append(lines, strings.TrimRight(line, " ")), strings.Repeat(" ", at)
		}
		line += word + " "
	}
	return append(lines, strings.TrimRight(line, " "))
}

func (s *Screen) print(lines ...string) {
	for _, line := range lines {
		fmt.Fprintln(s, line)
	}
}

// section writes a titled table, if it has rows.
func (s *Screen) section(style ansi.Style, title string, rows [][]string) {
	if len(rows) > 0 {
		s.print("", s.paint(style, title))
		s.print(s.table("  ", rows)...)
	}
}
