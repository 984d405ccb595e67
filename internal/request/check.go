package request

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/drainability"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// CheckDrainability reports on each cluster in scope. One that cannot be read is in the report too, with the reason.
func (s *Session) CheckDrainability(ctx context.Context) (drainability.Report, error) {
	clusters, err := s.Clusters(ctx)
	report := drainability.Report{Clusters: make([]drainability.Cluster, len(clusters))}
	var group errgroup.Group
	group.SetLimit(4) // each holds all of its cluster's pods meanwhile
	for i, c := range clusters {
		group.Go(func() error {
			report.Clusters[i] = s.Within(c.Key).CheckCluster(ctx, c)
			return nil
		})
	}
	_ = group.Wait() // none fails
	return report, err
}

// CheckCluster is CheckDrainability for one.
func (s *Session) CheckCluster(ctx context.Context, c *fleet.Cluster) drainability.Cluster {
	f, err := s.gather(ctx, c, true)
	if err == nil {
		err = f.unreachable
	}
	if err != nil {
		return drainability.Unreadable(c, err)
	}
	f.Rehearsals = drain.RehearseAll(ctx, s.workloadOf(ctx, c).api, f.Workload, c.Machines)
	report := drainability.Check(f.Input)
	if f.hidden {
		report.Warnings = append(report.Warnings, recordsHidden)
	}
	return report
}
