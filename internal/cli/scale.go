package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

func (a *app) scaleCommand() *cobra.Command {
	var run runFlags
	var to, by *input.Amount
	cmd := &cobra.Command{
		Use:   "scale POOL --to N | --by N",
		Short: "Grow a pool, or shrink it by its cheapest machines",
		Long: "Grow a pool, or shrink it by its cheapest machines, which are shown first: those without a node,\n" +
			"then unhealthy, then outdated, then from the fullest zone with the fewest pods. Those whose pods would\n" +
			"go down, block or find no room come later, and those that hold a local volume last.",
		Example: "  nodeshed scale workers --to 5\n  nodeshed scale workers --by -2\n  nodeshed scale workers --by 50% --wait",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if (to == nil) == (by == nil) {
				return usage("give either --to or --by")
			}
			if run.awaitNew && run.noWait {
				return usage("give --wait or --no-wait, not both")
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
	cmd.Flags().Var(optional("amount", &to, input.AmountFrom(0)), "to", "The size that the pool is to have, or a percentage of its size, rounded up")
	cmd.Flags().Var(optional("amount", &by, input.AmountFrom(-input.HighestCount)), "by", "Machines to add, or with a minus sign to remove; a percentage errs towards more machines")
	cmd.Flags().BoolVar(&run.awaitNew, "wait", false, "When the pool grows, wait until its new nodes are ready")
	return cmd
}

func (a *app) grow(ctx context.Context, s *request.Session, confirmed *request.Confirmed, d *request.Draft, flags *runFlags) error {
	if len(flags.spec.Windows) > 0 {
		return usage("a pool grows at once, so --window is only for shrinking it")
	}
	if _, err := s.Submit(ctx, confirmed, a.sayWaiting); err != nil {
		return err
	}
	plan, pool := d.Plan, d.Plan.Pools[0]
	if flags.awaitNew {
		if err := a.awaitGrowth(ctx, s, d.Growth, flags); err != nil {
			return err
		}
		a.planScreen(flags).Say("Pool %s has grown to %d, and its new nodes are ready.", pool.Name, pool.After)
	} else {
		a.planScreen(flags).Say("Pool %s is growing to %d; watch it with `nodeshed get machines -w`.", pool.Name, pool.After)
	}
	if flags.output.structured() {
		return encode(a, flags.output, plan)
	}
	return nil
}

func (a *app) awaitGrowth(ctx context.Context, s *request.Session, g *request.Growth, flags *runFlags) error {
	waiting, cancel := flags.within(ctx)
	defer cancel()
	shown := int32(-1)
	err := s.AwaitGrowth(waiting, g, func(ready int32) {
		if ready != shown {
			a.err.Say("%d of %s ready", ready, text.Count(g.By, "new node"))
		}
		shown = ready
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return exitWith(exitRunning, "Pool %s is still growing; watch it with `nodeshed get machines -w`.", g.Pool.Name)
	}
	return err
}
