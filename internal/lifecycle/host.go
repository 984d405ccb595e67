package lifecycle

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/gate"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

// A pool has one commit at a time, so the removals that are ready meanwhile share the next. The first of them is its
// host, and the rest are guests (guest.go). To the platform it is one commit of the host's, so its protocol is the same.

const (
	// largestSharedCommit bounds what guests add to their host's status.
	largestSharedCommit = 200
	// sharedAttempts is how many shared commits may fail a removal before it commits alone, which shows whose fault that was.
	sharedAttempts = 2
	// gatherFor is how long a host waits for the rest of a burst of requests, and gatherEvery how often it looks.
	gatherFor, gatherEvery = 15 * time.Second, 200 * time.Millisecond
)

// share makes a new commit a guest or a host, if its pool is busy or others are about to join.
func (d *decider) share(c poolCommit) {
	if !d.mayShare(c) {
		return
	}
	for _, peer := range d.commitsBeside(c, d.Peers) {
		if peer.Gathering && len(peer.Machines)+len(d.offersTo(peer.of.UID, c))+len(c.batch) <= largestSharedCommit {
			c.Commit.Host = peer.of.UID
			return
		}
	}
	c.Commit.Gathering = d.poolHolder(c) != nil || d.expectsGuests(c)
}

// mayShare is true of the plain case: workers that were drained, and take nothing down with them.
func (d *decider) mayShare(c poolCommit) bool {
	if d.spec.Action != v1.ActionRemove || !d.lowersSize(c.Name) || len(d.targets) > largestSharedCommit || d.Memory.failedShares[c.Name] >= sharedAttempts || d.rollingOut(c) {
		return false
	}
	return !slices.ContainsFunc(c.batch, func(t *target) bool {
		plain := !fleet.IsControlPlaneOrEtcd(t.Roles) && t.settings.Drain && d.detached(t) && t.PodsLeft == 0
		return !plain || d.takesGuardedPod(t, LiveNode{Node: t.NodeObject, Pods: d.Workload.PodsOn(t.Node)})
	})
}

// rollingOut rules sharing out. The guard rollout counts only one removal's machines, so it must see the decrement of the one before.
func (d *decider) rollingOut(c poolCommit) bool {
	pool := d.Cluster.Pool(c.Name)
	return pool == nil || pool.RollingOut || pool.OutdatedSlack != nil
}

// takesGuardedPod rules sharing out. Only a removal's own drain judges a PodDisruptionBudget, and only its own record can tell of an override.
func (d *decider) takesGuardedPod(t *target, node LiveNode) bool {
	return slices.ContainsFunc(d.podsLeft(t, node), verdict.Pod.Guarded)
}

// peerCommit is another removal's open commit.
type peerCommit struct {
	*v1.Commit
	of *v1.NodeRemoval
}

// commitsBeside returns the commits in the same pool, of the peers that lower its size.
func (d *decider) commitsBeside(c poolCommit, peers []v1.NodeRemoval) (commits []peerCommit) {
	for i := range peers {
		peer := &peers[i]
		if peer.Spec.Cluster != d.spec.Cluster || peer.Status.Phase != v1.PhaseRunning || !peer.Spec.Action.Shrinks() {
			continue
		}
		for _, pool := range peer.Status.Pools {
			if pool.Commit != nil && pool.Object == c.Object {
				commits = append(commits, peerCommit{pool.Commit, peer})
			}
		}
	}
	return commits
}

// poolHolder returns a removal whose commit has the pool, or is asking the platform for it.
func (d *decider) poolHolder(c poolCommit) *v1.NodeRemoval {
	for _, peer := range d.commitsBeside(c, d.Peers) {
		if peer.Host == "" && !peer.Gathering && !peer.Settled {
			return peer.of
		}
	}
	return nil
}

