package standalone

import (
	"context"
	"sync"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// keepFor is how long a read of the cluster stands in for a watch, which the account may not have.
const keepFor = 5 * time.Second

// inventory implements fleet.Platform for the one cluster of a drain.
type inventory struct {
	fleet.Remover
	source fleet.Fleet

	mu      sync.Mutex
	cluster *fleet.Cluster
	readAt  time.Time
}

func (i *inventory) Clusters(ctx context.Context, q fleet.Query) ([]*fleet.Cluster, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !q.Cached || time.Since(i.readAt) > keepFor {
		c, err := i.source.Cluster(ctx, i.cluster.Key, false)
		if c == nil {
			return nil, err
		}
		c.Driver.Maintainer = shieldsOnly{c.Driver.Maintainer, c}
		i.cluster, i.readAt = c, time.Now()
	}
	return []*fleet.Cluster{i.cluster}, nil
}

func (*inventory) Watch(context.Context, []string, func(fleet.Key)) error { return nil }

// shieldsOnly records a maintenance only where that keeps the platform from taking the node.
// No operator is there to take the record off again after `kubectl uncordon`.
type shieldsOnly struct {
	fleet.Maintainer
	cluster *fleet.Cluster
}

func (s shieldsOnly) SetMaintenance(ctx context.Context, cluster fleet.Key, ref v1.MachineRef, from, to *v1.Maintenance) error {
	if m := s.cluster.Machine(ref.UID); m == nil || m.Shield == "" {
		return nil
	}
	return s.Maintainer.SetMaintenance(ctx, cluster, ref, from, to)
}
