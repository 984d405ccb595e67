package lifecycle

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/gate"
	"github.com/nodeshed/nodeshed/internal/plan"
)

// permit is the last check before the point of no return, on state read past every cache.
// Where it fails, the Commit that it returns permits nothing, and so gives the pool back.
func (d *decider) permit(c poolCommit, ready []types.UID) Action {
	if d.Workload == nil {
		return nil // the first connection after a restart is still being made
	}
	commit, check := Commit{Pool: c.Name, Order: d.order(c)}, d.Results.Recheck[c.Name]
	switch {
	case check != nil && d.failed(check.Err):
		d.limitFailures(c, d.Results.Prepare[c.Name].Progress, check.Err)
		return nil
	case check == nil || check.Stale:
		return Recheck{Pool: c.Name, Machines: filter(commit.Order.Machines, func(m v1.MachineRef) bool { return slices.Contains(ready, m.UID) })}
	}

	targets := d.withUIDs(ready)
	if !d.stillReady(targets, check) {
		return commit
	}
	if refusal := d.rerunGuards(targets, check); refusal != nil {
		// A dry run that was for the guests too may pass without them. If none failed, the size's
		// owner has just failed to reconcile, which often passes, and the next commit waits for it.
		if refusal.Guard == v1.GuardResize && (len(c.Commit.Guests) > 0 || len(check.Resizes) == 0) {
			return commit
		}
		refused := *d.status.Plan
		refused.Refusals = []v1.Refusal{*refusal}
		d.status.Plan = &refused
		return d.stop(reasonRefused, fmt.Sprintf("%s: %s", refusal.Guard, refusal.Message))
	}
	if d.Results.Prepare[c.Name].Unprepared {
		return commit
	}
	if err := check.unanswered(); err != nil {
		// The pool must not stay paused for as long as these fail.
		d.Memory.setbacks[c.Name] = setback{err, d.Now.Add(recheckAfter)}
		return commit
	}
	overrides, empty := d.verifyEmpty(targets, &check.Pods)
	if guests, passed := d.checkGuests(c, ready, check); empty && passed {
		commit.Order.Permitted, commit.Order.Versions = ready, d.Results.Prepare[c.Name].Versions
		commit.Overrides, commit.Guests = overrides, guests
		for _, t := range targets {
			d.recordDeletion(t, check.Pods.Nodes[t.UID].Pods)
		}
	}
	return commit
}

// stillReady asks the gates again. A host has no targets of its own left if only its guests' deletions have failed.
func (d *decider) stillReady(targets []*target, check *RecheckResult) bool {
	if slices.ContainsFunc(targets, func(t *target) bool { return !d.ready(t) || t.Machine.Deleting }) {
		return false
	}
	view := d.view()
	view.Peers = check.Peers
	return len(targets) == 0 || !gate.MayDelete(view, targets[0].Candidate).Waiting()
}

// unanswered returns the failure to read the pods, or to get an answer to the dry run.
func (r *RecheckResult) unanswered() error { return errors.Join(r.Pods.Err, r.Resizes.Undecided()) }

// rerunGuards counts this removal's other machines as in flight.
func (d *decider) rerunGuards(targets []*target, check *RecheckResult) *v1.Refusal {
	if len(targets) == 0 {
		return nil
	}
	spec, asked := *d.spec, uids(targets)
	spec.Allow = d.waived(targets[0], check.Peers)
	rest := *d.Removal
	rest.Status.Machines = filter(rest.Status.Machines, func(m v1.MachineStatus) bool { return !slices.Contains(asked, m.UID) })
	if refusals := plan.Refusals(plan.Input{
		Cluster: d.Cluster, Spec: &spec, Workload: d.Workload, Policies: d.Policies, Resizes: check.Resizes, Now: d.Now,
		Targets: each(targets, func(t *target) *fleet.Machine { return t.Machine }), Removals: append(slices.Clone(check.Peers), rest),
	}); len(refusals) > 0 {
		return &refusals[0]
	}
	if unsafe := plan.UnsafeNext(d.Cluster, d.Workload, asked...); unsafe != "" {
		return &v1.Refusal{Guard: v1.GuardQuorum, Message: unsafe + "; fix or remove the unhealthy members first"}
	}
	return nil
}

// waived returns the guards that this removal waives, and the guards on sums that a later removal has waived.
// The later one's plan counted this one, so whoever waived them accepted what the two leave together.
func (d *decider) waived(t *target, peers []v1.NodeRemoval) []v1.Guard {
	waived := slices.Clone(d.spec.Allow)
	for i := range peers {
		peer := &peers[i]
		if peer.Spec.Cluster != d.spec.Cluster || peer.Status.Plan == nil {
			continue
		}
		for _, m := range peer.Status.Machines {
			if m.State == v1.StateActive || !m.Since(v1.StateRemoving).After(t.Since(v1.StateRemoving)) {
				continue
			}
			waived = append(waived, filter(peer.Status.Plan.Waived, func(guard v1.Guard) bool {
				return guard == v1.GuardLastWorker || guard == v1.GuardSingleEtcd || (guard == v1.GuardPoolMinimum && m.Pool == t.Pool)
			})...)
		}
	}
	return waived
}

// permitNext is the check before each later machine of an atomic batch.
func (d *decider) permitNext(c poolCommit, next types.UID) Action {
	check := d.Results.Recheck[c.Name]
	switch {
	case check == nil:
		return Recheck{Pool: c.Name}
	case d.failed(check.Err):
		return nil
	}
	view := d.view()
	view.Peers = check.Peers
	if wait := gate.MayDeleteNext(view, next); wait.Waiting() {
		waitAll(c.batch, wait)
		return nil
	}
	if check.Stale {
		return Recheck{Pool: c.Name}
	}
	order := d.order(c)
	order.Permitted = []types.UID{next}
	return Commit{Pool: c.Name, Order: order}
}
