package model

import (
	"slices"
	"testing"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

const (
	exact        = "exact"
	wrongMachine = "the wrong machine goes"
	targetStays  = "the target stays"
	refused      = "refused"
)

// situations are those in which test/e2e runs the usual recipe beside nodeshed, with the results that it has there.
// The target is never the machine that a set would pick anyway.
var situations = []struct {
	on               platform
	name             string
	setUp            func(w *world, sibling, other *resource) (target *resource)
	recipe, nodeshed string
}{
	{clusterAPI, "a quiet pool", quietPool, exact, exact},
	{clusterAPI, "a leftover mark on a sibling", leftoverMark, wrongMachine, exact},
	{clusterAPI, "the Machine watch is 2 s behind", laggingMachines, wrongMachine, exact},
	{clusterAPI, "a sibling is already deleting", siblingDeleting, targetStays, exact},
	{clusterAPI, "the old set of a stalled rolling update", stalledOld, exact, exact},
	{clusterAPI, "the new set of an OnDelete rollout", onDeleteNew, wrongMachine, exact},
	{clusterAPI, "the broken new machine of a stalled rolling update", stalledNew, wrongMachine, refused},
	{gardener, "a quiet pool", quietPool, exact, exact},
	{gardener, "a leftover priority on a sibling", leftoverMark, wrongMachine, exact},
	{gardener, "the Machine watch is 2 s behind", laggingMachines, wrongMachine, exact},
}

// TestTheUsualRecipeFailsWhereItDoesInTheSandbox holds the model's controllers to the real ones.
func TestTheUsualRecipeFailsWhereItDoesInTheSandbox(t *testing.T) {
	recipe := func(w *world, target *resource) {
		w.mark(target)
		// A person's two commands are further apart than any watch's usual delay.
		w.run(time.Second)
		w.resize(-1)
	}
	nodeshed := func(w *world, target *resource) {
		w.startOperator()
		w.remove(target)
	}
	for _, s := range situations {
		try := func(remove func(*world, *resource), want string) func(*testing.T) {
			return func(t *testing.T) {
				t.Parallel()
				simulate(t, s.on, *seed, func(t *testing.T, w *world) {
					machines := w.addWorkers(2)
					// The first goes by default: by name on Cluster API, and by name among the equally old on Gardener.
					target := s.setUp(w, machines[0], machines[1])
					w.takeStock()
					going := w.machines.where(func(m *resource) bool { return deleting(m) })
					remove(w, target)
					w.await(func() bool { return w.busy == 0 && w.allEnded() })
					for _, m := range going {
						w.machines.edit(m.Name, func(m *resource) { delete(m.Annotations, holdHook) })
					}
					w.rest()
					if got := outcome(w, target, going); got != want {
						t.Fatalf("%s; want: %s\n%s", got, want, w.story())
					}
				})
			}
		}
		t.Run(string(s.on)+"/"+s.name+"/the recipe", try(recipe, s.recipe))
		t.Run(string(s.on)+"/"+s.name+"/nodeshed", try(nodeshed, s.nodeshed))
	}
}

func outcome(w *world, target *resource, goingAnyway []*resource) string {
	gone := slices.DeleteFunc(w.destroyed(), func(name string) bool {
		return slices.ContainsFunc(goingAnyway, func(m *resource) bool { return m.Name == name })
	})
	switch removal := w.removals.get("r0"); {
	case slices.ContainsFunc(gone, func(name string) bool { return name != target.Name }):
		return wrongMachine
	case removal != nil && removal.Status.Phase == v1.PhaseRefused:
		return refused
	case len(gone) == 0:
		return targetStays
	case w.size() != w.record.SizeBefore-1:
		return "the size is wrong"
	}
	return exact
}

func quietPool(_ *world, _, other *resource) *resource { return other }

func leftoverMark(w *world, sibling, other *resource) *resource {
	w.mark(sibling)
	return other
}

func laggingMachines(w *world, _, other *resource) *resource {
	w.lag(theControllers, 2*time.Second, "machines")
	return other
}

// holdHook is a rival's.
const holdHook = preTerminateHooks + "example"

func siblingDeleting(w *world, sibling, other *resource) *resource {
	w.machines.edit(sibling.Name, func(m *resource) { m.annotate(holdHook, "") })
	w.deleteMachine(sibling)
	return other
}

func stalledOld(w *world, _, other *resource) *resource {
	w.rollOut(brokenImage)
	return other
}

func stalledNew(w *world, _, _ *resource) *resource {
	w.rollOut(brokenImage)
	return w.newMachine()
}

func onDeleteNew(w *world, sibling, _ *resource) *resource {
	w.deployments.edit(poolName, func(d *resource) { d.Spec.Rollout.Strategy.Type = onDelete })
	w.rollOut("v2")
	w.rest()
	w.deleteMachine(sibling)
	return w.newMachine()
}

// newMachine waits for the one machine of the new set.
func (w *world) newMachine() *resource {
	w.rest()
	return w.machines.where(func(m *resource) bool { return m.Spec.Image != "v1" })[0]
}
