package cli

import (
	"errors"

	"github.com/spf13/cobra"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/render"
	"github.com/nodeshed/nodeshed/internal/request"
)

func (a *app) planCommand() *cobra.Command {
	var targets targetFlags
	var output format
	spec := v1.NodeRemovalSpec{Action: v1.ActionRemove}
	cmd := &cobra.Command{
		Use:   "plan NAME...",
		Short: "Show what removing machines would do, and change nothing",
		Long: "Show what removing machines would do to each pool and pod, and whether a guard refuses it.\n" +
			"NAME is a node's or a machine's. It works with nothing installed.\n" +
			"Where nodeshed cannot delete a node's machine, it plans a drain.",
		Example: "  nodeshed plan worker-3 worker-7\n" +
			"  nodeshed plan --cluster prod -l topology.kubernetes.io/zone=b --action drain",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := request.CheckSpec(&spec); err != nil {
				return err
			}
			s, sel, err := a.choose(cmd, targets, args)
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("action") && sel.OnlyDrainable() {
				spec.Action = v1.ActionDrain
				if err := request.CheckSpec(&spec); err != nil {
					return err
				}
			}
			draft, err := s.Draft(cmd.Context(), sel, spec)
			if err != nil {
				return err
			}
			return a.showPlan(draft, output, nil)
		},
	}
	targets.bind(cmd)
	output.bind(cmd, formatJSON, formatYAML)
	drainFlags(cmd.Flags(), &spec.Drain)
	allowFlag(cmd.Flags(), &spec.Allow)
	protectFlag(cmd.Flags(), &spec.Protect)
	cmd.Flags().Var(choiceFlag(&spec.Action, v1.ActionRemove, v1.ActionReplace, v1.ActionDrain), "action", "What to plan: remove (the default), replace or drain")
	return cmd
}

// showPlan prints a plan as a command's result, and returns the exit code that goes with it.
func (a *app) showPlan(d *request.Draft, output format, why map[string]string) error {
	if !output.structured() {
		a.out.Plan(d.Plan, why)
		if render.Cost(d.Plan) != "" {
			a.out.Say("")
			a.out.Cost(d.Plan)
		}
	} else if err := encode(a, output, d.Plan); err != nil {
		return err
	}
	if err := d.CheckPlan(); err != nil || !d.Plan.Blocked {
		return checkExit(err)
	}
	return exitWith(exitBlocked, "The drain would block.")
}

// checkExit words a draft's failed check for the terminal. It returns any other error as it is.
func checkExit(err error) error {
	if refused, ok := errors.AsType[*request.Refused](err); ok {
		return exitWith(exitRefused, "Refused by %s; nothing was changed.", refused.Guard)
	}
	if errors.As(err, new(*request.PodsUnchecked)) {
		return exitWith(exitFailed, "error: %v; fix that, or give --workload-context", err)
	}
	return err
}
