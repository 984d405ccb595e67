package lifecycle

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/workload"
)

const (
	// recheckAfter is when a last check that has failed is tried again.
	recheckAfter = 2 * time.Second
	// failingLimit is how long a commit whose writes fail may hold its pool, and then how long it stays away.
	failingLimit = 30 * time.Second
)

// setback is why a commit gave its pool back before the point of no return.
type setback struct {
	err     error
	retryAt time.Time
}

// failureWait is the blocker for a request that has failed.
func (d *decider) failureWait(err error) fleet.Wait {
	if errors.Is(err, workload.ErrNoAnswer) {
		return fleet.Wait{Cause: v1.CauseUnreachable, Object: d.spec.Cluster, For: text.Clip(err.Error(), 500),
			Remedies: v1.Remedies{fleet.Manually("look at the cluster's API server and its webhooks; it goes on by itself")}}
	}
	return fleet.Wait{Cause: v1.CauseError, For: text.Clip(err.Error(), 500), Forbidden: fleet.LacksPermission(err),
		Remedies: v1.Remedies{fleet.ByWaiting("it is tried again")}}
}

// limitFailures abandons a commit that has failed for too long, unless it has deleted a machine.
// A shared one is abandoned even then, since one removal's undeletable machine must not hold the others.
func (d *decider) limitFailures(c poolCommit, progress fleet.Progress, err error) {
	pool, holdsOthers := c.Name, len(c.Commit.Guests) > 0 && c.hasUndeleted()
	switch since, failing := d.Memory.failingSince[pool]; {
	case apierrors.IsConflict(err):
	case err == nil, len(progress.Committed) > 0 && !holdsOthers:
		delete(d.Memory.failingSince, pool)
	case !failing:
		d.Memory.failingSince[pool] = d.Now
	case d.Now.Sub(since) >= failingLimit:
		d.Memory.setbacks[pool] = setback{err, d.Now.Add(failingLimit)}
	}
}

// stillSetBack reports whether a pool's last checks still fail. It has them tried while the pool is free, by the action that it returns.
func (d *decider) stillSetBack(pool *v1.PoolStatus, ready []*target) (probe Action, setBack bool) {
	s, known := d.Memory.setbacks[pool.Name]
	if !known || pool.Commit != nil {
		return nil, false
	}
	if d.due(s.retryAt) {
		check := d.Results.Recheck[pool.Name]
		if check == nil {
			return Recheck{Pool: pool.Name, Machines: refs(ready)}, true
		}
		s = setback{errors.Join(check.Err, check.unanswered()), d.Now.Add(recheckAfter)}
		if s.err == nil {
			delete(d.Memory.setbacks, pool.Name)
			return nil, false
		}
		d.Memory.setbacks[pool.Name] = s
		d.wake(s.retryAt)
	}
	waitAll(ready, d.failureWait(s.err))
	return nil, true
}
