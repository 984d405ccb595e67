package doctor

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// ReleaseAll repairs every leftover without asking, for when no removal and no policy is left to own one.
// It returns the leftovers, repaired or not, and the clusters that it could not look at.
func (d Doctor) ReleaseAll(ctx context.Context) ([]Finding, error) {
	clusters, err := d.Session.Clusters(ctx)
	if errors.Is(err, fleet.ErrNotInstalled) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	d.final = true
	found := make([][]Finding, len(clusters))
	var group errgroup.Group
	group.SetLimit(8)
	for i, c := range clusters {
		group.Go(func() (err error) {
			found[i], err = d.release(ctx, c)
			return err
		})
	}
	err = group.Wait()
	return slices.Concat(found...), err
}

// release looks twice, since a machine's policy hook shows only once a commit's marker is off.
func (d Doctor) release(ctx context.Context, c *fleet.Cluster) ([]Finding, error) {
	first, err := d.examineCluster(ctx, c)
	first = repairLeftovers(ctx, first)
	repaired := slices.DeleteFunc(slices.Clone(first), func(f Finding) bool { return !f.Repaired })
	if err != nil || len(repaired) == 0 {
		return first, err
	}
	second, err := d.examineAgain(ctx, c.Key)
	return append(repaired, repairLeftovers(ctx, second)...), err
}

func repairLeftovers(ctx context.Context, findings []Finding) []Finding {
	findings = slices.DeleteFunc(findings, func(f Finding) bool {
		return !slices.Contains([]Check{CheckLeftover, CheckUnreachable, CheckPermission}, f.Check)
	})
	for i := range findings {
		if f := &findings[i]; f.repair != nil {
			if err := f.repair(ctx); err != nil {
				f.Message += "; the repair failed: " + err.Error()
			} else {
				f.Repaired = true
			}
		}
	}
	return findings
}
