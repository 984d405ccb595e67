package lifecycle

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
)

// commit has the platform delete the machines that are ready, pool by pool. For each pool
// that is: record the batch, Prepare, Recheck, Commit, record the decrement, and Release.
func (d *decider) commit() Action {
	if action := d.openCommits(); action != nil {
		return action
	}
	for i := range d.status.Pools {
		pool := &d.status.Pools[i]
		if pool.Commit == nil {
			continue
		}
		if action := d.advance(poolCommit{pool, d.withUIDs(pool.Commit.Machines)}); action != nil {
			return action
		}
	}
	return nil
}

// poolCommit is an open commit, with its machines in the order in which they go.
type poolCommit struct {
	*v1.PoolStatus
	batch []*target
}

func (c poolCommit) hasUndeleted() bool {
	return slices.ContainsFunc(c.batch, (*target).reversible) || len(c.undeletedGuests()) > 0
}

func (d *decider) advance(c poolCommit) Action {
	switch {
	case d.Cluster == nil:
		c.Commit = nil
		return d.save()
	case c.Commit.Host != "":
		return d.followHost(c)
	case c.Commit.Gathering:
		return d.gather(c)
	case c.Commit.Settled:
		return d.release(c)
	}
	prepared, committed := d.Results.Prepare[c.Name], d.Results.Commit[c.Name]
	switch {
	case committed != nil:
		return d.afterCommit(c, committed)
	case prepared == nil && d.stillWaits(c):
		return nil
	case d.abandons(c) || !c.hasUndeleted():
		return Commit{Pool: c.Name, Order: d.order(c)}
	case prepared == nil:
		return Prepare{Pool: c.Name, Order: d.order(c)}
	case prepared.Err != nil || prepared.Wait.Waiting():
		action, _ := d.recordProgress(c, prepared)
		return action
	case len(prepared.Ready) == 0:
		return Commit{Pool: c.Name, Order: d.order(c)}
	}
	return d.permit(c, prepared.Ready)
}

func (d *decider) afterCommit(c poolCommit, attempt *Attempt) Action {
	action, done := d.recordProgress(c, attempt)
	switch {
	case action != nil:
		return action
	case done:
		return d.settle(c, attempt.Progress)
	case attempt.Next != "" && attempt.Err == nil && !slices.Contains(attempt.Permitted, attempt.Next):
		return d.permitNext(c, attempt.Next)
	}
	return nil
}

// order is what the platform is asked for. It permits no deletion.
func (d *decider) order(c poolCommit) fleet.Commit {
	order := fleet.Commit{Removal: d.owner(), Cluster: d.Cluster.Key, Pool: c.Object, Machines: refs(c.batch), Shrink: d.lowersSize(c.Name), Abandon: d.abandons(c)}
	waived := d.waived(c.batch[0], d.Peers)
	for _, g := range c.Commit.Guests {
		order.Machines, waived = append(order.Machines, g.MachineRef), nil // one removal's waiver does not hold for another
	}
	if pool := d.Cluster.Pool(c.Name); pool != nil {
		order.Floor = plan.Floor(d.Cluster, pool, d.policyOf(c.batch[0]), waived)
	}
	for _, t := range c.batch {
		leavesPods := !t.settings.Drain || (t.PodsLeft > 0 && d.timedOut(t, v1.OnTimeoutProceed))
		if t.Machine != nil && leavesPods {
			order.Undrained = append(order.Undrained, t.UID)
		}
	}
	for _, m := range order.Machines {
		if d.Workload != nil && d.Workload.NodeOf(m) == nil && !slices.Contains(order.Undrained, m.UID) {
			order.Nodeless = append(order.Nodeless, m.UID)
		}
	}
	return order
}

// lowersSize reports whether a deletion comes off a pool's size. A pool that has none is smaller by the deletion alone.
func (d *decider) lowersSize(name string) bool {
	pool := d.Cluster.Pool(name)
	return d.spec.Action.Shrinks() && (pool == nil || pool.Size.Supported())
}

