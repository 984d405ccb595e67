package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeshed/nodeshed/internal/doctor"
	"github.com/nodeshed/nodeshed/internal/text"
)

func (a *app) doctorCommand() *cobra.Command {
	var fix, yes bool
	var output format
	var after *metav1.Duration
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find stale marks, leftovers, stuck machines, hopeless budgets and missing access",
		Long: "Find what would make a removal, or someone else's scale-down, go wrong. It works with nothing installed,\n" +
			"and exits with 1 if a problem is left. --fix shows each repair and asks, and touches only what is provably stale.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if yes && !fix {
				return usage("--yes goes with --fix")
			}
			if fix && staleAfter(after) == 0 {
				return usage("with --fix, --stale-after must be above zero, or a mark would be cleared just ahead of its scale-down")
			}
			s, err := a.session()
			if err != nil {
				return err
			}
			d := doctor.Doctor{Session: s, StaleAfter: staleAfter(after)}
			findings, clusters, err := d.Examine(cmd.Context())
			if err != nil {
				return err
			}
			if output == "" {
				a.out.Findings(findings)
			}
			if fix {
				if err := a.repair(cmd.Context(), d, findings, yes); err != nil {
					return err
				}
			}
			return a.reportFindings(findings, clusters, output, fix)
		},
	}
	output.bind(cmd, formatJSON, formatYAML)
	cmd.Flags().BoolVar(&fix, "fix", false, "Offer to repair what is provably stale")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Make every repair without asking")
	durationFlag(cmd.Flags(), &after, "stale-after", "How old a deletion mark, a deletion or a blocker must be to count (default 5m)")
	return cmd
}

func (a *app) repair(ctx context.Context, d doctor.Doctor, findings []doctor.Finding, yes bool) error {
	for i := range findings {
		f := &findings[i]
		if f.Repair == "" {
			continue
		}
		a.err.Say("")
		a.err.Say("%s: %s.", strings.TrimSuffix(f.Object+" in cluster "+f.Cluster, " in cluster "), f.Repair)
		if err := a.confirm(ctx, yes, "Repair it?", ""); errors.Is(err, errNotConfirmed) {
			a.err.Say("Left as it is.")
			continue
		} else if err != nil {
			return err
		}
		err := d.Repair(ctx, *f)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		f.Repaired = err == nil
		if f.Repaired {
			a.err.Say("Repaired.")
		} else {
			a.err.Say("Not repaired: %v.", err)
		}
	}
	return nil
}

func (a *app) reportFindings(findings []doctor.Finding, clusters int, output format, fixed bool) error {
	if output.structured() {
		if err := encode(a, output, struct {
			Items []doctor.Finding `json:"items"`
		}{append([]doctor.Finding{}, findings...)}); err != nil {
			return err
		}
	} else if len(findings) > 0 {
		a.err.Say("")
	}
	left := slices.DeleteFunc(slices.Clone(findings), func(f doctor.Finding) bool { return f.Note || f.Repaired })
	switch in := text.Count(clusters, "cluster"); {
	case len(left) == 0:
		a.err.Say("No problems in %s.", in)
		return nil
	case !fixed && slices.ContainsFunc(left, func(f doctor.Finding) bool { return f.Repair != "" }):
		return exitWith(exitFailed, "%s in %s; `nodeshed doctor --fix` offers the repairs.", text.Count(len(left), "problem"), in)
	default:
		return exitWith(exitFailed, "%s in %s.", text.Count(len(left), "problem"), in)
	}
}
