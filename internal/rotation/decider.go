package rotation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
)

const longestMessage = 1024

// decider is one Decision in the making. It lives for one call of Decide.
type decider struct {
	// Observation has a copy of the rotation's status, which is the only part to be modified.
	Observation
	spec     *v1.NodeRotationSpec
	status   *v1.NodeRotationStatus
	machines map[types.UID]*fleet.Machine
	// edit is set while one awaits its review. spec then has the terms from before it.
	edit *audit.Edit

	// routine is the first wait that is no blocker.
	routine  fleet.Wait
	blockers []v1.Blocker
	events   []Event
	wakeAt   time.Time
	err      error
}

func newDecider(o Observation) *decider {
	rotation := *o.Rotation
	// The plan is large, and is only ever replaced as a whole.
	rotation.Status.Plan = nil
	rotation.Status = *rotation.Status.DeepCopy()
	rotation.Status.Plan = o.Rotation.Status.Plan
	o.Rotation = &rotation
	d := &decider{Observation: o, spec: &rotation.Spec, status: &rotation.Status, machines: map[types.UID]*fleet.Machine{}}
	if d.status.Phase == v1.PhaseRunning {
		d.holdEdit()
	}
	if o.Cluster != nil {
		for _, m := range o.Cluster.Machines {
			d.machines[m.UID] = m
		}
	}
	return d
}

// once returns an action until this reconcile has carried it out, and then reports whether it has succeeded.
func (d *decider) once(action Action) (next Action, done bool) {
	result, carriedOut := d.Results[action.Key()]
	if !carriedOut {
		return action, false
	}
	return nil, !d.failed(result.Err)
}

// refresh reports whether the cluster was read past the caches. If not, the step returns the action.
func (d *decider) refresh() (action Action, fresh bool) {
	if d.Fresh {
		return nil, true
	}
	// A Grow outdates the read before it, so each state of the growth gets a read of its own.
	var after string
	for _, pool := range d.status.Pools {
		after += fmt.Sprint(pool.Grown, " ")
	}
	action, done := d.once(Refresh{After: after})
	if done {
		d.wake(d.Now)
	}
	return action, false
}

// failed notes an error, if there is one, to be shown and tried again.
func (d *decider) failed(err error) bool {
	d.err = errors.Join(d.err, err)
	return err != nil
}

// due reports whether a deadline has passed, and asks to be woken for it if not.
func (d *decider) due(deadline time.Time) bool {
	if d.Now.Before(deadline) {
		d.wake(deadline)
	}
	return !d.Now.Before(deadline)
}

func (d *decider) wake(at time.Time) {
	if !at.IsZero() && (d.wakeAt.IsZero() || at.Before(d.wakeAt)) {
		d.wakeAt = at
	}
}

// wait notes what the rotation waits for. It returns nil, for the step to return.
func (d *decider) wait(w fleet.Wait) Action {
	d.wake(w.Until)
	if w.Cause != "" {
		d.blockers = append(d.blockers, w.Blocker())
	} else if !d.routine.Waiting() {
		d.routine = w
	}
	return nil
}

func (d *decider) event(kind, reason, message string) {
	d.events = append(d.events, Event{Type: kind, Reason: reason, Message: text.Clip(message, longestMessage)})
}

func (d *decider) setCondition(kind string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&d.status.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: reason, Message: text.Clip(message, longestMessage), LastTransitionTime: metav1.NewTime(d.Now),
	})
}

// in returns the pinned machines that are in these states.
func (d *decider) in(states ...v1.RotationState) (found []*v1.RotatedMachine) {
	for i := range d.status.Machines {
		if m := &d.status.Machines[i]; slices.Contains(states, m.State) {
			found = append(found, m)
		}
	}
	return found
}

func (d *decider) pinned(uid types.UID) *v1.RotatedMachine {
	if i := slices.IndexFunc(d.status.Machines, func(m v1.RotatedMachine) bool { return m.UID == uid }); i >= 0 {
		return &d.status.Machines[i]
	}
	return nil
}

// living returns a machine, unless it is gone or being deleted.
func (d *decider) living(uid types.UID) *fleet.Machine {
	if m := d.machines[uid]; m != nil && !m.Deleting {
		return m
	}
	return nil
}

func (d *decider) record(pool string) *v1.RotatedPool {
	return &d.status.Pools[slices.IndexFunc(d.status.Pools, func(p v1.RotatedPool) bool { return p.Name == pool })]
}

// poolOf returns nil if the pool is gone, or its cluster is going.
func (d *decider) poolOf(record *v1.RotatedPool) *fleet.Pool {
	if d.clusterGoing() {
		return nil
	}
	if pool := d.Cluster.Pool(record.Name); pool != nil && pool.Object == record.Object {
		return pool
	}
	return nil
}

func (d *decider) clusterGoing() bool { return d.Cluster == nil || d.Cluster.Deleting }

func (d *decider) policyOf(pool *fleet.Pool) *v1.PoolPolicy {
	return policy.Governing(d.Policies, d.Cluster.Key, pool)
}

func (d *decider) input() plan.Input {
	return plan.Input{Cluster: d.Cluster, Workload: d.Workload, Policies: d.Policies, Removals: d.Removals, Rehearsals: d.Rehearsals, Now: d.Now}
}

// command is one of nodeshed's, on this rotation.
func (d *decider) command(verb string) string {
	return fmt.Sprintf("nodeshed %s %s -n %s", verb, d.Rotation.Name, d.Rotation.Namespace)
}

func (d *decider) byCancelling(purpose string) v1.Remedy {
	return v1.Remedy{Kind: v1.RemedyCancel, Text: purpose + d.command("cancel")}
}

func refsOf(machines []*v1.RotatedMachine) (refs []v1.MachineRef) {
	for _, m := range machines {
		refs = append(refs, m.MachineRef)
	}
	return refs
}

func names(machines []*v1.RotatedMachine) string {
	var all []string
	for _, m := range machines {
		all = append(all, fleet.DisplayName(m.MachineRef))
	}
	slices.Sort(all)
	return text.List(all)
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}