// abandons reports whether a commit is to delete no further machine. Rather than keep
// a pool paused for a machine that is no longer ready, it starts over when that is.
func (d *decider) abandons(c poolCommit) bool {
	if _, setBack := d.Memory.setbacks[c.Name]; setBack || d.stopping() != nil || d.Unreachable != nil || d.guestWithdrew(c, d.Peers) {
		return true
	}
	return d.Workload != nil && slices.ContainsFunc(c.batch, func(t *target) bool { return t.reversible() && t.Machine != nil && !d.ready(t) })
}

// recordProgress notes which machines are past their point of no return, and reports whether the platform is done.
func (d *decider) recordProgress(c poolCommit, attempt *Attempt) (action Action, done bool) {
	d.limitFailures(c, attempt.Progress, attempt.Err)
	crossed := filter(c.batch, func(t *target) bool { return t.reversible() && slices.Contains(attempt.Committed, t.UID) })
	if guests := c.markGuestsDeleted(attempt.Committed); guests || len(crossed) > 0 {
		d.move(v1.StateDeleting, crossed...)
		return d.save(), false
	}
	if attempt.Wait.Waiting() {
		waitAll(c.batch, attempt.Wait)
	}
	if last, asked := d.Memory.commitWaits[c.Name]; asked && attempt.Err == nil && attempt.Wait.Cause == "" {
		last.wait = attempt.Wait
		d.Memory.commitWaits[c.Name] = last
	}
	return nil, !d.failed(attempt.Err) && !attempt.Wait.Waiting()
}

// commitWait is a routine wait of a commit, and what the cache showed when the platform was asked.
type commitWait struct {
	seen commitView
	wait fleet.Wait
}

type commitView struct {
	revision   uint64
	milestones string
	abandon    bool
	// period has the pool read again now and then, in case the cache has missed something.
	period int64
}

// stillWaits spares the platform's live reads while a commit waits for its pool, and the
// cache shows no change there. Every change in the cluster causes a reconcile.
func (d *decider) stillWaits(c poolCommit) bool {
	pool := d.Cluster.Pool(c.Name)
	if pool == nil || fleet.IsControlPlaneOrEtcd(pool.Roles) {
		return false
	}
	seen := commitView{revision: pool.Revision, milestones: Milestones(d.status), abandon: d.abandons(c), period: d.Now.Unix() / int64(ResyncEvery/time.Second)}
	if last := d.Memory.commitWaits[c.Name]; last.seen == seen && last.wait.Waiting() {
		waitAll(c.batch, last.wait)
		return true
	}
	d.Memory.commitWaits[c.Name] = commitWait{seen: seen}
	return false
}

// settle records the decrement. Only then may the platform remove its markers.
func (d *decider) settle(c poolCommit, progress fleet.Progress) Action {
	deleted := filter(c.batch, func(t *target) bool { return !t.reversible() })
	subtracted := d.creditGuests(c, progress, int32(len(deleted)))
	switch {
	case progress.PoolGoing && len(deleted) < len(c.batch):
		d.stop(reasonTaken, "someone else is deleting pool "+c.Name)
	case !progress.PoolGoing && d.lowersSize(c.Name) && int(subtracted) < len(deleted):
		d.stop(reasonNotCounted, fmt.Sprintf("pool %s was lowered by only %d for %s: %s", c.Name, subtracted, names(deleted), progress.Shortfall))
	}
	if progress.Absorbed > 0 {
		d.event(corev1.EventTypeWarning, "ScaleDownAbsorbed", fmt.Sprintf(
			"someone else lowered pool %s meanwhile, and both decrements would have passed a guard, so theirs counts for %s", c.Name, names(deleted)))
	}
	delete(d.Memory.released, c.Name)
	c.Commit.Settled = true
	c.Subtracted += subtracted
	return d.save()
}

func (d *decider) release(c poolCommit) Action {
	switch result := d.Results.Release[c.Name]; {
	case d.Memory.released[c.Name]:
	case result == nil:
		return Release{Pool: c.Name, Order: d.order(c)}
	case d.failed(result.Err):
		return nil
	}
	d.Memory.released[c.Name] = true
	if guest := d.guestBehind(c); guest != nil {
		waitAll(c.batch, fleet.Wait{For: "waiting for removal " + guest.Name + " to record its part of the commit"})
		return nil
	}
	c.Commit = nil
	return d.save()
}
