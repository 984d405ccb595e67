package plan

import (
	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
)

// Grow plans adding machines to a pool. The plan has no action, as no removal carries it out.
func Grow(in Input, pool *fleet.Pool, by int32) *v1.Plan {
	p := &planner{Input: in, plan: &v1.Plan{Cluster: in.Cluster.Name, Namespace: in.Cluster.Namespace}}
	after := Settled(in.Removals, in.Cluster.Key, pool) + by
	p.plan.Pools = []v1.PlannedPool{{Name: pool.Name, Before: pool.Desired, After: after}}
	if !pool.Change.Supported() {
		p.refuse(v1.GuardUnsupported, "%s", pool.Change.Reason())
	} else if !pool.Size.Supported() {
		p.refuse(v1.GuardUnsupported, "%s", pool.Size.Reason())
	}
	if _, highest := policy.Bounds(p.policyOf(pool), pool); highest != nil && after > *highest {
		p.refuse(v1.GuardPoolMaximum, "pool %s would go from %d to %d, above its maximum of %d; raise the maximum first", pool.Name, pool.Desired, after, *highest)
	}
	if pool.OddOnly && after%2 == 0 {
		p.refuse(v1.GuardQuorum, "pool %s would go from %d to %d, and %s takes only odd sizes with stacked etcd", pool.Name, pool.Desired, after, pool.Object.Kind)
	}
	p.guardCountOwner(pool, after)
	// No refusal: a pool must be able to grow when it is in trouble.
	for _, risk := range p.bystanders(pool.Name) {
		p.warn(v1.WarningPlatform, "%s", risk)
	}
	return p.plan
}
