package request

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

// AwaitGrowth waits until a pool has the machines that a growth has added, and they are ready. It fails if one cannot be provisioned.
func (s *Session) AwaitGrowth(ctx context.Context, g *Growth, onProgress func(ready int32)) error {
	return wait.PollUntilContextCancel(ctx, time.Second, false, func(ctx context.Context) (bool, error) {
		c, err := s.Fleet.Cluster(ctx, g.cluster.Key, false)
		if err != nil {
			return false, nil // the next poll asks again
		}
		if c == nil || c.Pool(g.Pool.Name) == nil {
			return false, fmt.Errorf("pool %s is gone", g.Pool.Name)
		}
		var ready, made int32
		for _, m := range c.MachinesOf(g.Pool.Name) {
			switch {
			case g.cluster.Machine(m.UID) != nil, m.Deleting:
				continue
			case m.Failure != nil:
				return false, fmt.Errorf("the new machine %s cannot be provisioned: %s; the pool keeps its new size", fleet.DisplayName(m.MachineRef), text.Clip(m.Failure.Reason(), 500))
			case plan.Healthy(m, nil):
				ready++
			}
			made++
		}
		onProgress(min(ready, g.By))
		if size := c.Pool(g.Pool.Name).Desired; made < g.By && int32(len(c.MachinesOf(g.Pool.Name))) == size && !c.Pool(g.Pool.Name).Resizing {
			return false, fmt.Errorf("someone has lowered pool %s to %d meanwhile", g.Pool.Name, size)
		}
		return ready >= g.By, nil
	})
}
