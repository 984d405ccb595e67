package drainability

import (
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeshed/nodeshed/internal/text"
)

// WriteCSV writes a row for each finding, and one for each of a cluster's warnings and its error.
func (r Report) WriteCSV(w io.Writer) error {
	rows := [][]string{{"cluster", "namespace", "kind", "name", "problem", "pods", "nodes", "reason", "fix", "patch"}}
	for _, c := range r.Clusters {
		for _, remark := range append(slices.Clone(c.Warnings), c.Error) {
			if remark != "" {
				rows = append(rows, []string{c.Namespace + "/" + c.Name, "", "", "", string(Unknown), "", "", remark, "", ""})
			}
		}
		for _, f := range c.Findings {
			rows = append(rows, []string{c.Namespace + "/" + c.Name, f.Namespace, f.Kind, f.Name, string(f.Problem),
				strconv.Itoa(len(f.Pods)), strings.Join(f.Nodes, " "), f.Reason, f.Fix, f.Command()})
		}
	}
	for _, row := range rows {
		for i := range row {
			row[i] = text.Cell(row[i])
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// Command is that of the finding's patch, if it has one.
func (f Finding) Command() string {
	if f.Patch == nil {
		return ""
	}
	return f.Patch.Command
}

// SpareWords is the pool's number of spare nodes, or a dash.
func (p Pool) SpareWords() string {
	if p.Spare == nil {
		return "-"
	}
	return strconv.Itoa(*p.Spare)
}

// WriteMarkdown writes a document with a section for each namespace, to hand to its team.
func (r Report) WriteMarkdown(w io.Writer) error {
	var b strings.Builder
	b.WriteString("# Could every node be drained today?\n")
	for _, c := range r.Clusters {
		fmt.Fprintf(&b, "\n## Cluster %s\n\n%s\n", escape(c.Namespace+"/"+c.Name), escape(c.Answer()))
		for _, warning := range c.Warnings {
			fmt.Fprintf(&b, "\nWarning: %s.\n", escape(warning))
		}
		if len(c.Pools) > 0 {
			b.WriteString("\n| Pool | Nodes | Drainable | Spare |\n| --- | --- | --- | --- |\n")
		}
		for _, p := range c.Pools {
			fmt.Fprintf(&b, "| %s | %d | %d | %s |\n", escape(p.Name), p.Nodes, p.Drainable, p.SpareWords())
		}
		for _, findings := range c.ByNamespace() {
			fmt.Fprintf(&b, "\n### Namespace %s\n", escape(findings[0].Namespace))
			for _, f := range findings {
				writeFinding(&b, f)
			}
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func writeFinding(b *strings.Builder, f Finding) {
	fmt.Fprintf(b, "\n#### %s %s %s\n\n- Why: %s.\n- Where: %s on %s.\n", escape(f.Kind), escape(f.Name), f.Problem.Words(),
		escape(f.Reason), text.Count(len(f.Pods), "pod"), escape(text.List(f.Nodes)))
	if f.Fix != "" {
		fmt.Fprintf(b, "- Fix: %s.\n", escape(f.Fix))
	}
	if f.Patch != nil {
		// It is one line that starts with "kubectl", so nothing in it can close the fence.
		fmt.Fprintf(b, "\n```sh\n%s\n```\n", text.Plain(f.Patch.Command))
	}
}

// markup matches what means something inside a line, and what would start a bare link or a mention.
var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|~&#!$@]|://|www\\.")

// escape makes s text, anywhere but at the start of a line.
func escape(s string) string {
	return markup.ReplaceAllStringFunc(text.Plain(s), func(m string) string {
		if m == "www." {
			return `www\.`
		}
		return `\` + m
	})
}
