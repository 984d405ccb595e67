package fleet

import (
	"context"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Grower is a platform whose pools a rotation can grow. Each method reads past every cache, and is safe to repeat after a crash.
type Grower interface {
	// Grow brings what the rotation has added to a pool's size to Total, and returns what it has added
	// then. That is not Total if the order is abandoned, or the new size would pass Max or cost a machine.
	Grow(ctx context.Context, g *Growth) (int32, error)
	// ReleaseGrowth takes the rotation's marker off the pool.
	ReleaseGrowth(ctx context.Context, g *Growth) error
}

// Growth is a rotation's order for one pool.
type Growth struct {
	Rotation Owner
	Cluster  Key
	Pool     v1.ObjectRef
	// Total counts all of the rotation's batches, so that one marker tells which of them are written.
	Total int32
	Max   *int32
	// Abandon changes no size, and keeps a write that is still on its way from landing.
	Abandon bool
	// Current is as Commit's.
	Current func(context.Context) error
}
