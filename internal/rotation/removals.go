package rotation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/gate"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
)

// addRemoval lists a removal, and returns its name. It is created only once the list is saved, so a crash cannot make a second.
func (d *decider) addRemoval(r v1.BatchRemoval, machines []v1.MachineRef) string {
	d.status.RemovalCount++
	// The UID tells it from those of an earlier rotation of this name.
	r.Name = fmt.Sprintf("%s-%.5s-%d", fleet.Slug(d.Rotation.Name), d.Rotation.UID, d.status.RemovalCount)
	for _, m := range machines {
		r.Targets = append(r.Targets, v1.Target{Name: m.Name, UID: m.UID})
	}
	d.status.Removals = append(d.status.Removals, r)
	return r.Name
}

// followRemovals takes each listed removal from its creation until its end is recorded.
func (d *decider) followRemovals() Action {
	for i := range d.status.Removals {
		listed := &d.status.Removals[i]
		var action Action
		switch removal := d.Own[listed.Name]; {
		case listed.Recorded:
			action = d.letGo(i, removal)
		case removal == nil && listed.UID == "":
			// A cancel creates it too. Its name is then taken, so the create of an operator that stalled cannot land.
			action, _ = d.once(CreateRemoval{d.removalFor(listed)})
		case removal == nil || (listed.UID != "" && removal.UID != listed.UID):
			action = d.recordLost(listed)
		case listed.UID == "":
			listed.UID, action = removal.UID, Continue{}
		case removal.Status.Phase.Finished():
			action = d.recordEnd(listed, removal)
		default:
			action = d.steer(listed, removal)
		}
		if action != nil {
			return action
		}
	}
	return nil
}

func (d *decider) removalFor(listed *v1.BatchRemoval) *v1.NodeRemoval {
	removal := &v1.NodeRemoval{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Rotation.Namespace, Name: listed.Name, Finalizers: []string{v1.FinalizerRotation},
			Labels: map[string]string{v1.LabelRotation: string(d.Rotation.UID)}, Annotations: map[string]string{v1.AnnotationRotation: d.Rotation.Name}},
		Spec: v1.NodeRemovalSpec{Cluster: d.spec.Cluster, Action: listed.Action, Targets: listed.Targets, Drain: *d.spec.Drain.DeepCopy(),
			Allow: slices.Clone(d.spec.Allow), Protect: d.spec.Protect, RequestedBy: d.spec.RequestedBy, ExpireAfter: &metav1.Duration{Duration: audit.DefaultRetention},
			Reason: text.Clip(strings.TrimSuffix("rotation "+d.Rotation.Name+": "+d.spec.Reason, ": "), longestMessage)},
	}
	spec := &removal.Spec
	// The pool ends as it began, so the guards of a scale-down have nothing to protect.
	waived := []v1.Guard{v1.GuardSingleEtcd, v1.GuardScaleDownDisabled}
	if listed.TakesBack {
		// Whoever overrode the budgets did so for the old machines, and nobody has seen a plan for these.
		spec.Reason, waived = "rotation "+d.Rotation.Name+" takes back what it added", waived[:1]
		spec.Drain.Enabled, spec.Drain.DisableEviction, spec.Drain.Timeout = new(true), new(false), &metav1.Duration{}
	}
	if d.beganBelowMinimum(d.record(listed.Pool)) {
		waived = append(waived, v1.GuardPoolMinimum)
	}
	if listed.Action == v1.ActionRemove {
		spec.Allow = sets.List(sets.New(spec.Allow...).Insert(waived...))
	}
	d.setPace(listed, spec)
	return removal
}

func (d *decider) beganBelowMinimum(record *v1.RotatedPool) bool {
	pool := d.poolOf(record)
	if pool == nil {
		return false
	}
	lowest, _ := policy.Bounds(d.policyOf(pool), pool)
	return lowest != nil && record.Size < *lowest
}

