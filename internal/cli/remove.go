package cli

import (
	"github.com/spf13/cobra"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/request"
)

// removeCommand makes remove, replace and drain, which differ only in their action.
func (a *app) removeCommand(action v1.Action, verb, short string) *cobra.Command {
	var targets targetFlags
	var pace paceFlags
	var newFirst bool
	run := runFlags{spec: v1.NodeRemovalSpec{Action: action}}
	cmd := &cobra.Command{
		Use:   verb + " NAME...",
		Short: short,
		Long: short + ".\nNAME is a node's or a machine's. It shows the plan, asks, and follows the work live.\n" +
			"Ctrl-C stops following; `nodeshed cancel` stops the work.",
		Example: "  nodeshed " + verb + " worker-3 worker-7\n" +
			"  nodeshed " + verb + " --from-file nodes.txt --drain-timeout 10m --yes",
		RunE: func(cmd *cobra.Command, args []string) error {
			if newFirst {
				return a.replaceNewFirst(cmd, targets, args, &pace, &run)
			} else if pace.given() {
				return usage("--max-surge and --ready-timeout need --new-first")
			}
			if err := request.CheckSpec(&run.spec); err != nil {
				return err
			}
			s, sel, err := a.choose(cmd, targets, args)
			if err != nil {
				return err
			}
			draft, err := s.Draft(cmd.Context(), sel, run.spec)
			if err != nil {
				return err
			}
			return a.run(cmd.Context(), s, draft, &run, nil)
		},
	}
	targets.bind(cmd)
	run.bind(cmd)
	switch flags := cmd.Flags(); action {
	case v1.ActionReplace:
		flags.BoolVar(&newFirst, "new-first", false, "Have each replacement ready before its machine is drained; this makes it a rotation")
		pace.bind(flags, false)
	case v1.ActionDrain:
		flags.Var(optional("duration", &run.spec.UncordonAfter, input.ParseAge), "for", "Uncordon each node this long after the drain ends, if it is ready then")
		kubectlFlags(flags, &run.spec)
		cmd.Long += "\nWhere nodeshed is not installed, the drain runs in this process, and Ctrl-C undoes it."
	}
	return cmd
}

func (a *app) deletePoolCommand() *cobra.Command {
	var run runFlags
	cmd := &cobra.Command{
		Use:   "delete-pool POOL",
		Short: "Drain and remove every machine of a pool, then delete the pool",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := request.CheckSpec(&run.spec); err != nil {
				return err
			}
			s, cluster, pool, err := a.findPool(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			draft, err := s.DraftDeletePool(cmd.Context(), cluster, pool, run.spec)
			if err != nil {
				return err
			}
			return a.run(cmd.Context(), s, draft, &run, nil)
		},
	}
	run.bind(cmd)
	return cmd
}

func (a *app) uncordonCommand() *cobra.Command {
	var targets targetFlags
	var record v1.NodeRemovalSpec
	cmd := &cobra.Command{
		Use:   "uncordon NAME...",
		Short: "Let pods be scheduled on nodes again",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := request.CheckSpec(&record); err != nil {
				return err
			}
			s, sel, err := a.choose(cmd, targets, args)
			if err != nil {
				return err
			}
			if err := s.Uncordon(cmd.Context(), sel, record.Reason); err != nil {
				return err
			}
			for _, m := range sel.Machines {
				a.out.Say("%s uncordoned", fleet.DisplayName(m.MachineRef))
			}
			return nil
		},
	}
	targets.bind(cmd)
	cmd.Flags().StringVar(&record.Reason, "reason", "", "Why, for the record")
	return cmd
}
