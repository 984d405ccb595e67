package lifecycle

import (
	"fmt"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/check"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
)

// checkEvery paces the reads, since no watch covers a check's objects.
const checkEvery = 2 * time.Second

// checkRun is the last run of a pool's checks.
type checkRun struct {
	at      time.Time
	failure *check.Failure
	// passingSince is the first of the runs that have passed in a row.
	passingSince time.Time
}

// checksOf returns the checks that a target must pass. One without a Node holds no replica, and a cluster's deletion is never held up.
func (d *decider) checksOf(t *target) []v1.Check {
	if d.clusterGoing() || t.NodeObject == nil {
		return nil
	}
	return policy.Checks(d.policyOf(t), d.spec.Allow)
}

// awaitChecks lets a target start once its pool's checks have kept passing, the last time in this reconcile.
func (d *decider) awaitChecks(t *target) (Action, fleet.Wait) {
	checks := d.checksOf(t)
	if len(checks) == 0 {
		return nil, fleet.Wait{}
	}
	last, hold := d.Memory.checks[t.Pool], check.HoldFor(checks)
	result := d.Results.RunChecks[t.Pool]
	if result != nil && result.At.After(last.at) {
		last = last.followedBy(result)
		d.Memory.checks[t.Pool] = last
	}
	next := last.at.Add(checkEvery)
	if held := last.passingSince.Add(hold); last.failure == nil && held.Before(next) {
		next = held
	}
	switch {
	case result == nil && d.due(next):
		return RunChecks{Pool: t.Pool, Checks: checks}, fleet.Wait{}
	case last.failure == nil && result != nil && !last.passingSince.IsZero() && last.at.Sub(last.passingSince) >= hold:
		return nil, fleet.Wait{}
	}
	d.wake(next)
	if last.failure == nil {
		return nil, fleet.Wait{For: fmt.Sprintf("waiting until the checks of policy %s have held for %s", d.policyOf(t).Name, text.Duration(hold)), Patience: hold + defaultPatience}
	}
	return nil, fleet.Wait{Cause: v1.CauseCheck, Object: last.failure.Object, For: last.failure.Message, Forbidden: fleet.LacksPermission(last.failure.Err),
		Remedies: v1.Remedies{fleet.ByWaiting("wait until it holds"), fleet.Manually("correct the check in PoolPolicy " + d.policyOf(t).Name),
			{Kind: v1.RemedySkipChecks, Text: d.editCommand("--allow checks")}}}
}

func (r checkRun) followedBy(result *CheckResult) checkRun {
	next := checkRun{at: result.At, failure: result.Failure, passingSince: r.passingSince}
	if result.Failure != nil {
		next.passingSince = time.Time{}
	} else if r.passingSince.IsZero() {
		next.passingSince = result.At
	}
	return next
}

// restartChecks makes a pool's checks hold anew, since another machine has started or is still on its way out.
func (d *decider) restartChecks(pool string) {
	d.Memory.checks[pool] = checkRun{at: d.Memory.checks[pool].at}
}
