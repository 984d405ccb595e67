package removal

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

const (
	// noReplacement stands for the replacement where the pool has reached its size without one.
	noReplacement = "none needed"
	// replacementPatience is how long a new machine may take to be healthy before that is a blocker.
	replacementPatience = 15 * time.Minute
)

func (p *pass) unreplaced(t *target) bool {
	return t.State == v1.StateDeleted && awaitsReplacement(p.NodeRemoval, t.MachineStatus)
}

// awaitReplacements pairs each replaced machine with a healthy one that its pool did not have before.
func (p *pass) awaitReplacements(ctx context.Context) error {
	waiting := p.where(p.unreplaced)
	if len(waiting) == 0 {
		return nil
	}
	// Under the lock, or two removals could each free a slot for the same new machine.
	defer p.lockCluster(clusterOf(p.NodeRemoval))()
	peers, err := p.peers(ctx, false)
	if err != nil {
		return err
	}
	for _, t := range waiting {
		p.pair(t, peers)
	}
	if len(p.where(p.unreplaced)) == len(waiting) {
		return nil
	}
	return p.save(ctx)
}

// spokenFor returns the new machines that stand for other replaced ones. before are the pool's machines before our first deletion.
func (p *pass) spokenFor(t *target, before map[string]string, peers []v1.NodeRemoval) sets.Set[string] {
	taken := sets.New[string]()
	for _, o := range p.targets {
		taken.Insert(o.Replacement)
	}
	for i := range peers {
		for _, m := range peers[i].Status.Machines {
			// Where another removal has replaced our failed replacement, its new machine is ours too.
			_, old := before[siblingKey(m.UID)]
			if old || !m.Since(v1.StateRemoving).After(t.Since(v1.StateDeleting)) {
				taken.Insert(m.Replacement)
			}
		}
	}
	return taken
}

func (p *pass) pair(t *target, peers []v1.NodeRemoval) {
	if p.dissolving() || p.cluster.Pool(t.Pool) == nil {
		t.Replacement = noReplacement
		return
	}
	before := p.Status.Pools[slices.IndexFunc(p.Status.Pools, func(s v1.PoolStatus) bool { return s.Name == t.Pool })].Siblings
	ours, taken := sets.New(uids(p.targets)...), p.spokenFor(t, before, peers)
	var healthy int32
	var coming *fleet.Machine
	for _, m := range p.cluster.MachinesOf(t.Pool) {
		_, old := before[siblingKey(m.UID)]
		spare := !old && !m.Deleting && !ours.Has(m.UID) && !taken.Has(m.Name)
		// Without the Nodes, the platform's word alone must not free a slot.
		well := p.world != nil && plan.Healthy(m, p.world)
		switch {
		case spare && well:
			t.Replacement = m.Name
			return
		case well:
			healthy++
		case spare && (coming == nil || m.Failure != nil):
			coming = m
		}
	}
	if healthy >= p.cluster.Pool(t.Pool).Desired {
		t.Replacement = noReplacement
		return
	}
	t.wait(p.replacementWait(t, coming))
}

func (p *pass) replacementWait(t *target, coming *fleet.Machine) fleet.Wait {
	what, remedies := "the pool to create one", v1.Remedies{fleet.Manually("look at the platform's controller for pool " + t.Pool)}
	if coming != nil {
		what = fmt.Sprintf("%s (%s)", coming.Name, coming.Phase)
		remedies = v1.Remedies{fleet.Manually("look at that machine, and at its provider's log"), fleet.ByReplacing("to try a new one, ", coming.Name)}
	}
	if len(p.where(func(o *target) bool { return o.State.Reversible() })) > 0 {
		remedies = append(remedies, v1.Remedy{Kind: v1.RemedyCancel, Text: fmt.Sprintf("to keep the machines that wait, nodeshed cancel %s -n %s", p.Name, p.Namespace)})
	} else {
		remedies = append(remedies, v1.Remedy{Kind: v1.RemedyDeleteRemoval, Text: fmt.Sprintf("to stop waiting, kubectl delete noderemoval %s -n %s", p.Name, p.Namespace)})
	}
	switch {
	case coming != nil && coming.Failure != nil:
		return fleet.Wait{Cause: v1.CauseReplacement, Object: coming.Name, Remedies: remedies,
			For: fmt.Sprintf("its replacement %s cannot be provisioned: %s", coming.Name, text.Clip(coming.Failure.Reason(), 500))}
	case p.unreachable != nil:
		return p.unreachableWait()
	case p.due(t.Since(v1.StateDeleted).Add(replacementPatience)):
		return fleet.Wait{Cause: v1.CauseReplacement, Object: t.Pool, Remedies: remedies,
			For: fmt.Sprintf("no replacement is healthy after %s; still waiting for %s", text.Duration(replacementPatience), what)}
	}
	return fleet.Wait{For: "waiting for its replacement: " + what}
}