// setPace passes on what may change while a removal runs. The removal's own gates hold it to that when a machine starts.
func (d *decider) setPace(listed *v1.BatchRemoval, spec *v1.NodeRemovalSpec) {
	if listed.TakesBack {
		return
	}
	spec.Cancel = spec.Cancel || d.stopping() != nil
	record := d.record(listed.Pool)
	pool := d.poolOf(record)
	if pool == nil {
		return
	}
	if pace, err := plan.PaceOf(d.spec, d.policyOf(pool), pool, record.Size); err == nil {
		// A dead etcd member is deleted first whatever the pace, and a replacement takes no limit of 0.
		if listed.Action == v1.ActionReplace {
			pace.Unavailable = max(pace.Unavailable, 1)
		}
		spec.Windows, spec.MaxUnavailable = pace.Windows, &pace.Unavailable
	}
}

// steer keeps a running removal in line with the rotation, and shows what it waits for.
func (d *decider) steer(listed *v1.BatchRemoval, removal *v1.NodeRemoval) Action {
	want := removal.DeepCopy()
	if d.setPace(listed, &want.Spec); !equality.Semantic.DeepEqual(want.Spec, removal.Spec) {
		if action, done := d.once(UpdateRemoval{removal, want}); !done {
			return action
		}
	}
	for _, m := range removal.Status.Machines {
		if pinned := d.pinned(m.UID); pinned != nil {
			pinned.Message = cmp.Or(m.Message, strings.ToLower(string(m.State)))
		}
		for _, b := range m.Blockers {
			b.Message = fleet.DisplayName(m.MachineRef) + ": " + b.Message
			d.blockers = append(d.blockers, b)
		}
	}
	// The removal has its own patience.
	wait := fleet.Wait{For: "removal " + removal.Name + ": " + headline(removal), Patience: never}
	queued := slices.ContainsFunc(removal.Status.Machines, func(m v1.MachineStatus) bool { return m.State == v1.StateRemoving && !m.Admitted })
	if window := gate.Window(removal.Spec.Windows, d.Now); queued && !window.Until.IsZero() {
		wait.Until = window.Until
		if !slices.ContainsFunc(removal.Status.Machines, func(m v1.MachineStatus) bool { return m.Admitted && m.State.InFlight() }) {
			wait.For = window.For
		}
	}
	return d.wait(wait)
}

// headline leaves out the count of pods, which would cost the rotation a write for each.
func headline(removal *v1.NodeRemoval) string {
	for _, m := range removal.Status.Machines {
		if m.State.InFlight() || m.Message != "" {
			return fleet.DisplayName(m.MachineRef) + ": " + cmp.Or(m.Message, strings.ToLower(string(m.State)))
		}
	}
	return cmp.Or(removal.Status.Message, "created")
}

// recordEnd accounts for a removal that has finished.
func (d *decider) recordEnd(listed *v1.BatchRemoval, removal *v1.NodeRemoval) Action {
	record := d.record(listed.Pool)
	var subtracted int32
	for _, pool := range removal.Status.Pools {
		subtracted += pool.Subtracted
	}
	failed := removal.Status.Phase != v1.PhaseSucceeded
	// Cancelling a take-back keeps its machines, and a rotation that is being deleted does not wait for a second try.
	keeps := listed.TakesBack && failed && (removal.Spec.Cancel || removal.DeletionTimestamp != nil || d.Rotation.DeletionTimestamp != nil)
	if keeps {
		subtracted = int32(len(listed.Targets))
	}

	// The extra machines that old ones have made way for are the pool's own from here on.
	settled := record.Extra[:min(len(record.Extra), int(subtracted))]
	if listed.TakesBack && !keeps {
		settled = filter(record.Extra, func(m v1.MachineRef) bool { return stateIn(removal, m.UID).State == v1.StateDeleted })
	}
	if action, done := d.unmark(d.keeps(settled)); !done {
		return action
	}
	record.Subtracted += subtracted
	record.Extra = filter(record.Extra, func(m v1.MachineRef) bool { return !slices.Contains(settled, m) })
	listed.Recorded = true

	if keeps {
		d.setCondition(v1.ConditionSizeKept, false, "NotTakenBack", fmt.Sprintf("pool %s keeps what removal %s did not take back", record.Name, removal.Name))
	} else if !listed.TakesBack {
		d.recordMachines(listed, removal, settled)
	}
	if failed && !keeps && (listed.TakesBack || d.stopping() == nil) && !d.clusterGoing() {
		remedies := v1.Remedies{d.byResuming("fix that, then "), d.byCancelling("")}
		if listed.TakesBack {
			remedies[1] = d.byKeepingExtra()
		}
		d.halt(fleet.Wait{Cause: v1.CauseRemoval, Object: removal.Name, Remedies: remedies,
			For: fmt.Sprintf("removal %s ended as %s: %s", removal.Name, removal.Status.Phase, removal.Status.Message)})
	}
	return Continue{}
}

