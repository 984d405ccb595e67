package plan

import (
	"fmt"
	"math"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/retry"
	"github.com/nodeshed/nodeshed/internal/text"
)

// Floor returns the lowest size that the guards accept for a pool, whatever others do to it meanwhile.
func Floor(c *fleet.Cluster, pool *fleet.Pool, governing *v1.PoolPolicy, waived []v1.Guard) (floor int32) {
	// The guards have counted the members one by one. A rollout has more machines than its size, so they are no measure then.
	if fleet.IsControlPlaneOrEtcd(pool.Roles) && !pool.RollingOut {
		return math.MaxInt32
	}
	if lowest, _ := policy.Bounds(governing, pool); lowest != nil && !slices.Contains(waived, v1.GuardPoolMinimum) {
		floor = *lowest
	}
	otherWorkers := slices.ContainsFunc(c.Machines, func(m *fleet.Machine) bool { return m.Pool != pool.Name && m.Has(v1.RoleWorker) && !m.Deleting })
	needsWorker := c.NeedsWorker || !slices.Contains(waived, v1.GuardLastWorker)
	if fleet.IsControlPlaneOrEtcd(pool.Roles) || (needsWorker && !otherWorkers) {
		floor = max(floor, 1)
	}
	return floor
}

// Resizes are the answers to the dry runs of a shrink, by pool. They hold only the failures.
type Resizes map[string]error

// WithoutRBAC drops the failures that come from the asker's own rights, since the operator makes the write.
func (r Resizes) WithoutRBAC() Resizes {
	for pool, err := range r {
		// Only the wording tells RBAC's 403 from that of an admission policy or a webhook.
		if apierrors.IsForbidden(err) && strings.Contains(err.Error(), `User "`) && strings.Contains(err.Error(), " cannot ") {
			delete(r, pool)
		}
	}
	return r
}

// Undecided returns a failure that is no answer, and so is worth another try.
func (r Resizes) Undecided() error {
	for pool, err := range r {
		if !refusesResize(err) {
			return fmt.Errorf("trying the new size of pool %s: %w", pool, err)
		}
	}
	return nil
}

// A webhook may deny with any code.
func refusesResize(err error) bool {
	return retry.Denied(err) || strings.Contains(err.Error(), "denied the request")
}

// guardResize comes last, since a size that another guard refuses is often one that the platform refuses too.
func (p *planner) guardResize() {
	if len(p.plan.Refusals) > 0 {
		return
	}
	for _, pool := range p.plan.Pools {
		switch err := p.Resizes[pool.Name]; {
		case err == nil:
		case refusesResize(err):
			p.refuse(v1.GuardResize, "a dry run of the new size of pool %s was refused: %s", pool.Name, text.Clip(err.Error(), 500))
		default:
			p.warn(v1.WarningIncomplete, "a dry run of the new size of pool %s failed, and no machine is deleted until one passes: %s", pool.Name, text.Clip(err.Error(), 300))
		}
	}
}
