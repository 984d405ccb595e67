package model

import (
	"slices"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// allows is the oracle: the documented rules for etcd and the control plane, with none of the guards' code.
func (w *world) allows(spec v1.NodeRemovalSpec, targets []*resource) bool {
	if slices.ContainsFunc(targets, func(m *resource) bool { r, _ := w.takenBy(m); return r != nil }) {
		return false
	}
	_, goes := w.atOnce(runsEtcd, spec, targets)
	if slices.ContainsFunc(targets, runsEtcd) {
		// Changing the membership takes a quorum too.
		now, left := w.census(runsEtcd, func(m *resource) bool { return deleting(m) }), w.census(runsEtcd, goes)
		if !now.quorate() || !left.quorate() || (left.all == 1 && !slices.Contains(spec.Allow, v1.GuardSingleEtcd)) {
			return false
		}
	}
	spared, goes := w.atOnce(runsControlPlane, spec, targets)
	taken, left := w.census(runsControlPlane, spared), w.census(runsControlPlane, goes)
	if (taken.all > 0 && left.all == 0) || (taken.up > 0 && left.up == 0) {
		return false
	}
	// A KubeadmControlPlane's size is always odd, so it shrinks in pairs, and not while it has a machine to make.
	return w.platform != kubeadm || spec.Action == v1.ActionReplace || (len(targets)%2 == 0 && len(w.machines.all()) >= w.size())
}

func (w *world) census(has, without func(*resource) bool) census {
	machines := w.machines.where(func(m *resource) bool { return has(m) && !without(m) })
	return census{len(machines), count(machines, func(m *resource) bool { return w.vms[m.Name].serving() })}
}

// takenBy returns the running removal that has a machine, and whether that has had its turn.
func (w *world) takenBy(m *resource) (r *v1.NodeRemoval, admitted bool) {
	for _, r := range w.removals.all() {
		for _, target := range r.Status.Machines {
			if target.UID == m.UID && target.State != v1.StateActive && !r.Status.Phase.Finished() {
				return r, target.Admitted
			}
		}
	}
	return nil, false
}

// atOnce says which machines of a role a request leaves alone, and which are missing at the worst moment.
// Replaced machines come back, so of those only one is missing at a time, an unhealthy one first.
func (w *world) atOnce(has func(*resource) bool, spec v1.NodeRemovalSpec, targets []*resource) (spared, goes func(*resource) bool) {
	next := func(machines []*resource) []*resource {
		machines = slices.DeleteFunc(slices.Clone(machines), func(m *resource) bool { return !has(m) })
		if i := max(slices.IndexFunc(machines, func(m *resource) bool { return !w.vms[m.Name].serving() }), 0); len(machines) > 0 {
			return machines[i : i+1]
		}
		return nil
	}
	var missing, queued []*resource
	replacing := spec.Action == v1.ActionReplace
	if replacing {
		targets = next(targets)
	}
	for _, m := range w.machines.all() {
		switch r, admitted := w.takenBy(m); {
		case r == nil:
		case r.Spec.Action != v1.ActionReplace:
			missing = append(missing, m)
		case admitted:
			missing, replacing = append(missing, m), replacing || has(m)
		default:
			queued = append(queued, m)
		}
	}
	if !replacing {
		missing = append(missing, next(queued)...)
	}
	spared = func(m *resource) bool { return !slices.Contains(targets, m) }
	return spared, func(m *resource) bool { return !spared(m) || slices.Contains(missing, m) }
}
