package removal

import (
	"context"
	"errors"
	"slices"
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
func (p *pass) failureWait(err error) fleet.Wait {
	if errors.Is(err, workload.ErrNoAnswer) {
		return fleet.Wait{Cause: v1.CauseUnreachable, Object: p.Spec.Cluster, For: text.Clip(err.Error(), 500),
			Remedies: v1.Remedies{fleet.Manually("look at the cluster's API server and its webhooks; it goes on by itself")}}
	}
	return fleet.Wait{Cause: v1.CauseError, For: text.Clip(err.Error(), 500), Forbidden: fleet.LacksPermission(err),
		Remedies: v1.Remedies{fleet.ByWaiting("it is tried again")}}
}

// setBack has the pool's commit abandoned, and keeps the next from opening for a while.
func (p *pass) setBack(targets []*target, err error, pause time.Duration) {
	s := setback{err, p.clock.Now().Add(pause)}
	p.memory.setbacks[targets[0].Pool] = s
	p.due(s.retryAt)
	for _, t := range targets {
		t.wait(p.failureWait(err))
	}
}

// limitFailures sets a commit back that has deleted nothing, and has failed for too long.
func (p *pass) limitFailures(batch []*target, progress fleet.Progress, err error) {
	pool := batch[0].Pool
	switch since, failing := p.memory.failingSince[pool]; {
	case apierrors.IsConflict(err), errors.Is(err, errConnecting):
	case err == nil, len(progress.Committed) > 0:
		delete(p.memory.failingSince, pool)
	case !failing:
		p.memory.failingSince[pool] = p.now
	case p.now.Sub(since) >= failingLimit:
		p.memory.setbacks[pool] = setback{err, p.now.Add(failingLimit)}
	}
}

// pastSetbacks leaves out the machines of each pool whose last checks still fail. It tries them while the pool is free.
func (p *pass) pastSetbacks(ctx context.Context, ready []*target) []*target {
	for _, pool := range p.Status.Pools {
		s, known := p.memory.setbacks[pool.Name]
		inPool := func(t *target) bool { return t.Pool == pool.Name }
		targets := p.where(func(t *target) bool { return inPool(t) && slices.Contains(ready, t) })
		if !known || len(targets) == 0 || pool.Commit != nil {
			continue
		}
		if p.due(s.retryAt) {
			_, err := p.podsLeft(ctx, targets)
			if s.err = errors.Join(err, p.rehearseShrink(ctx, machinesOf(targets)).Undecided()); s.err == nil {
				delete(p.memory.setbacks, pool.Name)
				continue
			}
			s.retryAt = p.clock.Now().Add(recheckAfter)
		}
		p.setBack(targets, s.err, s.retryAt.Sub(p.clock.Now()))
		ready = slices.DeleteFunc(ready, inPool)
	}
	return ready
}

func machinesOf(targets []*target) []*fleet.Machine {
	machines := make([]*fleet.Machine, len(targets))
	for i, t := range targets {
		machines[i] = t.machine
	}
	return machines
}
