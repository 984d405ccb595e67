package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeshed/nodeshed/internal/drainability"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/text"
)

const (
	formatCSV      format = "csv"
	formatMarkdown format = "markdown"
)

func (a *app) checkCommand() *cobra.Command {
	var output format
	var namespaces []string
	var failOn []drainability.Problem
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Tell whether every node could be drained today, and what would block",
		Long: "Plan a drain of each node by itself, and list by workload what would block, go down, lose data or have nowhere to go,\n" +
			"with the change that fixes it. It changes nothing, and works on any cluster with nothing installed.\n" +
			"It exits with 4 if a node could not be drained, and with 1 if a cluster could not be checked.",
		Example: "  nodeshed check\n" +
			"  nodeshed check --workload-namespace shop -o markdown\n" +
			"  nodeshed check --fail-on goes-down,loses-data",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := a.session()
			if err != nil {
				return err
			}
			report, err := s.CheckDrainability(cmd.Context())
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(namespaces, report.Lacks); i >= 0 && len(report.Clusters) > 0 {
				return usage("--workload-namespace: no cluster has a namespace named %q", namespaces[i])
			}
			if len(namespaces) > 0 {
				report = report.Only(namespaces)
			}
			if err := a.showCheck(report, output); err != nil {
				return err
			}
			return checkResult(report, len(namespaces) > 0, failOn)
		},
	}
	output.bind(cmd, formatJSON, formatYAML, formatCSV, formatMarkdown)
	cmd.Flags().Var(parsed{"names", func(s string) error {
		names := input.SplitNames(strings.ToLower(s))
		if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return len(validation.IsDNS1123Label(name)) > 0 }) {
			return fmt.Errorf("%q is not a list of namespaces", s)
		}
		namespaces = append(namespaces, names...)
		return nil
	}}, "workload-namespace", "Report only the workloads of these namespaces, and let only them decide the exit code")
	cmd.Flags().Var(parsed{"problems", func(s string) error {
		for word := range strings.SplitSeq(s, ",") {
			problem, err := input.ParseChoice(strings.TrimSpace(word), drainability.Problems()...)
			if err != nil {
				return err
			}
			failOn = append(failOn, problem)
		}
		return nil
	}}, "fail-on", "Also exit with 4 for these: "+text.Join(drainability.Problems()))
	return cmd
}

func (a *app) showCheck(report drainability.Report, output format) error {
	switch {
	case output.structured():
		return encode(a, output, report)
	case output == formatCSV:
		return report.WriteCSV(a.out)
	case output == formatMarkdown:
		return report.WriteMarkdown(a.out)
	}
	a.out.Drainability(report)
	if a.out.IsTerminal() {
		a.out.Say("")
	}
	return nil
}

// checkResult gives the exit code. A report for some namespaces is not failed by a node that another team's workload blocks.
func checkResult(report drainability.Report, narrowed bool, failOn []drainability.Problem) error {
	var unreadable []string
	var stuck int
	for _, c := range report.Clusters {
		stuck += len(c.Stuck())
		if c.Error != "" || c.Incomplete {
			unreadable = append(unreadable, c.Name)
		}
	}
	if narrowed {
		stuck, failOn = 0, append(failOn, drainability.Blocks, drainability.NowhereToGo)
	}
	switch found := report.Count(failOn...); {
	case len(report.Clusters) == 0:
		return exitWith(exitFailed, "There is no cluster to check.")
	case len(unreadable) > 0:
		return exitWith(exitFailed, "Could not check %s in full.", text.List(unreadable))
	case stuck > 0:
		return exitWith(exitBlocked, "%s could not be drained.", text.Count(stuck, "node"))
	case found > 0:
		return exitWith(exitBlocked, "%s to fix.", text.Count(found, "finding"))
	}
	return nil
}
