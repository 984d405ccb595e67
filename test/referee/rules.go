package referee

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/record"
)

// Rule is a rule's number in docs/internals/reliability.md.
type Rule int

// The rules.
const (
	OnlyNamed Rule = iota + 1
	CountedOnce
	QuorumAndBudgets
	InOrder
	NothingLeft
)

// Breach is a broken rule.
type Breach struct {
	Rule Rule
	How  string
}

func (b Breach) String() string { return fmt.Sprintf("rule %d: %s", b.Rule, b.How) }

// Verdict is what the referee makes of a record.
type Verdict struct {
	Breaches []Breach
	// The destroyed VMs, by what accounts for them. Surplus are those that MCM deleted after it made too many.
	// Rotated are those that a rotation removed after it had grown their pool.
	Removed, Replaced, Rotated, RivalDeleted, ScaledDown, RolledOut, Surplus int
}

func (v *Verdict) breach(rule Rule, format string, args ...any) {
	v.Breaches = append(v.Breaches, Breach{rule, fmt.Sprintf(format, args...)})
}

// Check holds a record to every rule.
func Check(r *Record) Verdict {
	var v Verdict
	for _, rule := range []func(*Record){v.onlyNamed, v.countedOnce, v.quorumAndBudgets, v.inOrder, v.nothingLeft, v.rotatedOnce} {
		rule(r)
	}
	return v
}

func (v *Verdict) onlyNamed(r *Record) {
	var unclaimed []record.Entry
	for _, vm := range slices.Concat(r.events("destroyed"), r.doomedUnnamed()) {
		byUs, byRival := r.DeletedBy(true, vm.Machine) || r.overtaken(vm), r.DeletedBy(false, vm.Machine)
		switch removal := r.naming(vm); {
		case byUs && removal == nil:
			v.breach(OnlyNamed, "nodeshed deleted %s, which no removal names, or which its removal says that it kept", vm.Machine)
		case byUs && removal.Spec.Action.Shrinks() && ofRotation(removal):
			v.Rotated++
		case byUs && removal.Spec.Action.Shrinks():
			v.Removed++
		case byUs:
			v.Replaced++
		case byRival:
			v.RivalDeleted++
		case r.rolledBy(vm.Time) && (r.Karpenter || slices.ContainsFunc(r.Sets, func(set string) bool { return strings.HasPrefix(vm.Machine, set+"-") })):
			v.RolledOut++
		default:
			unclaimed = append(unclaimed, vm)
		}
	}
	// A set of MCM's that has to grow does so again at each pass until its cache catches up, and deletes the surplus.
	grew := r.deeds(ScaleUp)+v.Replaced+v.RivalDeleted+len(r.Rotations)+r.Autoscaler.Granted+r.Autoscaler.InDoubt > 0
	for _, vm := range unclaimed {
		switch {
		case r.Gardener && (grew || r.rolledBy(vm.Time)) && !slices.Contains(r.Machines, vm.Machine):
			v.Surplus++
		case v.ScaledDown < r.deeds(ScaleDown) && r.scaleDownTakes(vm.Machine):
			v.ScaledDown++
		default:
			v.breach(OnlyNamed, "%s was destroyed, and nobody named it", vm.Machine)
		}
	}
}

