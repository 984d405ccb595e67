package standalone

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/retry"
	"github.com/nodeshed/nodeshed/internal/text"
)

// This file keeps drains apart that no operator knows of. All that they share is the Nodes.

// acquire takes the nodes, and undoes the rest of what any killed drain of them has left.
func (p *process) acquire(ctx context.Context) error {
	killed := sets.New[types.UID]()
	for _, name := range p.Nodes {
		if by, _ := drain.CordonedBy(p.Workload.Nodes[name]); p.Dead.Has(by.UID) {
			killed.Insert(by.UID)
		}
	}
	// First, so that one which only slept finds out before it goes on.
	for _, h := range drain.Heartbeats(p.Workload) {
		if !killed.Has(h.Process) && (!p.Dead.Has(h.Process) || !sets.New(p.Nodes...).Has(h.Node)) {
			continue
		}
		if err := retry.OnConflict(func() error { return h.Stop(ctx, p.API) }); err != nil {
			return err
		}
	}
	if err := retry.OnConflict(func() error { return p.heartbeat().Start(ctx, p.API) }); err != nil {
		return err
	}
	for _, name := range p.Nodes {
		if err := retry.OnConflict(func() error { return drain.Acquire(ctx, p.API, name, p.owner, killed) }); err != nil {
			return err
		}
	}
	for uid := range killed {
		if err := p.cleanUpAfter(ctx, fleet.Owner{UID: uid}); err != nil {
			return fmt.Errorf("cleaning up after a drain that was killed: %w", err)
		}
	}
	return nil
}

func (p *process) cleanUpAfter(ctx context.Context, killed fleet.Owner) error {
	others, ours := sets.New[string](), sets.New(p.Nodes...)
	for name, node := range p.Workload.Nodes {
		if by, _ := drain.CordonedBy(node); by.UID == killed.UID && !ours.Has(name) {
			others.Insert(name)
		}
	}
	said := "An earlier drain was killed, and this one takes over."
	if len(others) > 0 {
		said += " What it did to " + text.List(sets.List(others)) + " is undone."
	}
	p.Tell(said)
	return p.restore(ctx, killed, sets.List(others))
}

func (p *process) restore(ctx context.Context, by fleet.Owner, nodes []string) error {
	err := retry.OnConflict(func() error { return drain.EndSurges(ctx, p.API, p.Workload, by) })
	for _, name := range nodes {
		err = errors.Join(err, retry.OnConflict(func() error { return drain.Restore(ctx, p.API, name, by, false) }))
	}
	return err
}

// release also covers a drain that was refused before it began. One that ran has left nothing on its nodes.
func (p *process) release(ctx context.Context) error {
	var err error
	for _, name := range p.Nodes {
		err = errors.Join(err, retry.OnConflict(func() error { return drain.Restore(ctx, p.API, name, p.owner, false) }))
	}
	return errors.Join(err, retry.OnConflict(func() error { return p.heartbeat().Stop(ctx, p.API) }))
}

func (p *process) heartbeat() drain.Heartbeat {
	return drain.Heartbeat{Node: p.Nodes[0], Process: p.owner.UID}
}

// beat returns drain.ErrTakenOver, or nil when ctx ends. A beat that fails for another reason is made up for by the next.
func (p *process) beat(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(drain.BeatEvery):
		}
		attempt, cancel := context.WithTimeout(ctx, drain.BeatEvery)
		err := retry.OnConflict(func() error { return p.heartbeat().Beat(attempt, p.API) })
		cancel()
		if errors.Is(err, drain.ErrTakenOver) {
			return err
		}
	}
}
