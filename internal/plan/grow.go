package plan

import (
	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
)

// Grow plans adding machines to a pool. The plan has no action, as no removal carries it out.
// It goes by the size that the pool has, since the removals in flight can still be cancelled.
func Grow(in Input, pool *fleet.Pool, by int32) *v1.Plan { return grow(in, pool, pool.Desired+by) }

// GrowForAutoscaler goes by the size that the autoscaler has been told, which is less the removals in flight.
func GrowForAutoscaler(in Input, pool *fleet.Pool, by int32) *v1.Plan {
	return grow(in, pool, Settled(in.Removals, in.Cluster.Key, pool)+by)
}

func grow(in Input, pool *fleet.Pool, after int32) *v1.Plan {
	p := &planner{Input: in, plan: &v1.Plan{Cluster: in.Cluster.Name, Namespace: in.Cluster.Namespace}}
	p.plan.Pools = []v1.PlannedPool{{Name: pool.Name, Before: pool.Desired, After: after}}
	for i := range in.Removals {
		if r := &in.Removals[i]; runsIn(r, in.Cluster.Key) && r.Spec.Pool != nil && r.Spec.Pool.Name == pool.Name {
			p.refuse(v1.GuardInProgress, "removal %s is deleting pool %s", r.Name, pool.Name)
		}
	}
	var orWait string
	if going := pool.Desired - Settled(in.Removals, in.Cluster.Key, pool); going > 0 {
		p.warn(v1.WarningPace, "removals that are running will take %s off the new size", text.Count(going, "machine"))
		orWait = ", or wait for the removals that are running"
	}
	if !pool.Change.Supported() {
		p.refuse(v1.GuardUnsupported, "%s", pool.Change.Reason())
	} else if !pool.Size.Supported() {
		p.refuse(v1.GuardUnsupported, "%s", pool.Size.Reason())
	}
	if _, highest := policy.Bounds(p.policyOf(pool), pool); highest != nil && after > *highest {
		p.refuse(v1.GuardPoolMaximum, "pool %s would go from %d to %d, above its maximum of %d; raise the maximum first%s", pool.Name, pool.Desired, after, *highest, orWait)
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
