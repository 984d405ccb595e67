package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/render"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/window"
)

func (a *app) policyCommand() *cobra.Command {
	var change policyChange
	var output format
	var remove, yes bool
	cmd := &cobra.Command{
		Use:   "policy POOL",
		Short: "Show or set a pool's standing drain settings and bounds",
		Long: "Show a pool's standing drain settings and bounds, or set those that are given.\n" +
			"A change applies to existing machines and running removals, and replaces none, apart from --max-age. With --drain,\n" +
			"nodeshed also drains the machines that rollouts and others delete, unless --adopt=false.",
		Example: "  nodeshed policy workers --drain --drain-timeout 10m --min 3\n  nodeshed policy workers --unset drain-timeout",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			changing, err := change.check(cmd.Flags())
			if err != nil {
				return err
			}
			if changing && remove {
				return usage("give settings or --delete, not both")
			}
			s, cluster, pool, err := a.findPool(ctx, args[0])
			apply := func(spec *v1.PoolPolicySpec) error { return change.apply(spec, pool) }
			if remove {
				apply = nil
			}
			if err == nil && (remove || changing) {
				err = a.confirmEffects(ctx, s, cluster, pool, apply, yes)
			}
			switch {
			case err != nil:
			case remove:
				var name string
				name, err = s.DeletePolicy(ctx, cluster, pool)
				if err == nil {
					a.err.Say("Deleted policy %s.", name)
				}
			case changing:
				if err = a.confirmMaxAge(ctx, s, cluster, pool, &change.set, &runFlags{yes: yes, output: output}); err == nil {
					err = s.SetPolicy(ctx, cluster, pool, apply)
				}
			}
			if err != nil {
				return err
			}
			return a.showPolicy(ctx, s, cluster, pool, output)
		},
	}
	flags := cmd.Flags()
	output.bind(cmd, formatJSON, formatYAML)
	change.bind(flags)
	flags.BoolVar(&remove, "delete", false, "Delete the pool's own policy")
	flags.BoolVarP(&yes, "yes", "y", false, "Do not ask before a change that cuts a running drain short, or a --max-age that some machines have reached")
	return cmd
}

// confirmEffects names the running removals that a change applies to, and asks if it cuts one short.
func (a *app) confirmEffects(ctx context.Context, s *request.Session, cluster *fleet.Cluster, pool *fleet.Pool, change func(*v1.PoolPolicySpec) error, yes bool) error {
	effects, err := s.PreviewPolicy(ctx, cluster, pool, change)
	for _, effect := range effects {
		a.err.Say("%s.", effect)
	}
	if err != nil || !request.Destructive(effects) {
		return err
	}
	return a.confirm(ctx, yes, "", pool.Name)
}

// confirmMaxAge shows the rotation that a new maxAge would start, if any, and asks.
func (a *app) confirmMaxAge(ctx context.Context, s *request.Session, cluster *fleet.Cluster, pool *fleet.Pool, set *v1.PoolPolicySpec, flags *runFlags) error {
	if set.MaxAge == nil {
		return nil
	}
	draft, err := s.DraftRotation(ctx, cluster, v1.NodeRotationSpec{Pools: []string{pool.Name}, OlderThan: set.MaxAge, Pace: set.Pace, Drain: set.Drain, Protect: set.Protect})
	if errors.Is(err, request.ErrNothingToRotate) {
		return nil
	} else if err != nil {
		return err
	}
	return a.ask(ctx, draft, flags, nil)
}

func (a *app) showPolicy(ctx context.Context, s *request.Session, cluster *fleet.Cluster, pool *fleet.Pool, output format) error {
	s.Namespace, s.Cluster = cluster.Namespace, cluster.Name
	inventory, err := s.Inventory(ctx)
	if err != nil {
		return err
	}
	pools := inventory.Listing().Pools
	i := slices.IndexFunc(pools, func(p request.PoolItem) bool { return p.Name == pool.Name })
	if i < 0 {
		return fleet.BadInput("pool %s is gone", pool.Name)
	}
	item := pools[i]
	if output.structured() {
		return encode(a, output, item)
	}
	adopt := "no: the platform drains what others delete"
	switch {
	case item.Adopt:
		adopt = "yes: nodeshed drains what others delete"
	case !cluster.AdoptDeletions.Supported():
		adopt = "no: " + cluster.AdoptDeletions.Reason()
	case !item.Drain:
		adopt = "no"
	}
	a.out.Say("Pool:          %s in cluster %s", item.Name, cluster.Key)
	a.out.Say("Policy:        %s", cmp.Or(item.Policy, "none"))
	a.out.Say("Drain:         %s", render.Settings(item.Settings))
	a.out.Say("Adopt:         %s", adopt)
	if len(item.Protect) > 0 {
		a.out.Say("Protect:       %s", render.Protections(item.Protect))
	}
	if len(item.Restrict) > 0 {
		var verbs []string
		for _, r := range item.Restrict {
			verbs = append(verbs, r.Verb())
		}
		a.out.Say("Restrict:      %s", strings.Join(verbs, ","))
	}
	a.out.Say("Max parallel:  %s", number(item.MaxParallel, "no limit"))
	a.out.Say("Size:          %d (min %s, max %s)", item.Desired, number(item.Min, "none"), number(item.Max, "none"))
	for _, overruled := range item.Overruled {
		a.out.Say("               %s", overruled)
	}
	a.out.Say("Autoscale:     %s", map[bool]string{true: "yes", false: "no"}[item.Autoscale])
	a.showSchedule(item)
	return nil
}

// showSchedule leaves out what is not set, which for most pools is all of it.
func (a *app) showSchedule(item request.PoolItem) {
	var checks []string
	for _, c := range item.Checks {
		checks = append(checks, c.Name)
	}
	if len(checks) > 0 {
		a.out.Say("Checks:        %s", text.Join(checks))
	}
	if item.MaxAge != nil {
		a.out.Say("Max age:       %s", text.Duration(item.MaxAge.Duration))
	}
	if item.MaxSurge != nil {
		a.out.Say("Max surge:     %s", item.MaxSurge)
	}
	if item.MaxUnavailable != nil {
		a.out.Say("Unavailable:   at most %s", item.MaxUnavailable)
	}
	if len(item.Windows) > 0 {
		a.out.Say("Windows:       %s", strings.Join(window.Format(item.Windows), "; "))
	}
}
