package policy

import (
	"fmt"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Bounds returns the tighter of the policy's and the platform's bounds on a pool.
func Bounds(p *v1.PoolPolicy, pool *fleet.Pool) (lowest, highest *int32) {
	lowest, highest = pool.Min, pool.Max
	if own := p.Spec.MinSize; own != nil && (lowest == nil || *own > *lowest) {
		lowest = own
	}
	if own := p.Spec.MaxSize; own != nil && (highest == nil || *own < *highest) {
		highest = own
	}
	return lowest, highest
}

// Overruled says where a policy's bounds disagree with the platform's, which are in force there, and where to change them.
func Overruled(p *v1.PoolPolicy, pool *fleet.Pool) (all []string) {
	say := func(bound string, own int32, effect, theirs string, value int32) {
		all = append(all, fmt.Sprintf("the %s of %d %s: pool %s has a %s of %d; change that in %s", bound, own, effect, pool.Name, theirs, value, pool.BoundsFrom))
	}
	switch own := p.Spec.MinSize; {
	case own == nil:
	case pool.Max != nil && *own > *pool.Max:
		say("minimum", *own, "cannot be reached, and only keeps the pool from shrinking", "maximum", *pool.Max)
	case pool.Min != nil && *own < *pool.Min:
		say("minimum", *own, "has no effect", "minimum", *pool.Min)
	}
	switch own := p.Spec.MaxSize; {
	case own == nil:
	case pool.Min != nil && *own < *pool.Min:
		say("maximum", *own, "cannot be reached, and only keeps the pool from growing", "minimum", *pool.Min)
	case pool.Max != nil && *own > *pool.Max:
		say("maximum", *own, "has no effect", "maximum", *pool.Max)
	}
	return all
}
