package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/gate"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

const (
	// noReplacement stands for the replacement where the pool has reached its size without one.
	noReplacement = "none needed"
	// replacementPatience is how long a new machine may take to be healthy before that is a blocker.
	replacementPatience = 15 * time.Minute
)

func (d *decider) unreplaced(t *target) bool {
	return t.State == v1.StateDeleted && gate.AwaitsReplacement(d.Removal, t.MachineStatus)
}

// awaitReplacements pairs each replaced machine with a healthy one that its pool did not have before.
func (d *decider) awaitReplacements() (action Action) {
	for _, t := range d.where(d.unreplaced) {
		replacement, wait := d.replacementOf(t)
		switch {
		case wait.Waiting():
			t.wait(wait)
		case !d.Locked:
			// Without the lock, two removals could each free a slot for the same new machine.
			return Lock{}
		default:
			t.Replacement, action = replacement, d.save()
		}
	}
	return action
}

// spokenFor returns the new machines that stand for other replaced ones. before are the pool's machines before our first deletion.
func (d *decider) spokenFor(t *target, before map[string]string) sets.Set[string] {
	taken := sets.New[string]()
	for _, o := range d.targets {
		taken.Insert(o.Replacement)
	}
	for i := range d.Peers {
		for _, m := range d.Peers[i].Status.Machines {
			// Where another removal has replaced our failed replacement, its new machine is ours too.
			_, old := before[siblingKey(m.UID)]
			if old || !m.Since(v1.StateRemoving).After(t.Since(v1.StateDeleting)) {
				taken.Insert(m.Replacement)
			}
		}
	}
	return taken
}

func (d *decider) replacementOf(t *target) (string, fleet.Wait) {
	if d.clusterGoing() || d.Cluster.Pool(t.Pool) == nil {
		return noReplacement, fleet.Wait{}
	}
	before := d.status.Pools[slices.IndexFunc(d.status.Pools, func(s v1.PoolStatus) bool { return s.Name == t.Pool })].Siblings
	ours, taken := sets.New(uids(d.targets)...), d.spokenFor(t, before)
	var healthy int32
	var coming *fleet.Machine
	for _, m := range d.Cluster.MachinesOf(t.Pool) {
		_, old := before[siblingKey(m.UID)]
		spare := !old && !m.Deleting && !ours.Has(m.UID) && !taken.Has(m.Name)
		// Without the Nodes, the platform's word alone must not free a slot.
		well := d.Workload != nil && plan.Healthy(m, d.Workload)
		switch {
		case spare && well:
			return m.Name, fleet.Wait{}
		case well:
			healthy++
		case spare && (coming == nil || m.Failure != nil):
			coming = m
		}
	}
	if healthy >= d.Cluster.Pool(t.Pool).Desired {
		return noReplacement, fleet.Wait{}
	}
	return "", d.replacementWait(t, coming)
}

func (d *decider) replacementWait(t *target, coming *fleet.Machine) fleet.Wait {
	what, remedies := "the pool to create one", v1.Remedies{fleet.Manually("look at the platform's controller for pool " + t.Pool)}
	if coming != nil {
		what = fmt.Sprintf("%s (%s)", coming.Name, coming.Phase)
		remedies = v1.Remedies{fleet.Manually("look at that machine, and at its provider's log"), fleet.ByReplacing("to try a new one, ", coming.Name)}
	}
	ours := d.Removal.Name + " -n " + d.Removal.Namespace
	if d.some((*target).reversible) {
		remedies = append(remedies, v1.Remedy{Kind: v1.RemedyCancel, Text: "to keep the machines that wait, nodeshed cancel " + ours})
	} else {
		remedies = append(remedies, v1.Remedy{Kind: v1.RemedyDeleteRemoval, Text: "to stop waiting, kubectl delete noderemoval " + ours})
	}
	switch {
	case coming != nil && coming.Failure != nil:
		return fleet.Wait{Cause: v1.CauseReplacement, Object: coming.Name, Remedies: remedies,
			For: fmt.Sprintf("its replacement %s cannot be provisioned: %s", coming.Name, text.Clip(coming.Failure.Reason(), 500))}
	case d.Unreachable != nil:
		return d.unreachableWait()
	case d.due(t.Since(v1.StateDeleted).Add(replacementPatience)):
		return fleet.Wait{Cause: v1.CauseReplacement, Object: t.Pool, Remedies: remedies,
			For: fmt.Sprintf("no replacement is healthy after %s; still waiting for %s", text.Duration(replacementPatience), what)}
	}
	return fleet.Wait{For: "waiting for its replacement: " + what}
}
