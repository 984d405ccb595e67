package main

import (
	"fmt"
	"strings"
)

// page is Markdown, written a block at a time.
type page struct{ strings.Builder }

func newPage(title, source string) *page {
	p := &page{}
	p.block("<!-- Written by `make generate` from %s. Do not edit. -->", source)
	p.block("# %s", title)
	return p
}

func (p *page) block(format string, args ...any) {
	if p.Len() > 0 {
		p.WriteString("\n")
	}
	fmt.Fprintf(p, format+"\n", args...)
}

// table writes nothing if there are no rows.
func (p *page) table(header string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	p.block("| %s |\n|%s", header, strings.Repeat(" --- |", len(rows[0])))
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprintf(p, "| %s ", strings.ReplaceAll(strings.Join(strings.Fields(cell), " "), "|", `\|`))
		}
		p.WriteString("|\n")
	}
}

func code(s string) string {
	if s == "" {
		return ""
	}
	return "`" + s + "`"
}

// prose keeps a placeholder such as <name> from being taken for HTML.
func prose(s string) string {
	parts := strings.Split(s, "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = strings.ReplaceAll(parts[i], "<", "&lt;")
	}
	return strings.Join(parts, "`")
}
