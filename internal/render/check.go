package render

import (
	"strconv"

	"github.com/charmbracelet/x/ansi"

	"github.com/nodeshed/nodeshed/internal/drainability"
	"github.com/nodeshed/nodeshed/internal/text"
)

var problemStyles = map[drainability.Problem]ansi.Style{drainability.Blocks: red, drainability.NowhereToGo: red, drainability.GoesDown: red}

// Drainability writes what `nodeshed check` has found.
func (s *Screen) Drainability(r drainability.Report) {
	for i, c := range r.Clusters {
		if i > 0 {
			s.print("")
		}
		s.print(s.paint(bold, "Cluster "+c.Namespace+"/"+c.Name))
		s.print(s.hang("", s.paint(plain, c.Answer()))...)
		for _, warning := range c.Warnings {
			s.print(s.hang(s.paint(amber, "Warning: "), s.paint(plain, warning))...)
		}
		if len(c.Pools) > 0 {
			rows := [][]string{{"POOL", "NODES", "DRAINABLE", "SPARE"}}
			for _, p := range c.Pools {
				rows = append(rows, []string{s.paint(plain, p.Name), strconv.Itoa(p.Nodes), strconv.Itoa(p.Drainable), p.SpareWords()})
			}
			s.section(bold, "Pools", rows)
		}
		s.section(bold, "Nodes that could not be drained", s.stuckRows(c.Stuck()))
		for _, findings := range c.ByNamespace() {
			s.print("", s.paint(bold, "Namespace "+findings[0].Namespace))
			for _, f := range findings {
				s.drainFinding(f)
			}
		}
	}
}

func (s *Screen) stuckRows(nodes []drainability.Node) (rows [][]string) {
	const most = 20
	for _, n := range nodes[:min(len(nodes), most)] {
		rows = append(rows, []string{s.paint(plain, n.Name), s.paint(plain, text.List(n.Why))})
	}
	if len(nodes) > most {
		rows = append(rows, []string{"and " + strconv.Itoa(len(nodes)-most) + " more", "-o json lists them all"})
	}
	return rows
}

func (s *Screen) drainFinding(f drainability.Finding) {
	style := amber
	if grave, ok := problemStyles[f.Problem]; ok {
		style = grave
	}
	s.print(s.hang("  ", s.paint(plain, f.Kind+" "+f.Name)+" "+s.paint(style, f.Problem.Words())+" "+
		s.paint(faint, "("+text.Count(len(f.Pods), "pod")+" on "+text.Count(len(f.Nodes), "node")+")"))...)
	s.print(s.hang("    why: ", s.paint(plain, f.Reason))...)
	if f.Fix != "" {
		s.print(s.hang("    "+s.paint(green, "fix")+": ", s.paint(plain, f.Fix))...)
	}
	if f.Patch != nil {
		s.print("         " + s.paint(plain, f.Patch.Command)) // not wrapped, so that it can be copied
	}
}
