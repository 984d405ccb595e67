package removal

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

// commit has the platform delete the machines that are ready, pool by pool.
func (p *pass) commit(ctx context.Context) error {
	if p.Spec.Action == v1.ActionAdopt {
		return p.handBack(ctx)
	}
	if !p.Spec.Action.Deletes() {
		return nil
	}
	err := p.openCommits(ctx)
	for i := range p.Status.Pools {
		if pool := &p.Status.Pools[i]; pool.Commit != nil && !p.unsaved {
			err = errors.Join(err, p.advance(ctx, pool))
		}
	}
	return err
}

// openCommits records each batch before the first write to its pool, so that a crash leaves nothing unaccounted for.
func (p *pass) openCommits(ctx context.Context) error {
	ready := p.where(func(t *target) bool { return p.ready(t) && !t.machine.Deleting && !inCommit(&p.Status, t.UID) })
	if ready = p.pastSetbacks(ctx, ready); len(ready) == 0 {
		return nil
	}
	defer p.lockCluster(p.cluster.Key)()
	peers, err := p.peers(ctx, false)
	if err != nil || p.moreDoomed(peers) {
		return err
	}
	p.sortByUrgency(ready)
	for i := range p.Status.Pools {
		pool := &p.Status.Pools[i]
		batch := p.batch(pool, slices.DeleteFunc(slices.Clone(ready), func(t *target) bool { return t.Pool != pool.Name }), peers)
		if len(batch) == 0 {
			continue
		}
		pool.Commit = &v1.Commit{Machines: uids(batch)}
		if pool.Siblings == nil {
			pool.Siblings = p.siblings(pool.Name)
		}
		if seen := p.cluster.Pool(pool.Name); seen != nil && pool.Subtracted == 0 {
			pool.SizeBefore = seen.Desired
		}
	}
	return p.save(ctx)
}

// batch picks which of a pool's ready machines go now.
func (p *pass) batch(pool *v1.PoolStatus, ready []*target, peers []v1.NodeRemoval) []*target {
	hold := func(wait fleet.Wait) []*target {
		for _, t := range ready {
			t.wait(wait)
		}
		return nil
	}
	switch {
	case len(ready) == 0:
		return nil
	case pool.Commit != nil:
		return hold(fleet.Wait{For: "waiting for the pool's earlier deletions"})
	case len(ready) < len(p.groupOf(ready[0])):
		return hold(fleet.Wait{For: "waiting until the others of pool " + pool.Name + " are drained"})
	}
	if wait := p.awaitVitalTurn(p.firstInLine(ready), peers); wait.Waiting() {
		return hold(wait)
	}
	if first := p.firstInLine(ready); fleet.IsControlPlaneOrEtcd(first.roles) && len(p.groupOf(first)) == 1 {
		return []*target{first}
	}
	return ready
}

// firstInLine prefers the machine that already holds the cluster's turn.
func (p *pass) firstInLine(ready []*target) *target {
	if len(p.groupOf(ready[0])) > 1 {
		return ready[0]
	}
	return ready[max(slices.IndexFunc(ready, func(t *target) bool { return hadTurn(t.MachineStatus) }), 0)]
}

// advance takes a pool's commit as far as it goes in this pass.
func (p *pass) advance(ctx context.Context, pool *v1.PoolStatus) error {
	if p.cluster == nil {
		pool.Commit = nil
		return p.save(ctx)
	}
	var batch []*target
	for _, uid := range pool.Commit.Machines {
		batch = append(batch, p.where(func(t *target) bool { return t.UID == uid })...)
	}
	platform := p.cluster.Via // a fresh read may find the cluster gone
	floor, err := p.floor(ctx, batch[0])
	if err != nil {
		return err
	}
	_, setBack := p.memory.setbacks[pool.Name]
	order := &fleet.Commit{Removal: p.owner(), Cluster: p.cluster.Key, Pool: pool.Object, Shrink: p.Spec.Action.Shrinks(),
		Floor: floor, Current: p.current, Permit: p.permit, Next: p.next,
		// Rather than keep a pool paused for a machine that is no longer ready, start over when it is.
		Abandon: setBack || p.stopping() != nil || p.unreachable != nil || p.world != nil && slices.ContainsFunc(batch, func(t *target) bool {
			return t.State.Reversible() && t.machine != nil && !p.ready(t)
		})}
	for _, t := range batch {
		order.Machines = append(order.Machines, t.MachineRef)
		if t.machine != nil && (!t.settings.Drain || t.PodsLeft > 0 && p.timedOut(t, v1.OnTimeoutProceed)) {
			order.Undrained = append(order.Undrained, t.UID)
		}
	}

	if !pool.Commit.Settled {
		progress, err := p.tryCommit(ctx, pool, order)
		if p.unsaved {
			return err
		}
		p.limitFailures(batch, progress, err)
		crossed := p.where(func(t *target) bool { return t.State.Reversible() && slices.Contains(progress.Committed, t.UID) })
		if err = errors.Join(err, p.move(ctx, v1.StateDeleting, crossed...)); err != nil || progress.Wait.Waiting() {
			for _, t := range batch {
				t.wait(progress.Wait)
			}
			return err
		}
		if err := p.settle(ctx, pool, batch, progress); err != nil {
			return err
		}
	}
	if err := platform.Release(ctx, order); err != nil {
		return err
	}
	pool.Commit = nil
	return p.save(ctx)
}

