package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/request"
)

// byProgress returns the removals that run, the blocked ones first, and the latest of those that have ended.
func byProgress(all []v1.NodeRemoval) (running, ended []*v1.NodeRemoval) {
	const maxEnded = 20
	for i := range all {
		switch r := &all[i]; {
		case r.Spec.DryRun:
		case r.Status.Phase.Finished():
			ended = append(ended, r)
		default:
			running = append(running, r)
		}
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
	return running, ended[:min(len(ended), maxEnded)]
}

type fleetModel struct {
	clusters          []request.ClusterItem
	running, ended    []*v1.NodeRemoval
	rotating, rotated []*v1.NodeRotation
	installed         bool
	outOfReach        func(fleet.Key) bool
}

func (s *server) fleetPage(ctx context.Context, _ *http.Request) (page, error) {
	session, err := s.session(fleet.Key{Namespace: s.base.Namespace, Name: s.base.Cluster}, true)
	if err != nil {
		return page{}, err
	}
	inventory, err := session.InventoryWithHistory(ctx)
	m := fleetModel{clusters: inventory.Listing().Clusters, installed: inventory.Installed, outOfReach: s.outOfReach}
	m.running, m.ended = byProgress(inventory.Removals)
	m.rotating, m.rotated = recentRotations(inventory.Rotations)
	return page{title: "Fleet", body: fleetBody(m)}, err
}

// troubled returns the removals of the last day that failed, timed out or were stopped by a guard, unless a later one has taken their machines.
func troubled(all []v1.NodeRemoval) (found []*v1.NodeRemoval) {
	const most, within = 5, 24 * time.Hour
	latest := map[types.UID]*v1.NodeRemoval{}
	for i := range all {
		for _, m := range all[i].Status.Machines {
			if other := latest[m.UID]; other == nil || other.CreationTimestamp.Before(&all[i].CreationTimestamp) {
				latest[m.UID] = &all[i]
			}
		}
	}
	for _, r := range latest {
		wanted := r.Status.Phase == v1.PhaseSucceeded || (r.Status.Phase == v1.PhaseCancelled && r.Spec.Cancel)
		if r.Status.FinishedAt != nil && time.Since(r.Status.FinishedAt.Time) < within && !wanted && !slices.Contains(found, r) {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, newestFirst)
	return found[:min(len(found), most)]
}

func newestFirst(a, b *v1.NodeRemoval) int {
	return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
}

func healthOf(c request.ClusterItem, outOfReach bool) badge {
	switch {
	case outOfReach && c.Phase != "Deleting":
		return badge{"Unreachable", toneBad}
	case c.Phase == "Deleting" || c.Phase == "Failed":
		return badge{c.Phase, toneBad}
	case c.Machines == 0:
		return badge{"No machines", toneQuiet}
	case c.Ready < c.Machines:
		return badge{fmt.Sprint(c.Machines-c.Ready, " not ready"), toneWarn}
	}
	return badge{"Healthy", toneGood}
}
