package policy

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Permission is the right to do what one policy restricts: the restriction's verb, on that PoolPolicy.
type Permission struct {
	Restriction v1.Restriction
	Policy      string
}

// Denial words it for someone who lacks it.
func (p Permission) Denial(who string) string {
	return fmt.Sprintf("%s may not %s: that needs the verb %s on PoolPolicy %s", who, Restricted(p.Restriction), p.Restriction.Verb(), p.Policy)
}

// Restricted words what a restriction covers.
func Restricted(r v1.Restriction) string {
	return cmp.Or(map[v1.Restriction]string{
		v1.RestrictOverrideBudgets: "override disruption budgets", v1.RestrictWaiveGuards: "waive guards",
		v1.RestrictControlPlane: "act on control-plane or etcd machines", v1.RestrictDeletePool: "delete the pool",
	}[r], string(r))
}

// Answers are the API server's: empty for a permission that is granted, and otherwise why it is not.
type Answers map[Permission]string

// Denial says why one of the permissions is lacking, or is empty. One that was not asked for is lacking.
func (a Answers) Denial(needed []Permission) string {
	for _, p := range needed {
		if why, asked := a[p]; !asked {
			return "PoolPolicy " + p.Policy + " has just changed; ask again"
		} else if why != "" {
			return why
		}
	}
	return ""
}

// Restrictions returns what is restricted in a pool. Unlike settings, they add up over all the policies that select it,
// so a narrower policy cannot lift one by accident. A machine without a pool is under those that select every pool.
func Restrictions(policies []v1.PoolPolicy, cluster fleet.Key, pool *fleet.Pool) (all []Permission) {
	for i := range policies {
		p := &policies[i]
		if len(p.Spec.Restrict) == 0 || (pool == nil && p.Spec.PoolSelector != nil) || !selects(p, cluster, cmp.Or(pool, &fleet.Pool{})) {
			continue
		}
		for _, r := range p.Spec.Restrict {
			all = append(all, Permission{r, p.Name})
		}
	}
	return all
}

// Restricts reports whether any of the policies restricts anything.
func Restricts(policies []v1.PoolPolicy) bool {
	return slices.ContainsFunc(policies, func(p v1.PoolPolicy) bool { return len(p.Spec.Restrict) > 0 })
}

// Request is what someone asks for, as far as restrictions go.
type Request struct {
	Action   v1.Action
	Machines []*fleet.Machine
	// Pool is set for the action DeletePool.
	Pool  *fleet.Pool
	Terms v1.Terms
	// Before is set for an edit, which needs permission only for what it changes.
	Before *v1.Terms
	// Unavoidable is set if the machines go whatever the answer, so that only how they go can be restricted.
	Unavoidable bool
}

// Restrictions returns all that is restricted where the request acts, whether or not it needs that.
func (r Request) Restrictions(policies []v1.PoolPolicy, c *fleet.Cluster) []Permission {
	return r.collect(policies, c, func(v1.Restriction, *fleet.Machine, *fleet.Pool) bool { return true })
}

// Needs returns the permissions that the request needs.
func (r Request) Needs(policies []v1.PoolPolicy, c *fleet.Cluster) []Permission {
	before := *cmp.Or(r.Before, &v1.Terms{})
	// Anyone who may edit may stop it.
	was, is := before, r.Terms
	was.Cancel, was.ExpireAfter, was.Paused = is.Cancel, is.ExpireAfter, was.Paused || is.Paused
	if r.Before != nil && equality.Semantic.DeepEqual(was, is) {
		return nil
	}
	return r.collect(policies, c, func(restriction v1.Restriction, m *fleet.Machine, pool *fleet.Pool) bool {
		switch restriction {
		case v1.RestrictWaiveGuards:
			dropped := slices.ContainsFunc(before.Protect, func(p v1.Protection) bool { return !slices.Contains(r.Terms.Protect, p) })
			return dropped || r.waivesAnew(before, v1.WaivableGuards()...)
		case v1.RestrictOverrideBudgets:
			return r.waivesAnew(before, v1.GuardUndrained) || r.overrides(before, Governing(policies, c.Key, pool), m)
		case v1.RestrictControlPlane:
			return fleet.IsControlPlaneOrEtcd(m.Roles) && (!r.Unavoidable || r.Before != nil || r.Terms.Drain != v1.DrainSettings{})
		}
		return r.Action == v1.ActionDeletePool
	})
}

func (r Request) collect(policies []v1.PoolPolicy, c *fleet.Cluster, applies func(v1.Restriction, *fleet.Machine, *fleet.Pool) bool) (all []Permission) {
	if !Restricts(policies) {
		return nil
	}
	add := func(m *fleet.Machine, pool *fleet.Pool) {
		for _, p := range Restrictions(policies, c.Key, pool) {
			if !slices.Contains(all, p) && applies(p.Restriction, m, pool) {
				all = append(all, p)
			}
		}
	}
	for _, m := range r.Machines {
		add(m, c.Pool(m.Pool))
	}
	if r.Pool != nil {
		add(&fleet.Machine{Roles: r.Pool.Roles}, r.Pool) // it may have no machine
	}
	return all
}

func (r Request) waivesAnew(before v1.Terms, guards ...v1.Guard) bool {
	return slices.ContainsFunc(r.Terms.Allow, func(g v1.Guard) bool { return slices.Contains(guards, g) && !slices.Contains(before.Allow, g) })
}

// overrides reports whether the request passes over budgets in a way that the policy, or the request before its edit, did not.
func (r Request) overrides(before v1.Terms, governing *v1.PoolPolicy, m *fleet.Machine) bool {
	was, is := Resolve(r.Action, before.Drain, governing, m.Drain), Resolve(r.Action, r.Terms.Drain, governing, m.Drain)
	escalates := is.Escalates() && (!was.Escalates() || is.Timeout < was.Timeout || is.OnTimeout != was.OnTimeout)
	// The guard undrained stands before the platform's own setting, and repeating that gets past it.
	repeats := was.Inherited() != "" && is.Inherited() == "" && (!is.Drain || is.Escalates())
	return escalates || repeats || (!is.Drain && was.Drain) || (is.DisableEviction && !was.DisableEviction)
}
