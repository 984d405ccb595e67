package lifecycle

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// followHost is the commit of a removal whose machines another one deletes. It never calls the platform.
func (d *decider) followHost(c poolCommit) Action {
	host, listed := d.hostOf(c, d.Peers)
	crossed := filter(c.batch, func(t *target) bool {
		return t.reversible() && slices.ContainsFunc(listed, func(g v1.Guest) bool { return g.UID == t.UID && g.Deleted })
	})
	if len(crossed) > 0 {
		return d.move(v1.StateDeleting, crossed...)
	}
	unlisted, spared := len(listed) == 0, hostSkipped(host, listed)
	switch {
	case !unlisted && host.Settled && !spared:
		return d.settleAsGuest(c, host.Shortfall, listed)
	case c.Commit.Leaving && (unlisted || spared):
		return d.leaveHost(c)
	case c.Commit.Leaving:
	case spared:
		d.Memory.failedShares[c.Name]++
		fallthrough
	case d.abandons(c), unlisted && (host.of == nil || !host.Gathering || d.withdraws(c)):
		c.Commit.Leaving = true
		return d.save()
	}
	d.awaitPeer(c, host.of, "goes in one commit with removal "+host.of.Name)
	return nil
}

// hostSkipped reports whether a host has settled without deleting any of the machines that it listed for a guest.
func hostSkipped(host peerCommit, listed []v1.Guest) bool {
	return len(listed) > 0 && host.Settled && !slices.ContainsFunc(listed, func(g v1.Guest) bool { return g.Deleted })
}

// hostOf returns a guest's host, if that has a commit in the pool, and the guest's machines that it has taken on.
func (d *decider) hostOf(c poolCommit, peers []v1.NodeRemoval) (host peerCommit, listed []v1.Guest) {
	for _, peer := range d.commitsBeside(c, peers) {
		if peer.of.UID == c.Commit.Host {
			return peer, filter(peer.Guests, func(g v1.Guest) bool { return g.Removal == d.Removal.UID })
		}
	}
	return host, nil
}

// leaveHost takes a guest's machines back. The guest writes Leaving and then reads its host past the cache, and a host lists
// its guests and then reads them past the cache. So at least one sees the other, even while two operators run at once.
func (d *decider) leaveHost(c poolCommit) Action {
	check := d.Results.Recheck[c.Name]
	if check == nil {
		return Recheck{Pool: c.Name}
	}
	if host, listed := d.hostOf(c, check.Peers); d.failed(check.Err) || (len(listed) > 0 && !hostSkipped(host, listed)) {
		return nil
	}
	if check.Stale {
		return Recheck{Pool: c.Name}
	}
	if deleted := filter(c.batch, func(t *target) bool { return !t.reversible() }); len(deleted) > 0 {
		d.stop(reasonNotCounted, fmt.Sprintf("the removal whose commit deleted %s was itself deleted by force, so pool %s may not have been lowered; run nodeshed doctor --fix",
			names(deleted), c.Name))
	}
	c.Commit = nil
	return d.save()
}

// settleAsGuest records this removal's part of its host's decrement.
func (d *decider) settleAsGuest(c poolCommit, shortfall string, listed []v1.Guest) Action {
	deleted := filter(c.batch, func(t *target) bool { return !t.reversible() })
	subtracted := len(filter(listed, func(g v1.Guest) bool { return g.Subtracted }))
	if subtracted < len(deleted) && shortfall != "" {
		d.stop(reasonNotCounted, fmt.Sprintf("pool %s was lowered by only %d for %s: %s", c.Name, subtracted, names(deleted), shortfall))
	}
	c.Subtracted += int32(subtracted)
	c.Commit = nil
	return d.save()
}

// CommitProgress sums up the part of a status that parked removals wait on: its own commits, and what blocks them.
func CommitProgress(s *v1.NodeRemovalStatus) string {
	var b strings.Builder
	for _, pool := range s.Pools {
		if pool.Commit != nil && pool.Commit.Host == "" {
			fmt.Fprint(&b, pool.Commit, meta.FindStatusCondition(s.Conditions, v1.ConditionBlocked))
		}
	}
	return b.String()
}

// parked reports whether all that is left to do is to wait for another removal's commit.
func (d *decider) parked() bool {
	waiting := 0
	for _, pool := range d.status.Pools {
		switch c := pool.Commit; {
		case c == nil:
		case c.Leaving, c.Host == "" && !c.Gathering:
			return false
		default:
			waiting += len(filter(d.withUIDs(c.Machines), (*target).inFlight))
		}
	}
	return waiting > 0 && waiting == len(d.where((*target).inFlight)) && d.err == nil
}
