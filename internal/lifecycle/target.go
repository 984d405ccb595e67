package lifecycle

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/gate"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

// target is one machine of the removal: its status, its Machine and Node, and what it waits for.
type target struct {
	gate.Candidate
	// settings are those in force, and planned those on acceptance.
	settings policy.Settings
	planned  []v1.Setting

	// message and blockers are gathered by the steps, for the report. routine is the wait that message came from, if any.
	message  string
	routine  fleet.Wait
	blockers []v1.Blocker
}

// findTargets looks each machine of the status up in the snapshots.
func (d *decider) findTargets() {
	machines := map[types.UID]*fleet.Machine{}
	if d.Cluster != nil && len(d.status.Machines) > 0 {
		for _, m := range d.Cluster.Machines {
			machines[m.UID] = m
		}
	}
	d.targets = make([]*target, len(d.status.Machines))
	for i := range d.status.Machines {
		status, planned := &d.status.Machines[i], gate.Planned(d.status, i)
		t := &target{Candidate: gate.Candidate{MachineStatus: status, Roles: planned.Roles, Machine: machines[status.UID]}, planned: planned.Settings}
		if m := t.Machine; m != nil {
			t.settings = policy.Resolve(d.spec.Action, d.spec.Drain, d.policyOf(t), m.Drain)
			// A machine that was still provisioning may have joined since.
			t.ProviderID, t.Node = cmp.Or(m.ProviderID, t.ProviderID), cmp.Or(t.Node, m.Node)
		}
		if d.Workload != nil {
			t.NodeObject = d.Workload.NodeOf(t.MachineRef)
		}
		if t.NodeObject != nil {
			t.Node = t.NodeObject.Name
		}
		d.targets[i] = t
	}
}

// withUIDs returns the targets that have these UIDs, in that order.
func (d *decider) withUIDs(uids []types.UID) (targets []*target) {
	byUID := make(map[types.UID]*target, len(d.targets))
	for _, t := range d.targets {
		byUID[t.UID] = t
	}
	for _, uid := range uids {
		if t := byUID[uid]; t != nil {
			targets = append(targets, t)
		}
	}
	return targets
}

// drainable returns the targets in these states that a drain may act on.
func (d *decider) drainable(states ...v1.State) []*target {
	if d.stopping() != nil {
		return nil
	}
	return filter(d.in(states...), func(t *target) bool { return t.Machine != nil && t.NodeObject != nil && t.settings.Drain })
}

func (d *decider) sortByUrgency(targets []*target) {
	slices.SortStableFunc(targets, func(a, b *target) int {
		return cmp.Compare(plan.Urgency(a.Machine, d.Workload), plan.Urgency(b.Machine, d.Workload))
	})
}

// verdictNode is how the pods of a target's Node are judged.
func (d *decider) verdictNode(t *target, node *corev1.Node) verdict.Node {
	return verdict.Node{Node: node, Rules: plan.DrainRules(d.spec, t.Machine), CordonedAt: t.Since(v1.StateCordoned), Options: plan.Options(d.spec.Action, t.settings, d.Now)}
}

// wait notes what the target waits for.
func (t *target) wait(w fleet.Wait) {
	if w.Cause == "" {
		t.message, t.routine = w.For, w
	} else {
		t.blockers = append(t.blockers, w.Blocker())
	}
}

func waitAll(targets []*target, w fleet.Wait) {
	for _, t := range targets {
		t.wait(w)
	}
}

func (t *target) name() string { return fleet.DisplayName(t.MachineRef) }

func (t *target) reversible() bool { return t.State.Reversible() }

func (t *target) inFlight() bool { return t.State.InFlight() }

func names(targets []*target) string { return text.List(each(targets, (*target).name)) }

func uids(targets []*target) []types.UID {
	return each(targets, func(t *target) types.UID { return t.UID })
}

func refs(targets []*target) []v1.MachineRef {
	return each(targets, func(t *target) v1.MachineRef { return t.MachineRef })
}

func each[T any](targets []*target, get func(*target) T) []T {
	values := make([]T, len(targets))
	for i, t := range targets {
		values[i] = get(t)
	}
	return values
}
