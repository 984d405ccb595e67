package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/render"
	"github.com/nodeshed/nodeshed/internal/text"
)

func (a *app) historyCommand() *cobra.Command {
	var search audit.Search
	var output format
	cmd := &cobra.Command{
		Use:   "history",
		Short: "Search the records: who removed, drained, grew or changed what, and what was forced",
		Long: "List the removals, rotations, scale-ups, uncordons and changes of policies that are on record, the newest first.\n" +
			"`nodeshed status NAME` shows a removal's edits and losses, and -o json and -o csv have them all.",
		Example: "  nodeshed history --cluster prod --since 7d\n" +
			"  nodeshed history --node worker-3 -o wide\n" +
			"  nodeshed history --outcome forced --since 2026-01-01 --until 2026-03-31 -o csv",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !search.Until.IsZero() && search.Until.Before(search.Since) {
				return usage("--until is before --since")
			}
			s, err := a.session()
			if err != nil {
				return err
			}
			entries, err := s.History(cmd.Context(), search)
			switch {
			case err != nil:
				return err
			case output.structured():
				return encode(a, output, entries)
			case output == formatCSV:
				return audit.WriteCSV(a.out, entries)
			case len(entries) == 0:
				a.err.Say("No record matches.")
				return nil
			}
			return a.historyTable(entries, output == formatWide)
		},
	}
	output.bind(cmd, formatJSON, formatYAML, formatCSV, formatWide)
	flags := cmd.Flags()
	word := func(into *string) parsed { return parsed{"string", func(s string) error { *into = s; return nil }} }
	moment := func(into *time.Time, last bool) parsed {
		return parsed{"time", func(s string) (err error) {
			*into, err = input.ParseMoment(s, time.Now(), last)
			return err
		}}
	}
	flags.Var(word(&search.Node), "node", "Only those with this in the name of a node, a machine or a pool")
	flags.Var(word(&search.Person), "by", "Only those with this in the name of whoever asked, edited or cancelled")
	flags.Var(parsed{"outcomes", func(s string) error {
		for typed := range strings.SplitSeq(s, ",") {
			outcome, err := input.ParseChoice(typed, audit.Outcomes()...)
			if err != nil {
				return err
			}
			search.Outcomes = append(search.Outcomes, outcome)
		}
		return nil
	}}, "outcome", "Only those that ended in one of these ways: "+text.Join(audit.Outcomes()))
	flags.Var(moment(&search.Since, false), "since", "Only those that ran since this date, time or age, such as 2026-03-31 or 7d")
	flags.Var(moment(&search.Until, true), "until", "Only those that began by the end of this date, or before this time or age")
	return cmd
}

func (a *app) historyTable(entries []audit.Entry, wide bool) error {
	out := bufio.NewWriter(a.out)
	table := printers.GetNewTabWriter(out)
	row := func(cells ...string) {
		if !wide {
			cells = cells[:7]
		}
		for i, cell := range cells {
			cells[i] = cmp.Or(text.Plain(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	row("WHEN", "CLUSTER", "ACTION", "OF", "BY", "OUTCOME", "REASON", "NAMESPACE", "NAME", "MESSAGE")
	for i := range entries {
		e := &entries[i]
		row(render.Minute(e.Created), e.Cluster, e.Action, text.Clip(render.Subject(e), 60), e.RequestedBy, render.Outcome(e), text.Clip(e.Reason, 60), e.Namespace, e.Name, e.Message)
	}
	return cmp.Or(table.Flush(), out.Flush())
}
