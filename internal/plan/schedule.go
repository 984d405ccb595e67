package plan

import (
	"slices"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/check"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/window"
)

// This file has what the plan says of when machines start: windows and checks.

func (p *planner) addSchedule() {
	if next := p.guardWindows(p.Spec.Windows, false, nil); !next.IsZero() {
		p.warn(v1.WarningPace, "no machine starts before the next window, at %s", window.Moment(next))
	}
	if limit := p.Spec.MaxUnavailable; limit != nil && *limit == 0 && !p.Spec.Action.Shrinks() {
		p.refuse(v1.GuardInvalid, "spec.maxUnavailable: with 0, the action %s could never start a usable machine", p.Spec.Action)
	}
	for _, pool := range p.plan.Pools {
		if governing := p.policyOf(p.Cluster.Pool(pool.Name)); len(governing.Spec.Checks) > 0 {
			p.addChecks(pool.Name, governing)
		} else if len(p.targets) > 1 {
			p.suggestChecks(pool.Name)
		}
	}
}

// guardWindows returns when the next window opens, if none is open.
func (p *planner) guardWindows(windows v1.Windows, ofPolicy bool, pool *fleet.Pool) time.Time {
	switch schedule, err := window.Compile(windows); {
	case err != nil && ofPolicy:
		p.refuse(v1.GuardInvalid, "policy %s: spec.%s", p.policyOf(pool).Name, err)
	case err != nil:
		p.refuse(v1.GuardInvalid, "spec.%s", err)
	case !schedule.Open(p.Now):
		return schedule.Next(p.Now)
	}
	return time.Time{}
}

func (p *planner) addChecks(pool string, governing *v1.PoolPolicy) {
	var names []string
	for _, c := range governing.Spec.Checks {
		names = append(names, c.Name)
	}
	switch err := check.Validate(governing.Spec.Checks); {
	case slices.Contains(p.Spec.Allow, v1.GuardChecks):
		p.refuse(v1.GuardChecks, "the machines of pool %s start whether or not %s holds", pool, text.List(names)) // it shows as waived
	case err != nil && p.Spec.Action != v1.ActionAdopt:
		p.refuse(v1.GuardChecks, "policy %s: spec.%s", governing.Name, err)
	default:
		p.warn(v1.WarningCheck, "the machines of pool %s go %d at a time, and each waits until these checks of policy %s hold: %s",
			pool, *policy.MaxParallel(governing, nil), governing.Name, text.List(names))
	}
}

func (p *planner) suggestChecks(pool string) {
	for _, preset := range check.Presets() {
		holdsReplica := func(t target) bool {
			return t.Pool == pool && slices.ContainsFunc(t.pods, func(pod verdict.Pod) bool { return preset.Runs(pod.Pod) })
		}
		if count(p.targets, holdsReplica) > 1 {
			p.warnWithRemedy(v1.WarningCheck, preset.Product+" keeps replicas on these nodes, and nothing waits for it to recover between them",
				fleet.Manually("add a check first, with `nodeshed policy "+pool+" --check "+preset.Name+"`"))
		}
	}
}
