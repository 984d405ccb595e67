package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeshed/nodeshed/internal/autoscaler/wire"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
)

// Refresh has stale marks cleared, in the background: an error here would stop the autoscaler's loop.
func (p *Provider) Refresh(context.Context, *wire.Nothing) (*wire.Nothing, error) {
	select {
	case p.refreshed <- struct{}{}:
	default:
	}
	return &wire.Nothing{}, nil
}

func (p *Provider) sweep(ctx context.Context) {
	// Judging a mark takes an uncached read of the whole cluster, so one that stays is not judged at every Refresh.
	var notBefore time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.refreshed:
		}
		if time.Now().Before(notBefore) {
			continue
		}
		if judged, err := p.clearStaleMarks(ctx); err != nil {
			p.log.Error(err, "Could not clear stale deletion marks; the next Refresh tries again")
		} else if judged {
			notBefore = time.Now().Add(p.StaleAfter / 5)
		}
	}
}

func (p *Provider) clearStaleMarks(ctx context.Context) (judged bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, longestCall)
	defer cancel()
	v, err := p.look(ctx)
	if err != nil {
		return false, err
	}
	ours := func(m *fleet.Machine) bool { return m.Mark != nil && !m.Deleting && v.group(v.Pool(m.Pool)) != nil }
	if !slices.ContainsFunc(v.Machines, ours) {
		return false, nil
	}
	in := plan.Input{}
	if in.Cluster, err = p.fleet.Cluster(ctx, v.Key, false); err != nil || in.Cluster == nil {
		return false, err
	}
	if in.Workload, err = p.workload(in.Cluster); err != nil {
		return false, err
	}
	if in.Removals, err = p.inFlight(ctx, v); err != nil {
		return false, err
	}
	for _, m := range in.Cluster.Machines {
		if !ours(m) || plan.WhyMarkStays(in, m, time.Now(), p.StaleAfter) != "" {
			continue
		}
		if failed := in.Cluster.Driver.ClearMark(ctx, v.Key, m); failed != nil {
			err = errors.Join(err, fmt.Errorf("clearing %s: %w", m.Mark.What, failed))
		} else {
			p.log.Info("Cleared a stale deletion mark", "machine", m.Name, "mark", m.Mark.What)
		}
	}
	return true, err
}
