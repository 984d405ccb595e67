package lifecycle

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
)

// deletePool deletes the pool itself, once its machines are gone.
func (d *decider) deletePool() Action {
	if !d.poolRemains() || d.stopping() != nil || len(d.in(v1.StateDeleted)) < len(d.targets) || d.status.Pools[0].Commit != nil {
		return nil
	}
	if action, fresh := d.refresh(); !fresh {
		return action
	}
	status := &d.status.Pools[0]
	pool := d.Cluster.Pool(status.Name)
	switch machines := d.Cluster.MachinesOf(pool.Name); {
	case len(machines) > 0 || pool.Desired > 0:
		return d.stop(reasonPoolChanged, fmt.Sprintf("pool %s has grown meanwhile (size %d, %s), so it was not deleted; ask again",
			pool.Name, pool.Desired, text.Count(len(machines), "machine")))
	case !status.Deleting:
		status.Deleting = true
		return d.save()
	case d.Results.DeletePool == nil:
		return DeletePool{Pool: pool}
	}
	d.failed(d.Results.DeletePool.Err)
	return nil
}

// deletePolicies reports whether a deleted pool has no policy of its own left, which would govern a later pool of that name.
func (d *decider) deletePolicies() (action Action, gone bool) {
	if d.spec.Pool == nil || d.Cluster == nil || d.Cluster.Pool(d.spec.Pool.Name) != nil {
		return nil, true
	}
	own := filter(d.Policies, func(p v1.PoolPolicy) bool {
		return policy.Dedicated(&p) && p.Spec.Cluster == d.spec.Cluster && p.Spec.Pools[0] == d.spec.Pool.Name && p.DeletionTimestamp == nil
	})
	switch result := d.Results.DeletePolicies; {
	case len(own) == 0:
		return nil, true
	case result == nil:
		return DeletePolicies{Policies: own}, false
	default:
		return nil, apierrors.IsForbidden(result.Err) || !d.failed(result.Err)
	}
}

// poolRemains reports whether the removal is to delete a pool that is still there.
func (d *decider) poolRemains() bool {
	if d.spec.Pool == nil || d.Cluster == nil || len(d.status.Pools) == 0 {
		return false
	}
	pool, planned := d.Cluster.Pool(d.status.Pools[0].Name), d.status.Pools[0].Object
	// A layer's pool has no object while its size is zero.
	return pool != nil && (pool.Object.UID == planned.UID || pool.Object.UID == "" || planned.UID == "")
}