func (d *decider) recordMachines(listed *v1.BatchRemoval, removal *v1.NodeRemoval, successors []v1.MachineRef) {
	var replaced []*v1.RotatedMachine
	for _, target := range listed.Targets {
		m, ended := d.pinned(target.UID), stateIn(removal, target.UID)
		m.Message = ""
		if ended.State != v1.StateDeleted {
			m.State, m.Batch, m.DeletedFirst = v1.RotationQueued, 0, false
			continue
		}
		m.State, m.Replacement = v1.RotationReplaced, ended.Replacement
		if len(successors) > 0 {
			m.Replacement, successors = successors[0].Name, successors[1:]
		}
		replaced = append(replaced, m)
	}
	if len(replaced) > 0 {
		d.event(corev1.EventTypeNormal, string(v1.RotationReplaced), "replaced "+names(replaced))
	}
}

func stateIn(removal *v1.NodeRemoval, uid types.UID) v1.MachineStatus {
	if i := slices.IndexFunc(removal.Status.Machines, func(m v1.MachineStatus) bool { return m.UID == uid }); i >= 0 {
		return removal.Status.Machines[i]
	}
	return v1.MachineStatus{}
}

// recordLost is for a removal that someone has deleted past its finalizers. It takes each machine that is
// gone as subtracted: if that is wrong the pool stays a machine too large, where the opposite would cost one.
func (d *decider) recordLost(listed *v1.BatchRemoval) Action {
	if action, fresh := d.refresh(); !fresh {
		return action
	}
	lost := &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Name: listed.Name}, Status: v1.NodeRemovalStatus{Phase: v1.PhaseFailed,
		Message: "it was deleted by force; run nodeshed doctor", Pools: make([]v1.PoolStatus, 1)}}
	for _, target := range listed.Targets {
		if d.living(target.UID) == nil {
			lost.Status.Machines = append(lost.Status.Machines, v1.MachineStatus{MachineRef: v1.MachineRef{UID: target.UID}, State: v1.StateDeleted})
		}
	}
	if listed.Action.Shrinks() {
		lost.Status.Pools[0].Subtracted = int32(len(lost.Status.Machines))
	}
	return d.recordEnd(listed, lost)
}

// letGo lets a removal whose end is recorded be deleted, and takes it off the list.
func (d *decider) letGo(i int, removal *v1.NodeRemoval) Action {
	if removal != nil && slices.Contains(removal.Finalizers, v1.FinalizerRotation) {
		if action, done := d.once(Orphan(removal)); !done {
			return action
		}
	}
	d.status.Removals = slices.Delete(d.status.Removals, i, i+1)
	return Continue{}
}

// Orphan takes a rotation's finalizer off a removal.
func Orphan(removal *v1.NodeRemoval) UpdateRemoval {
	want := removal.DeepCopy()
	want.Finalizers = slices.DeleteFunc(want.Finalizers, func(f string) bool { return f == v1.FinalizerRotation })
	return UpdateRemoval{removal, want}
}
