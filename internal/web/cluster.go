package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/request"
)

type clusterModel struct {
	*clusterView
	item     request.ClusterItem
	groups   []group
	running  []*v1.NodeRemoval
	rotating []*v1.NodeRotation
	// troubled have lately ended in a way that nobody asked for.
	troubled      []*v1.NodeRemoval
	health        badge
	filter, order string
	shown, total  int
	// off says why no removal can be asked for here.
	off string
}

// group is a pool with its rows, or the machines that have no pool.
type group struct {
	id   string
	pool *request.PoolItem
	rows []row
	// The actions are a pool's.
	shrink, grow, rotate, settings, remove action
}

func (s *server) clusterPage(ctx context.Context, r *http.Request) (page, error) {
	view, err := s.readClusterView(ctx, r, true)
	if err != nil {
		return page{}, err
	}
	listing, query := view.inventory.Listing(), r.URL.Query()
	m := clusterModel{clusterView: view, item: listing.Clusters[0], filter: query.Get("q"), order: query.Get("sort"), off: s.cannotRequest(ctx, view)}
	m.running, _ = byProgress(view.Removals)
	m.troubled, m.health = troubled(view.Removals), healthOf(m.item, s.outOfReach(view.Cluster.Key))
	m.rotating, _ = recentRotations(view.inventory.Rotations)
	rows := rowsOf(view, listing.Machines)
	m.total = len(rows)
	rows = sorted(filtered(view, rows, m.filter), m.order)
	m.shown = len(rows)

	byPool := map[string][]row{}
	for _, row := range rows {
		if !row.gone() || view.Cluster.Pool(row.pool) != nil {
			byPool[row.pool] = append(byPool[row.pool], row)
		}
	}
	for i := range listing.Pools {
		item := &listing.Pools[i]
		if len(byPool[item.Name]) > 0 || strings.Contains(item.Name, strings.ToLower(strings.TrimSpace(m.filter))) {
			m.groups = append(m.groups, s.poolGroup(ctx, view, item, byPool[item.Name], m.off))
		}
	}
	if loose := byPool[""]; len(loose) > 0 {
		m.groups = append(m.groups, group{id: "no-pool", rows: loose})
	}
	return page{title: view.Cluster.Name, crumbs: []link{{view.Cluster.Name, view.url}}, body: clusterBody(m)}, nil
}

func (s *server) poolGroup(ctx context.Context, view *clusterView, item *request.PoolItem, rows []row, off string) group {
	pool := view.Cluster.Pool(item.Name)
	fields := func(name string) string {
		return url.Values{"action": {name}, "pool": {pool.Name}, "pool-uid": {string(pool.Object.UID)}}.Encode()
	}
	// Pods are left out: they decide only guards that can be waived, and this runs for every update.
	in := view.Input
	in.Workload = nil
	policyVerb := "create"
	if policy.Dedicated(policy.Governing(view.Policies, view.Cluster.Key, pool)) {
		policyVerb = "patch"
	}
	g := group{id: "pool-" + pool.Name, pool: item, rows: rows,
		shrink:   action{label: "Remove one machine", url: view.url + "/plan", fields: fields(actionShrink), why: off},
		remove:   action{label: "Delete pool", url: view.url + "/plan", fields: fields(actionDeletePool), why: off},
		rotate:   action{label: "Rotate", url: view.url + "/plan", fields: fields(actionRotate), why: cmp.Or(off, s.cannotRotate(ctx, view, item))},
		grow:     action{label: "Add machines", url: view.url + "/plan", fields: fields(actionGrow), why: s.forbids(ctx, "patch", pool.Count.Resource, view.Cluster.Namespace)},
		settings: action{label: "Drain settings", url: view.url + "/settings", fields: fields("settings"), why: s.forbids(ctx, policyVerb, request.PolicyResource, view.Cluster.Namespace)},
	}
	if !view.inventory.Installed {
		g.settings.why = off
	}
	if chosen := plan.Choose(in, pool.Name, 1); len(chosen) == 0 {
		g.shrink.why = cmp.Or(off, "it has no machine left to remove")
	} else {
		g.shrink.why = cmp.Or(off, s.restrictedIn(ctx, view, v1.NodeRemovalSpec{Action: v1.ActionRemove}, chosen[0].Machine),
			unwaivableRefusal(in, v1.NodeRemovalSpec{Action: v1.ActionRemove}, chosen[0].Machine))
		g.rotate.why = cmp.Or(g.rotate.why, s.restrictedIn(ctx, view, v1.NodeRemovalSpec{Action: v1.ActionReplace}, chosen[0].Machine))
	}
	whole, machines := v1.NodeRemovalSpec{Action: v1.ActionDeletePool, Pool: &v1.Target{Name: pool.Name}}, view.Cluster.MachinesOf(pool.Name)
	g.remove.why = cmp.Or(off, s.restrictedIn(ctx, view, whole, machines...), unwaivableRefusal(in, whole, machines...))
	in.Spec = &v1.NodeRemovalSpec{}
	by := int32(1)
	if pool.OddOnly {
		by = 2
	}
	g.grow.why, g.grow.fields = cmp.Or(g.grow.why, firstUnwaivable(plan.Grow(in, pool, by).Refusals)), fmt.Sprintf("%s&by=%d", g.grow.fields, by)
	if view.Cluster.Access.Local && !pool.Change.Supported() {
		g.grow.why = pool.Change.Reason() // there is no object whose permission could be asked about
	}
	return g
}

func (s *server) cannotRotate(ctx context.Context, view *clusterView, pool *request.PoolItem) string {
	switch {
	case pool.Rotation != "":
		return "it is in rotation " + pool.Rotation
	case len(view.Cluster.MachinesOf(pool.Name)) == 0:
		return "it has no machine left to remove"
	}
	return cmp.Or(pool.Note, s.forbids(ctx, "create", request.RotationResource, view.Cluster.Namespace))
}

// disabledReason is one reason, with the buttons that it turns off.
type disabledReason struct{ what, why string }

// disabledReasons leaves out what the top of the page says for all pools.
func (g group) disabledReasons(said string) (all []disabledReason) {
	for _, a := range []action{g.shrink, g.grow, g.rotate, g.settings, g.remove} {
		if last := len(all) - 1; last >= 0 && all[last].why == a.why {
			all[last].what += ", " + a.label
		} else if a.why != "" && a.why != said {
			all = append(all, disabledReason{what: a.label, why: a.why})
		}
	}
	return all
}

func boundsOf(p *request.PoolItem) string {
	switch {
	case p.Min != nil && p.Max != nil && *p.Min > *p.Max:
		return "bounds that disagree"
	case p.Min != nil && p.Max != nil:
		return number(p.Min) + " to " + number(p.Max) + " machines"
	case p.Min != nil:
		return "at least " + number(p.Min)
	case p.Max != nil:
		return "at most " + number(p.Max)
	}
	return "no bounds"
}

// drainOf sums a pool's drain settings up.
func drainOf(p *request.PoolItem) string {
	if !p.Drain {
		return "drain off"
	}
	return settingsWords(p.Settings, false)
}
