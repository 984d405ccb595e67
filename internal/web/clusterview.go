package web

import (
	"context"
	"net/http"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/install"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/request"
)

// clusterView is one cluster with its records, as one HTTP request has read it.
type clusterView struct {
	session   *request.Session
	inventory request.Inventory
	plan.Input
	url string
	// unreachable says why Workload is nil. Both are nil while it is first connecting.
	unreachable error
}

func (s *server) readClusterView(ctx context.Context, r *http.Request, cached bool) (*clusterView, error) {
	key := fleet.Key{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
	session, err := s.session(key, cached)
	if err != nil {
		return nil, err
	}
	read := session.Inventory
	if cached {
		// A page keeps the rows of machines that were just deleted, and the cache has their records anyway.
		read = session.InventoryWithHistory
	}
	inventory, err := read(ctx)
	if err != nil {
		return nil, err
	}
	inventory.Clusters = inventory.Clusters[:1] // two platforms may each have one of this name
	view := &clusterView{session: session, inventory: inventory, url: clusterURL(key),
		Input: plan.Input{Cluster: inventory.Clusters[0], Removals: inventory.Removals, Policies: inventory.Policies}}
	view.Workload, view.unreachable = s.snapshot(ctx, session, view.Cluster)
	return view, nil
}

// drainsByCommand reports whether a drain has to be run in a terminal, since there is no operator to ask. Its plan can still be shown.
func (v *clusterView) drainsByCommand() bool { return !v.inventory.Installed && v.Cluster.Access.Local }

// cannotRequest says why the user can record no removal in the cluster, whichever it is.
func (s *server) cannotRequest(ctx context.Context, view *clusterView) string {
	if view.drainsByCommand() && !view.Cluster.Change.Supported() {
		return view.Cluster.Change.Reason()
	}
	if !view.inventory.Installed && !s.ReadOnly {
		return install.ErrMissing.Error()
	}
	return s.forbids(ctx, "create", request.RemovalResource, view.Cluster.Namespace)
}
