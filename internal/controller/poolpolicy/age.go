package poolpolicy

import (
	"context"
	"errors"
	"fmt"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/rotation"
)

// rotateByAge creates a rotation for each pool that has a machine past its policy's maxAge.
func (r *Reconciler) rotateByAge(ctx context.Context, c *fleet.Cluster, policies []v1.PoolPolicy) (err error) {
	for _, pool := range c.Pools {
		governing := policy.Governing(policies, c.Key, pool)
		if governing.Spec.MaxAge == nil {
			continue
		}
		existing, listErr := r.rotations(ctx, c.Namespace)
		if listErr != nil {
			return listErr
		}
		due, askAgain := rotation.ByAge(c, pool, governing, existing, time.Now())
		if !askAgain.IsZero() {
			r.queue.AddAfter(ctrl.Request{NamespacedName: c.Key}, time.Until(askAgain))
		}
		if due == nil {
			continue
		}
		if createErr := client.IgnoreAlreadyExists(r.live.Create(ctx, due)); createErr != nil {
			err = errors.Join(err, fmt.Errorf("rotating pool %s by age: %w", pool.Name, createErr))
		}
		// Another pool's may have to wait for this one, which the cache does not show yet.
		break
	}
	return err
}
