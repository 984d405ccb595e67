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
	*scene
	item          request.ClusterItem
	groups        []group
	running       []*v1.NodeRemoval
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
	// The offers are a pool's.
	shrink, grow, settings, remove offer
}

func (s *server) clusterPage(ctx context.Context, r *http.Request) (page, error) {
	sc, err := s.readScene(ctx, r, true)
	if err != nil {
		return page{}, err
	}
	listing, query := sc.inventory.Listing(), r.URL.Query()
	m := clusterModel{scene: sc, item: listing.Clusters[0], filter: query.Get("q"), order: query.Get("sort"), off: s.cannotRequest(ctx, sc)}
	m.running, _ = byProgress(sc.Removals)
	rows := rowsOf(sc, listing.Machines)
	m.total = len(rows)
	rows = sorted(filtered(sc, rows, m.filter), m.order)
	m.shown = len(rows)

	byPool := map[string][]row{}
	for _, row := range rows {
		if !row.gone() || sc.Cluster.Pool(row.pool) != nil {
			byPool[row.pool] = append(byPool[row.pool], row)
		}
	}
	for i := range listing.Pools {
		item := &listing.Pools[i]
		if len(byPool[item.Name]) > 0 || strings.Contains(item.Name, strings.ToLower(strings.TrimSpace(m.filter))) {
			m.groups = append(m.groups, s.poolGroup(ctx, sc, item, byPool[item.Name], m.off))
		}
	}
	if loose := byPool[""]; len(loose) > 0 {
		m.groups = append(m.groups, group{id: "no-pool", rows: loose})
	}
	return page{title: sc.Cluster.Name, crumbs: []link{{sc.Cluster.Name, sc.url}}, body: clusterView(m)}, nil
}

func (s *server) poolGroup(ctx context.Context, sc *scene, item *request.PoolItem, rows []row, off string) group {
	pool := sc.Cluster.Pool(item.Name)
	fields := func(action string) string {
		return url.Values{"action": {action}, "pool": {pool.Name}, "pool-uid": {string(pool.Object.UID)}}.Encode()
	}
	// Pods are left out: they decide only guards that can be waived, and this runs for every update.
	in := sc.Input
	in.Workload = nil
	policyVerb := "create"
	if policy.Dedicated(policy.Governing(sc.Policies, sc.Cluster.Key, pool)) {
		policyVerb = "patch"
	}
	g := group{id: "pool-" + pool.Name, pool: item, rows: rows,
		shrink:   offer{label: "Remove one machine", url: sc.url + "/plan", fields: fields(actionShrink), why: off},
		remove:   offer{label: "Delete pool", url: sc.url + "/plan", fields: fields(actionDeletePool), why: off},
		grow:     offer{label: "Add machines", url: sc.url + "/plan", fields: fields(actionGrow), why: s.forbids(ctx, "patch", pool.Count.Resource, sc.Cluster.Namespace)},
		settings: offer{label: "Drain settings", url: sc.url + "/settings", fields: fields("settings"), why: s.forbids(ctx, policyVerb, request.PolicyResource, sc.Cluster.Namespace)},
	}
	if !sc.inventory.Installed {
		g.settings.why = off
	}
	if chosen := plan.Choose(in, pool.Name, 1); len(chosen) == 0 {
		g.shrink.why = cmp.Or(off, "it has no machine left to remove")
	} else {
		g.shrink.why = cmp.Or(off, barred(in, v1.NodeRemovalSpec{Action: v1.ActionRemove}, chosen[0].Machine))
	}
	g.remove.why = cmp.Or(off, barred(in, v1.NodeRemovalSpec{Action: v1.ActionDeletePool, Pool: &v1.Target{Name: pool.Name}}, sc.Cluster.MachinesOf(pool.Name)...))
	in.Spec = &v1.NodeRemovalSpec{}
	by := int32(1)
	if pool.OddOnly {
		by = 2
	}
	g.grow.why, g.grow.fields = cmp.Or(g.grow.why, firmRefusal(plan.Grow(in, pool, by).Refusals)), fmt.Sprintf("%s&by=%d", g.grow.fields, by)
	return g
}

// excuse is one reason, with the buttons that it turns off.
type excuse struct{ what, why string }

// excuses leaves out what the top of the page says for all pools.
func (g group) excuses(said string) (all []excuse) {
	for _, o := range []offer{g.shrink, g.grow, g.settings, g.remove} {
		if last := len(all) - 1; last >= 0 && all[last].why == o.why {
			all[last].what += ", " + o.label
		} else if o.why != "" && o.why != said {
			all = append(all, excuse{what: o.label, why: o.why})
		}
	}
	return all
}

func boundsOf(p *request.PoolItem) string {
	switch {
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
	words := []string{"drain on"}
	for _, s := range p.Settings {
		if s.Name != policy.NameDrain {
			words = append(words, s.Name+" "+s.Value)
		}
	}
	return strings.Join(words, ", ")
}