func (p *pass) floor(ctx context.Context, t *target) (int32, error) {
	pool := p.cluster.Pool(t.Pool)
	if pool == nil {
		return 0, nil
	}
	peers, err := p.peers(ctx, false)
	return plan.Floor(p.cluster, pool, p.policyOf(t), slices.Concat(p.Spec.Allow, p.waivedSince(t, peers))), err
}

// commitWait is a routine wait of a commit, and what it was seen under.
type commitWait struct {
	revision uint64
	record   string
	abandon  bool
	wait     fleet.Wait
	// period has the pool read again now and then, in case the cache has missed something.
	period time.Time
}

// tryCommit spares the platform's live reads while a commit waits for its pool
// and the cache shows no change there. Every change in the cluster causes a pass.
func (p *pass) tryCommit(ctx context.Context, pool *v1.PoolStatus, order *fleet.Commit) (fleet.Progress, error) {
	seen := p.cluster.Pool(pool.Name)
	if seen == nil || fleet.IsControlPlaneOrEtcd(seen.Roles) {
		return p.cluster.Via.Commit(ctx, order)
	}
	last, known := p.memory.waits[pool.Name]
	now := commitWait{revision: seen.Revision, record: milestones(&p.Status), abandon: order.Abandon, wait: last.wait, period: p.now.Truncate(requeueEvery)}
	if known && reflect.DeepEqual(now, last) {
		return fleet.Progress{Wait: last.wait}, nil
	}
	delete(p.memory.waits, pool.Name)
	progress, err := p.cluster.Via.Commit(ctx, order)
	if now.wait = progress.Wait; err == nil && now.wait.Waiting() && now.wait.Cause == "" {
		p.memory.waits[pool.Name] = now
	}
	return progress, err
}

// settle records the decrement. Only then may the platform remove its markers.
func (p *pass) settle(ctx context.Context, pool *v1.PoolStatus, batch []*target, progress fleet.Progress) error {
	deleted := slices.DeleteFunc(slices.Clone(batch), func(t *target) bool { return t.State.Reversible() })
	if p.Spec.Action.Shrinks() && int(progress.Subtracted) < len(deleted) && !progress.PoolGoing {
		if err := p.stop(ctx, reasonNotCounted, fmt.Sprintf("pool %s was lowered by only %d for %s: %s",
			pool.Name, progress.Subtracted, labels(deleted), progress.Shortfall)); err != nil {
			return err
		}
	}
	if progress.PoolGoing && len(deleted) < len(batch) {
		if err := p.stop(ctx, reasonTaken, "someone else is deleting pool "+pool.Name); err != nil {
			return err
		}
	}
	if progress.Absorbed > 0 {
		p.note(corev1.EventTypeWarning, "ScaleDownAbsorbed", fmt.Sprintf(
			"someone else lowered pool %s meanwhile, and both decrements would have passed a guard, so theirs counts for %s", pool.Name, labels(deleted)))
	}
	pool.Commit.Settled = true
	pool.Subtracted += progress.Subtracted
	return p.save(ctx)
}

// siblingKey is enough of a UID to tell a pool's machines apart, and keeps the status small.
func siblingKey(uid types.UID) string { return string(uid[:min(len(uid), 13)]) }

func (p *pass) siblings(pool string) map[string]string {
	siblings := map[string]string{}
	ours := uids(p.targets)
	for _, m := range p.cluster.MachinesOf(pool) {
		if !m.Deleting && !slices.Contains(ours, m.UID) {
			siblings[siblingKey(m.UID)] = fleet.DisplayName(m.MachineRef)
		}
	}
	return siblings
}

func labels(targets []*target) string {
	names := make([]string, len(targets))
	for i, t := range targets {
		names[i] = t.label()
	}
	return text.List(names)
}