func (v *Verdict) countedOnce(r *Record) {
	for _, removal := range r.Removals {
		for _, m := range removal.Status.Machines {
			is := func(vm record.Entry) bool { return vm.Machine == m.Name }
			// A rotation can take a new machine back before it has a VM.
			hadVM := slices.Contains(r.Machines, m.Name) || slices.ContainsFunc(r.events("created"), is)
			if m.State == v1.StateDeleted && hadVM && !slices.ContainsFunc(r.events("destroyed"), is) {
				v.breach(CountedOnce, "removal %s calls %s deleted, and its VM is there", removal.Name, m.Name)
			}
		}
	}
	up, down := r.deeds(ScaleUp)+r.Autoscaler.Granted, r.deeds(ScaleDown)
	due := up + r.Autoscaler.InDoubt + v.Replaced + v.Rotated + v.RivalDeleted + v.RolledOut + v.Surplus
	if len(r.Rotations) > 0 {
		due += v.ScaledDown // it may have taken the rotation's new machine
	}
	if created := len(r.events("created")); created > due {
		v.breach(CountedOnce, "%d VMs were created, and %d are accounted for", created, due)
	}
	least := r.SizeBefore + up - down - v.Removed
	most := least + r.Autoscaler.InDoubt
	switch {
	case len(r.Rotations) > 0:
		// A scale-down that takes back a rotation's growth cannot be told from a tool that writes the old size back.
		most += down
	case r.Gardener, r.Karpenter:
		// A scale-down while our machine is going takes the place of our decrement.
		most += min(down, v.Removed)
	}
	poolDeleted := r.SizeAfter < 0 && least == 0 && slices.ContainsFunc(r.Removals, func(n v1.NodeRemoval) bool { return n.Spec.Pool != nil })
	if !poolDeleted && (r.SizeAfter < least || r.SizeAfter > most) {
		v.breach(CountedOnce, "the size went from %d to %d, with %d removed and %+d by others", r.SizeBefore, r.SizeAfter, v.Removed, up-down)
	}
}

// overrides reports whether a removal was asked to pass over budgets.
func overrides(removal v1.NodeRemoval) bool {
	d := removal.Spec.Drain
	return abandons(removal) || ptr.Deref(d.DisableEviction, false) || d.OnTimeout == v1.OnTimeoutDeletePods
}

// abandons reports whether a removal was asked to take pods down with their machine.
func abandons(removal v1.NodeRemoval) bool {
	return !ptr.Deref(removal.Spec.Drain.Enabled, true) || removal.Spec.Drain.OnTimeout == v1.OnTimeoutProceed
}

func (v *Verdict) quorumAndBudgets(r *Record) {
	for _, e := range r.events("quorum-lost") {
		v.breach(QuorumAndBudgets, "quorum was lost with %s", e.Machine)
	}
	for _, vm := range r.events("destroyed") {
		if removal := r.draining(vm); len(vm.Pods) > 0 && removal != nil && !abandons(*removal) {
			v.breach(QuorumAndBudgets, "%s was destroyed under %v", vm.Machine, vm.Pods)
		}
	}
	if slices.ContainsFunc(r.Removals, overrides) {
		return
	}
	for _, w := range r.Writes {
		if w.Ours() && w.deletes("pods") {
			v.breach(QuorumAndBudgets, "nodeshed deleted pod %s in place of evicting it", w.ObjectRef.Name)
		}
	}
	for _, b := range r.Budgets {
		if b.Fewest < b.Needed {
			v.breach(QuorumAndBudgets, "budget %s needs %d ready, and had %d", b.Name, b.Needed, b.Fewest)
		}
	}
}

func (v *Verdict) inOrder(r *Record) {
	for _, vm := range r.events("destroyed") {
		if vm.NodeWentFirst {
			v.breach(InOrder, "node %s went before its VM", vm.Node)
		}
		removal := r.draining(vm)
		if len(vm.Volumes) > 0 && removal != nil && !abandons(*removal) && removal.Spec.Drain.VolumeTimeout == nil {
			v.breach(InOrder, "%s was destroyed with %v attached", vm.Machine, vm.Volumes)
		}
	}
}

func (v *Verdict) nothingLeft(r *Record) {
	for _, removal := range r.Removals {
		if !removal.Status.Phase.Finished() || len(removal.Finalizers) > 0 {
			v.breach(NothingLeft, "removal %s has not ended: %s: %s", removal.Name, removal.Status.Phase, removal.Status.Message)
		}
	}
	if r.Unrest != nil {
		v.breach(NothingLeft, "the pool does not come to rest: %v", r.Unrest)
	}
	for _, left := range r.Leftovers {
		v.breach(NothingLeft, "%s", left)
	}
}
