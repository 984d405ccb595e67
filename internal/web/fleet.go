package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/install"
	"github.com/nodeshed/nodeshed/internal/request"
)

// records are what a session can see of the management cluster.
type records struct {
	clusters  []*fleet.Cluster
	removals  []v1.NodeRemoval
	policies  []v1.PoolPolicy
	installed bool
}

func readRecords(ctx context.Context, s *request.Session) (rec records, err error) {
	if rec.clusters, err = s.Clusters(ctx); err != nil {
		return rec, err
	}
	if rec.removals, err = s.Removals(ctx, s.Namespace); err == nil {
		rec.policies, err = s.Policies(ctx, s.Namespace)
	}
	rec.installed = !errors.Is(err, install.ErrMissing)
	return rec, request.UnlessMissing(err)
}

// byProgress returns the removals that run, the blocked ones first, and the latest of those that have ended.
func byProgress(all []v1.NodeRemoval) (running, ended []*v1.NodeRemoval) {
	const mostEnded = 20
	for i := range all {
		switch r := &all[i]; {
		case r.Spec.DryRun:
		case r.Status.Phase.Finished():
			ended = append(ended, r)
		default:
			running = append(running, r)
		}
	}
	newestFirst := func(a, b *v1.NodeRemoval) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	}
	slices.SortFunc(ended, newestFirst)
	slices.SortFunc(running, func(a, b *v1.NodeRemoval) int {
		if blocked(a) == blocked(b) {
			return newestFirst(a, b)
		} else if blocked(a) {
			return -1
		}
		return 1
	})
	return running, ended[:min(len(ended), mostEnded)]
}

type fleetModel struct {
	clusters       []request.ClusterItem
	running, ended []*v1.NodeRemoval
	installed      bool
}

func (s *server) fleetPage(ctx context.Context, _ *http.Request) (page, error) {
	session, err := s.session(fleet.Key{Namespace: s.base.Namespace, Name: s.base.Cluster}, true)
	if err != nil {
		return page{}, err
	}
	rec, err := readRecords(ctx, session)
	m := fleetModel{clusters: request.NewListing(rec.clusters, rec.removals, rec.policies).Clusters, installed: rec.installed}
	m.running, m.ended = byProgress(rec.removals)
	return page{title: "Fleet", body: fleetView(m)}, err
}

func healthOf(c request.ClusterItem) badge {
	switch {
	case c.Phase == "Deleting" || c.Phase == "Failed":
		return badge{c.Phase, toneBad}
	case c.Machines == 0:
		return badge{"No machines", toneQuiet}
	case c.Ready < c.Machines:
		return badge{fmt.Sprint(c.Machines-c.Ready, " not ready"), toneWarn}
	}
	return badge{"Healthy", toneGood}
}
