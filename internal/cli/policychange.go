package cli

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/check"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

// unsetters clear a policy's settings, by the names of their flags.
var unsetters = map[string]func(*v1.PoolPolicySpec){
	"drain":                       func(s *v1.PoolPolicySpec) { s.Drain.Enabled = nil },
	"drain-timeout":               func(s *v1.PoolPolicySpec) { s.Drain.Timeout = nil },
	"on-timeout":                  func(s *v1.PoolPolicySpec) { s.Drain.OnTimeout = "" },
	"disable-eviction":            func(s *v1.PoolPolicySpec) { s.Drain.DisableEviction = nil },
	"grace-period":                func(s *v1.PoolPolicySpec) { s.Drain.GracePeriod = nil },
	"wait-for-volumes":            func(s *v1.PoolPolicySpec) { s.Drain.WaitForVolumes = nil },
	"volume-timeout":              func(s *v1.PoolPolicySpec) { s.Drain.VolumeTimeout = nil },
	"surge":                       func(s *v1.PoolPolicySpec) { s.Drain.Surge = nil },
	"load-balancer-wait":          func(s *v1.PoolPolicySpec) { s.Drain.LoadBalancerWait = nil },
	"exclude-from-load-balancers": func(s *v1.PoolPolicySpec) { s.Drain.ExcludeFromLoadBalancers = nil },
	"wait-for-jobs":               func(s *v1.PoolPolicySpec) { s.Drain.WaitForJobs = nil },
	"wait-for-do-not-disrupt":     func(s *v1.PoolPolicySpec) { s.Drain.WaitForDoNotDisrupt = nil },
	"protect":                     func(s *v1.PoolPolicySpec) { s.Protect = nil },
	"restrict":                    func(s *v1.PoolPolicySpec) { s.Restrict = nil },
	"adopt":                       func(s *v1.PoolPolicySpec) { s.Adopt = nil },
	"min":                         func(s *v1.PoolPolicySpec) { s.MinSize = nil },
	"max":                         func(s *v1.PoolPolicySpec) { s.MaxSize = nil },
	"max-parallel":                func(s *v1.PoolPolicySpec) { s.MaxParallel = nil },
	"max-age":                     func(s *v1.PoolPolicySpec) { s.MaxAge = nil },
	"max-surge":                   func(s *v1.PoolPolicySpec) { s.MaxSurge = nil },
	"max-unavailable":             func(s *v1.PoolPolicySpec) { s.MaxUnavailable = nil },
	"window":                      func(s *v1.PoolPolicySpec) { s.Windows = nil },
	"check":                       func(s *v1.PoolPolicySpec) { s.Checks = nil },
	"autoscale":                   func(s *v1.PoolPolicySpec) { s.Autoscale = nil },
}

// policyChange is the flags with which policy sets and unsets.
type policyChange struct {
	set   v1.PoolPolicySpec
	unset []string
}

func (c *policyChange) bind(flags *pflag.FlagSet) {
	drainFlags(flags, &c.set.Drain)
	protectFlag(flags, &c.set.Protect)
	flags.Var(parsed{"names", func(s string) (err error) {
		c.set.Restrict, err = input.Restrict(c.set.Restrict, strings.Split(s, ",")...)
		return err
	}}, "restrict", "What needs a further permission: override-budgets, waive-guards, control-plane, delete-pool")
	boolFlag(flags, &c.set.Adopt, "adopt", "With --drain, also drain machines that others delete (the default)")
	countFlag(flags, &c.set.MinSize, 0, "min", "The size below which removals are refused")
	countFlag(flags, &c.set.MaxSize, 0, "max", "The size above which the pool is not grown")
	countFlag(flags, &c.set.MaxParallel, 1, "max-parallel", "How many of its machines may drain, or await a replacement, at once")
	boolFlag(flags, &c.set.Autoscale, "autoscale", "Offer the pool to the cluster-autoscaler; it needs a maximum size")
	flags.Var(optional("duration", &c.set.MaxAge, input.ParseAge), "max-age", "Rotate its machines once they are this old, such as 30d")
	limitFlags(flags, &c.set.Pace)
	windowFlag(flags, &c.set.Windows, "Have rotations start machines only at these times")
	presets := map[string]v1.Check{}
	for _, preset := range check.Presets() {
		presets[preset.Name] = preset.Check
	}
	known := slices.Sorted(maps.Keys(presets))
	flags.Var(parsed{"name", func(s string) error {
		for word := range strings.SplitSeq(s, ",") {
			name, err := input.ParseChoice(word, known...)
			if err != nil {
				return err
			}
			c.set.Checks = append(c.set.Checks, presets[name])
		}
		return nil
	}}, "check", "Add a check that must hold before each machine starts: "+text.Join(known))
	flags.Var(parsed{"setting", func(s string) error {
		for word := range strings.SplitSeq(s, ",") {
			name, err := input.ParseChoice(word, slices.Sorted(maps.Keys(unsetters))...)
			if err != nil {
				return err
			}
			c.unset = append(c.unset, name)
		}
		return nil
	}}, "unset", "Take settings out of the policy, by their flags' names, as in drain-timeout,min")
}

// check reports whether the flags ask for a change.
func (c *policyChange) check(flags *pflag.FlagSet) (bool, error) {
	if i := slices.IndexFunc(c.unset, flags.Changed); i >= 0 {
		return false, usage("give --%s or --unset %[1]s, not both", c.unset[i])
	}
	return len(c.unset) > 0 || slices.ContainsFunc(slices.Collect(maps.Keys(unsetters)), flags.Changed), nil
}

func (c *policyChange) apply(spec *v1.PoolPolicySpec, pool *fleet.Pool) error {
	spec.Drain, spec.Adopt = policy.Overlay(spec.Drain, c.set.Drain), cmp.Or(c.set.Adopt, spec.Adopt)
	spec.MinSize, spec.MaxSize = cmp.Or(c.set.MinSize, spec.MinSize), cmp.Or(c.set.MaxSize, spec.MaxSize)
	spec.MaxParallel, spec.Autoscale = cmp.Or(c.set.MaxParallel, spec.MaxParallel), cmp.Or(c.set.Autoscale, spec.Autoscale)
	spec.MaxAge, spec.Pace = cmp.Or(c.set.MaxAge, spec.MaxAge), policy.OverlayPace(spec.Pace, c.set.Pace)
	for _, added := range c.set.Checks {
		spec.Checks = append(slices.DeleteFunc(spec.Checks, func(have v1.Check) bool { return have.Name == added.Name }), added)
	}
	if c.set.Protect != nil {
		spec.Protect = c.set.Protect
	}
	if c.set.Restrict != nil {
		spec.Restrict = c.set.Restrict
	}
	for _, name := range c.unset {
		unsetters[name](spec)
	}
	// A shared policy may ask to autoscale a pool that cannot be. That is no reason to refuse another change.
	if c.set.Autoscale == nil && !slices.Contains(c.unset, "max") {
		return nil
	}
	return request.CheckAutoscale(spec, pool)
}