// expectsGuests reports whether other requests are a moment behind this one: new ones, and those for empty nodes of the pool.
// Each commit has the pool's controllers go over all its machines, so one large commit ends sooner than many small ones.
func (d *decider) expectsGuests(c poolCommit) bool {
	if !d.Now.Before(c.batch[0].Since(v1.StateDetaching).Add(gatherFor)) {
		return false
	}
	for i := range d.Peers {
		peer := &d.Peers[i]
		if peer.Spec.Cluster != d.spec.Cluster || peer.Spec.Action != v1.ActionRemove || peer.Spec.DryRun || peer.Spec.Cancel || peer.Status.Phase.Finished() {
			continue
		}
		// One that is old, or blocked, waits for something else.
		if d.Now.Sub(peer.CreationTimestamp.Time) > gatherFor || meta.IsStatusConditionTrue(peer.Status.Conditions, v1.ConditionBlocked) {
			continue
		}
		if peer.Status.Phase != v1.PhaseRunning || slices.ContainsFunc(peer.Status.Machines, func(m v1.MachineStatus) bool {
			return m.Pool == c.Name && m.Admitted && m.PodsTotal == 0 && m.State.Reversible() && !gate.InCommit(&peer.Status, m.UID)
		}) {
			return true
		}
	}
	return false
}

// offersTo returns the machines that other removals want a host to delete.
func (d *decider) offersTo(host types.UID, c poolCommit) []v1.Guest {
	return offers(host, d.commitsBeside(c, d.Peers))
}

func offers(host types.UID, commits []peerCommit) (guests []v1.Guest) {
	for _, peer := range commits {
		if peer.Host != host || peer.Leaving {
			continue
		}
		for _, m := range peer.of.Status.Machines {
			if slices.Contains(peer.Machines, m.UID) {
				guests = append(guests, v1.Guest{MachineRef: m.MachineRef, Removal: peer.of.UID})
			}
		}
	}
	return guests
}

// gather waits for the pool, and then closes the list of guests. Until it has, the platform knows nothing of the commit.
func (d *decider) gather(c poolCommit) Action {
	switch holder := d.poolHolder(c); {
	case d.withdraws(c):
		c.Commit = nil
	case holder != nil:
		d.awaitPeer(c, holder, "waiting for removal "+holder.Name+" to finish with the pool")
		return nil
	case d.expectsGuests(c) && len(c.batch)+len(d.offersTo(d.Removal.UID, c)) < largestSharedCommit:
		waitAll(c.batch, fleet.Wait{For: "waiting for the requests that came with it, to share one commit"})
		d.wake(d.Now.Add(gatherEvery))
		return nil
	case !d.Locked:
		return Lock{}
	default:
		c.Commit.Gathering, c.Commit.Guests = false, d.offersTo(d.Removal.UID, c)
	}
	return d.save()
}

// withdraws reports whether a commit that has not begun is no longer wanted as it is.
func (d *decider) withdraws(c poolCommit) bool {
	return d.abandons(c) || slices.ContainsFunc(c.batch, func(t *target) bool { return t.Machine == nil || t.Machine.Deleting })
}

// awaitPeer shows what holds up the commit of the removal that this one waits for, if anything does.
func (d *decider) awaitPeer(c poolCommit, peer *v1.NodeRemoval, message string) {
	waitAll(c.batch, fleet.Wait{For: message})
	for _, m := range peer.Status.Machines {
		if m.Pool == c.Name && len(m.Blockers) > 0 && gate.InCommit(&peer.Status, m.UID) {
			for _, t := range c.batch {
				t.blockers = append(t.blockers, m.Blockers...)
			}
			return
		}
	}
}

// undeletedGuests returns the guests' machines that are not past their point of no return.
func (c poolCommit) undeletedGuests() []v1.Guest {
	return filter(c.Commit.Guests, func(g v1.Guest) bool { return !g.Deleted })
}

// guestWithdrew reports whether a guest no longer wants one of its machines deleted.
func (d *decider) guestWithdrew(c poolCommit, peers []v1.NodeRemoval) bool {
	undeleted := c.undeletedGuests()
	if len(undeleted) == 0 {
		return false
	}
	offered := offers(d.Removal.UID, d.commitsBeside(c, peers))
	return slices.ContainsFunc(undeleted, func(g v1.Guest) bool {
		return !slices.ContainsFunc(offered, func(offer v1.Guest) bool { return offer.UID == g.UID && offer.Removal == g.Removal })
	})
}

