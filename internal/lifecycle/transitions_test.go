package lifecycle

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

func TestDecideMakesEveryTransitionOfTheTableAndNoOther(t *testing.T) {
	situations := map[string]func(*script){
		"nothing happens":   func(*script) {},
		"it is cancelled":   func(s *script) { s.Removal.Spec.Cancel = true },
		"the Node goes":     func(s *script) { delete(s.Workload.Nodes, "w-1") },
		"the machine goes":  func(s *script) { s.destroy("w-1") },
		"the cluster moves": func(s *script) { s.machine("w-1").Moving = true },
	}
	made := map[string]bool{}
	record := func(s *script) {
		s.play()
		if s.last.Err != nil {
			t.Errorf("%s: %v", s.Removal.Spec.Action, s.last.Err)
		}
		from := v1.StateActive
		for _, entered := range s.first().History {
			made[fmt.Sprint(from, " to ", entered.State)], from = true, entered.State
		}
	}
	record(request(t, v1.ActionRemove, "w-1"))
	for action, states := range map[v1.Action][]v1.State{v1.ActionRemove: {v1.StateDeleting}, v1.ActionReplace: {v1.StateDeleting}, v1.ActionDrain: {v1.StateDrained}} {
		for _, state := range append(states, v1.StateRemoving, v1.StateCordoned, v1.StateDraining, v1.StateDetaching) {
			for _, happen := range situations {
				s := at(t, action, state)
				happen(s)
				record(s)
			}
		}
	}

	var table []string
	for from, all := range transitions {
		for _, to := range all {
			table = append(table, fmt.Sprint(from, " to ", to))
		}
	}
	if got := slices.Sorted(maps.Keys(made)); !slices.Equal(got, slices.Sorted(slices.Values(table))) {
		t.Errorf("Decide made\n\t%q\nand the table has\n\t%q", got, slices.Sorted(slices.Values(table)))
	}
}

func TestATransitionOutsideTheTableChangesNothing(t *testing.T) {
	d := newDecider(at(t, v1.ActionRemove, v1.StateDeleted).Observation)
	if action := d.move(v1.StateActive, d.targets...); action != nil || d.err == nil || d.targets[0].State != v1.StateDeleted {
		t.Errorf("it returned %v and %v, and the state is %s", action, d.err, d.targets[0].State)
	}
}
