package lifecycle

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/gate"
)

// openCommits records each pool's batch before the first write to that pool, so that a crash leaves nothing unaccounted for.
func (d *decider) openCommits() (action Action) {
	ready := d.where(func(t *target) bool { return d.ready(t) && !t.Machine.Deleting && !gate.InCommit(d.status, t.UID) })
	if len(ready) == 0 || d.disruptedSinceInspection() {
		return nil
	}
	d.sortByUrgency(ready)
	for i := range d.status.Pools {
		pool := &d.status.Pools[i]
		inPool := filter(ready, func(t *target) bool { return t.Pool == pool.Name })
		if len(inPool) == 0 {
			continue
		}
		if probe, setBack := d.stillSetBack(pool, inPool); probe != nil && action == nil {
			return probe
		} else if setBack {
			continue
		}
		batch, wait := d.batch(pool, inPool)
		switch {
		case wait.Waiting():
			waitAll(inPool, wait)
		case d.Results.Release[pool.Name] != nil:
			// This reconcile's results for the pool are those of its last commit.
			d.wake(d.Now)
		case !d.Locked:
			return Lock{}
		default:
			d.openCommit(pool, batch)
			action = d.save()
		}
	}
	return action
}

func (d *decider) openCommit(pool *v1.PoolStatus, batch []*target) {
	pool.Commit = &v1.Commit{Machines: uids(batch)}
	// By the cache here, since the last check may be another removal's to make.
	for _, t := range batch {
		d.recordDeletion(t, d.Workload.PodsOn(t.Node))
	}
	d.share(poolCommit{pool, batch})
	if pool.Siblings == nil {
		pool.Siblings = d.siblings(pool.Name)
	}
	if seen := d.Cluster.Pool(pool.Name); seen != nil && pool.Subtracted == 0 {
		pool.SizeBefore = seen.Desired
	}
}

// batch picks which of a pool's ready machines go now, or says why none does.
func (d *decider) batch(pool *v1.PoolStatus, ready []*target) ([]*target, fleet.Wait) {
	atomic := len(d.view().AtomicBatch(d.Removal, ready[0].MachineStatus))
	switch {
	case pool.Commit != nil:
		return nil, fleet.Wait{For: "waiting for the pool's earlier deletions"}
	case len(ready) < atomic:
		return nil, fleet.Wait{For: "waiting until the others of pool " + pool.Name + " are drained"}
	}
	first := ready[0]
	// A member that is admitted already holds the others back, so it must go first.
	if i := slices.IndexFunc(ready, func(t *target) bool { return gate.Admitted(t.MachineStatus) }); i >= 0 && atomic == 1 {
		first = ready[i]
	}
	if wait := gate.MayDelete(d.view(), first.Candidate); wait.Waiting() {
		return nil, wait
	}
	if fleet.IsControlPlaneOrEtcd(first.Roles) && atomic == 1 {
		return []*target{first}, fleet.Wait{}
	}
	return ready, fleet.Wait{}
}

// siblingKey is enough of a UID to tell a pool's machines apart, and keeps the status small.
func siblingKey(uid types.UID) string { return string(uid[:min(len(uid), 13)]) }

func (d *decider) siblings(pool string) map[string]string {
	siblings := map[string]string{}
	ours := uids(d.targets)
	for _, m := range d.Cluster.MachinesOf(pool) {
		if !m.Deleting && !slices.Contains(ours, m.UID) {
			siblings[siblingKey(m.UID)] = fleet.DisplayName(m.MachineRef)
		}
	}
	return siblings
}
