package removal

import (
	"context"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// leavesWithCluster reports whether a target's object is being deleted by a move to another management cluster.
// A move pauses the cluster first, and the platform itself deletes nothing of a paused one.
func (p *pass) leavesWithCluster(t *target) bool {
	if t.machine != nil {
		return t.machine.Moving && t.State.InFlight()
	}
	return p.memory.paused && (t.State.Reversible() || (t.State == v1.StateDeleting && p.stoppedByMove()))
}

func (p *pass) observeMove(ctx context.Context) error {
	if len(p.where(p.leavesWithCluster)) == 0 {
		return nil
	}
	return p.stop(ctx, reasonMoved, "cluster "+p.Spec.Cluster+" has moved to another management cluster, so ask there again")
}

func (p *pass) stoppedByMove() bool {
	stop := p.stopping()
	return stop != nil && stop.Reason == reasonMoved
}

// nodesRemain reports whether there are nodes to restore. A cluster that has moved keeps them.
func (p *pass) nodesRemain() bool { return !p.dissolving() || (p.stoppedByMove() && p.conn != nil) }