// checkGuests makes each guest's own last check for it, under its own settings and waivers. It returns the guests that it has read.
func (d *decider) checkGuests(c poolCommit, ready []types.UID, check *RecheckResult) (guests []*v1.NodeRemoval, passed bool) {
	if len(c.Commit.Guests) > 0 && (d.rollingOut(c) || d.guestWithdrew(c, check.Peers)) {
		return nil, false
	}
	machines := map[types.UID][]types.UID{}
	for _, g := range c.Commit.Guests {
		if slices.Contains(ready, g.UID) {
			machines[g.Removal] = append(machines[g.Removal], g.UID)
		}
	}
	for i := range check.Peers {
		uids := machines[check.Peers[i].UID]
		if uids == nil {
			continue
		}
		if !d.guestPasses(i, uids, check) {
			return nil, false
		}
		guests = append(guests, &check.Peers[i])
	}
	return guests, true
}

func (d *decider) guestPasses(peer int, machines []types.UID, check *RecheckResult) bool {
	its := *check
	its.Peers = slices.Clone(check.Peers)
	its.Peers[peer] = *d.Removal
	// A guest withdraws when its own drain finds a pod, and verifyEmpty asks the API server in any case.
	drained := &Inspection{Targets: map[types.UID]*drain.Target{}}
	for _, uid := range machines {
		drained.Targets[uid] = &drain.Target{}
	}
	guest := newDecider(Observation{Removal: &check.Peers[peer], Now: d.Now, Cluster: d.Cluster, Policies: d.Policies, Workload: d.Workload,
		Results: Results{InspectDrain: drained}})
	targets := guest.withUIDs(machines)
	if guest.cancelled() || guest.edit != nil || !guest.stillReady(targets, &its) || guest.rerunGuards(targets, &its) != nil {
		return false
	}
	if _, empty := guest.verifyEmpty(targets, &its.Pods); !empty {
		return false
	}
	// A missing Node must be on the guest's own record, so that guest has to commit alone.
	return !slices.ContainsFunc(targets, func(t *target) bool { return t.NodeMissing || guest.takesGuardedPod(t, its.Pods.Nodes[t.UID]) })
}

// markGuestsDeleted reports whether more of the guests' machines are past their point of no return.
func (c poolCommit) markGuestsDeleted(committed []types.UID) (marked bool) {
	for i := range c.Commit.Guests {
		if g := &c.Commit.Guests[i]; !g.Deleted && slices.Contains(committed, g.UID) {
			g.Deleted, marked = true, true
		}
	}
	return marked
}

// creditGuests shares the decrement out, to the host's own machines first, and returns the host's part.
func (d *decider) creditGuests(c poolCommit, progress fleet.Progress, ownDeleted int32) int32 {
	if len(c.Commit.Guests) == 0 {
		return progress.Subtracted
	}
	if len(progress.Committed) == 0 {
		d.Memory.failedShares[c.Name]++
	}
	own := min(progress.Subtracted, ownDeleted)
	left := progress.Subtracted - own
	for i := range c.Commit.Guests {
		switch g := &c.Commit.Guests[i]; {
		case !g.Deleted:
		case left > 0:
			g.Subtracted = true
			left--
		case !progress.PoolGoing:
			c.Commit.Shortfall = progress.Shortfall
		}
	}
	return own
}

// guestBehind returns a guest that has yet to record the deletion of its machine. The host's commit is its only record until then.
func (d *decider) guestBehind(c poolCommit) *v1.NodeRemoval {
	for i := range d.Peers {
		peer := &d.Peers[i]
		for _, g := range c.Commit.Guests {
			if !g.Deleted || g.Removal != peer.UID || peer.Status.Phase != v1.PhaseRunning {
				continue
			}
			unaware := slices.ContainsFunc(peer.Status.Machines, func(m v1.MachineStatus) bool { return m.UID == g.UID && m.State.Reversible() })
			if unaware || gate.InCommit(&peer.Status, g.UID) {
				return peer
			}
		}
	}
	return nil
}
