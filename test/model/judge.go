package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/referee"
)

// patience is how long anything may take once the faults have stopped.
const patience = 10 * time.Minute

// longestStory ends a world in which something writes without end, as its patience would take minutes to run out.
const longestStory = 5000

// problem is for what no rule of the referee's covers. It fails the test all the same.
func (w *world) problem(format string, args ...any) {
	w.problems = append(w.problems, fmt.Sprintf(format, args...))
}

// rest runs the world until no controller has anything left to do.
func (w *world) rest() bool { return w.await(func() bool { return w.busy == 0 }) }

// await reports whether the condition comes true.
func (w *world) await(done func() bool) bool {
	w.until(patience, func() bool { return done() || len(w.timeline) > longestStory })
	return done()
}

// takeStock makes the world, once it is at rest, the referee's starting point.
func (w *world) takeStock() {
	w.rest()
	w.record = referee.Record{Gardener: w.platform == gardener, SizeBefore: w.size()}
	for _, m := range w.machines.all() {
		w.record.Machines = append(w.record.Machines, m.Name)
	}
	for _, set := range w.sets.all() {
		w.record.Sets = append(w.record.Sets, set.Name)
	}
	w.replicas = map[string]int32{}
	for _, d := range w.apps.all() {
		w.replicas[d.Name] = *d.Spec.Replicas
	}
	w.guardBudgets()
	w.timeline = nil
}

// begin takes stock, and starts the operator.
func (w *world) begin() {
	w.takeStock()
	w.startOperator()
}

func ended(r *v1.NodeRemoval) bool { return r.Status.Phase.Finished() && len(r.Finalizers) == 0 }

func (w *world) allEnded() bool {
	rotating := slices.ContainsFunc(w.rotations.all(), func(r *v1.NodeRotation) bool { return !r.Status.Phase.Finished() || len(r.Finalizers) > 0 })
	return !rotating && !slices.ContainsFunc(w.removals.versions, func(v *version) bool { return !ended(v.object.(*v1.NodeRemoval)) })
}

// judge waits for the removals to end and the world to come to rest, and hands the record to the referee.
func (w *world) judge() referee.Verdict {
	w.await(func() bool { return w.busy == 0 && w.allEnded() })
	r := &w.record
	r.SizeAfter, r.Unrest, r.Removals = w.size(), w.unrest(), nil
	for _, removal := range w.removals.all() {
		r.Removals = append(r.Removals, *removal)
	}
	r.Rotations, r.Leftovers = nil, w.leftovers()
	for _, rotation := range w.rotations.all() {
		r.Rotations = append(r.Rotations, *rotation)
	}
	all := *r
	if w.usable != nil {
		all.Budgets = append(slices.Clone(r.Budgets), *w.usable)
	}
	return referee.Check(&all)
}

// uphold fails the test, with the timeline, if a rule is broken.
func (w *world) uphold(t *testing.T) {
	t.Helper()
	verdict := w.judge()
	if len(verdict.Breaches)+len(w.problems) > 0 {
		t.Fatalf("%v %q\n%s", verdict.Breaches, w.problems, w.story())
	}
}

func (w *world) unrest() error {
	if !w.rest() {
		return errors.New("the writes do not end")
	}
	machines := w.machines.all()
	if i := slices.IndexFunc(machines, func(m *resource) bool { return deleting(m) }); i >= 0 {
		return fmt.Errorf("%s is still deleting", machines[i].Name)
	}
	// A rollout whose new machine never joins stays over its size.
	stalled := slices.ContainsFunc(machines, func(m *resource) bool { return m.Spec.Image == brokenImage })
	if len(machines) != w.size() && !stalled {
		return fmt.Errorf("it has %d machines at a size of %d", len(machines), w.size())
	}
	return nil
}

func (w *world) leftovers() (left []string) {
	for _, s := range []*store{w.clusters.store, w.deployments.store, w.sets.store, w.machines.store, w.controlPlanes.store, w.owners.store, w.nodes.store, w.apps.store, w.pods.store} {
		if s == nil {
			continue
		}
		for _, v := range s.versions {
			if vm := w.vms[v.GetName()]; s == w.machines.store && vm != nil && w.leftDrained(vm.node) {
				if !v.object.(*resource).annotated(v1.AnnotationMaintenance) {
					left = append(left, "Machine "+v.GetName()+" does not say who drained it")
				}
				continue
			}
			for _, trace := range []string{"nodeshed", fenceLabel, forceLabel, `"paused":true`, corev1.LabelNodeExcludeBalancers} {
				if strings.Contains(string(v.json()), trace) {
					left = append(left, fmt.Sprintf("%s %s keeps %s", s.kind.Kind, v.GetName(), trace))
				}
			}
		}
	}
	for _, node := range w.nodes.all() {
		if drained := w.leftDrained(node.Name); node.Spec.Unschedulable != drained {
			left = append(left, fmt.Sprintf("node %s: cordoned is %t, want %t", node.Name, node.Spec.Unschedulable, drained))
		}
	}
	for _, d := range w.apps.all() {
		if *d.Spec.Replicas != w.replicas[d.Name] {
			left = append(left, fmt.Sprintf("Deployment %s went from %d to %d replicas", d.Name, w.replicas[d.Name], *d.Spec.Replicas))
		}
	}
	return left
}

func (w *world) leftDrained(node string) bool {
	return slices.ContainsFunc(w.removals.all(), func(r *v1.NodeRemoval) bool {
		return slices.ContainsFunc(r.Status.Machines, func(m v1.MachineStatus) bool { return m.Node == node && m.State == v1.StateDrained })
	})
}

// destroyed names the machines whose VMs have gone since the world took stock.
func (w *world) destroyed() (names []string) {
	for _, e := range w.record.Ledger {
		if e.Event == "destroyed" {
			names = append(names, e.Machine)
		}
	}
	slices.Sort(names)
	return names
}
