package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/request"
)

func (a *app) scaleCommand() *cobra.Command {
	var run runFlags
	var to, by *int32
	cmd := &cobra.Command{
		Use:   "scale POOL --to N | --by N",
		Short: "Grow a pool, or shrink it by its cheapest machines",
		Long: "Grow a pool, or shrink it by its cheapest machines, which are shown first: those without a node,\n" +
			"then unhealthy, then outdated, then from the fullest zone with the fewest pods. Those whose pods would\n" +
			"go down, block or find no room come later, and those that hold a local volume last.",
		Example: "  nodeshed scale workers --to 5\n  nodeshed scale workers --by -2",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if (to == nil) == (by == nil) {
				return usage("give either --to or --by")
			}
			if err := request.CheckSpec(&run.spec); err != nil {
				return err
			}
			ctx := cmd.Context()
			s, cluster, pool, err := a.findPool(ctx, args[0])
			if err != nil {
				return err
			}
			scaling, err := s.Scale(ctx, cluster, pool, run.spec, *cmp.Or(to, by), by != nil)
			switch {
			case err != nil:
				return err
			case scaling.Draft == nil:
				a.planScreen(&run).Say("Pool %s has a size of %d already.", pool.Name, scaling.Size)
				return nil
			}
			why := map[string]string{}
			for _, choice := range scaling.Chosen {
				why[choice.Name] = choice.Why
			}
			return a.run(ctx, s, scaling.Draft, &run, why)
		},
	}
	run.bind(cmd)
	countFlag(cmd.Flags(), &to, 0, "to", "The size that the pool is to have")
	countFlag(cmd.Flags(), &by, -input.HighestCount, "by", "Machines to add, or with a minus sign to remove")
	return cmd
}

func (a *app) grow(ctx context.Context, s *request.Session, confirmed *request.Confirmed, plan *v1.Plan, flags *runFlags) error {
	if _, err := s.Submit(ctx, confirmed, a.sayWaiting); err != nil {
		return err
	}
	a.planScreen(flags).Say("Pool %s is growing to %d; watch it with `nodeshed get machines -w`.", plan.Pools[0].Name, plan.Pools[0].After)
	if flags.output.structured() {
		return encode(a, flags.output, plan)
	}
	return nil
}
