package render

import (
	"strings"

	"github.com/nodeshed/nodeshed/internal/doctor"
)

// Findings writes what doctor has found, under the cluster or namespace that it is in.
func (s *Screen) Findings(findings []doctor.Finding) {
	place := ""
	for _, f := range findings {
		if at := placeOf(f); at != place {
			if place != "" {
				s.print("")
			}
			place = at
			s.print(s.paint(bold, place))
		}
		s.Finding(f)
	}
}

func placeOf(f doctor.Finding) string {
	switch {
	case f.Cluster != "":
		return "Cluster " + f.Namespace + "/" + f.Cluster
	case f.Namespace != "":
		return "Namespace " + f.Namespace
	}
	return "The installation"
}

// Finding writes one finding, with what can be done about it.
func (s *Screen) Finding(f doctor.Finding) {
	const width = len(doctor.CheckUnreachable) + 2
	style, check, words := red, string(f.Check), s.paint(plain, f.Message)
	if f.Note {
		style, check = faint, "note"
	}
	if f.Object != "" {
		words = s.paint(plain, f.Object) + ": " + words
	}
	indent := strings.Repeat(" ", 2+width)
	s.print(s.hang("  "+s.paint(style, check)+strings.Repeat(" ", width-len(check)), words)...)
	if f.Repair != "" {
		s.print(s.hang(indent+s.paint(green, "--fix")+":   ", s.paint(plain, f.Repair))...)
	}
	s.print(s.remedies(indent, f.Remedies)...)
}
