package lifecycle

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// transitions has every state that a machine may enter from each state. A removal
// skips the states of a drain for a machine that has no Node, or whose drain is off.
var transitions = map[v1.State][]v1.State{
	v1.StateActive:    {v1.StateRemoving},
	v1.StateRemoving:  {v1.StateCordoned, v1.StateDrained, v1.StateDeleting, v1.StateActive},
	v1.StateCordoned:  {v1.StateDraining, v1.StateDrained, v1.StateDeleting, v1.StateActive},
	v1.StateDraining:  {v1.StateDetaching, v1.StateDrained, v1.StateDeleting, v1.StateActive},
	v1.StateDetaching: {v1.StateDrained, v1.StateDeleting, v1.StateActive},
	v1.StateDrained:   {v1.StateActive},
	// Deleting is the point of no return. It ends as Active only where the Machine left with its cluster, and its VM lives on.
	v1.StateDeleting: {v1.StateDeleted, v1.StateActive},
	v1.StateDeleted:  nil,
}

// move is the only place where a machine's state changes. It has that saved, with one Event for all the machines.
func (d *decider) move(to v1.State, targets ...*target) Action {
	if len(targets) == 0 {
		return nil
	}
	for _, t := range targets {
		if !slices.Contains(transitions[t.State], to) {
			d.failed(fmt.Errorf("a bug in nodeshed: %s cannot go from %s to %s", t.name(), t.State, to))
			return nil
		}
	}
	for _, t := range targets {
		t.State, t.Message, t.Blockers, t.Deadline = to, "", nil, nil
		if to == v1.StateActive {
			d.forgetLosses(t)
		}
		t.History = append(t.History, v1.Transition{State: to, Time: metav1.NewMicroTime(d.Now)})
	}
	d.event(corev1.EventTypeNormal, string(to), fmt.Sprintf("%s: %s", to, names(targets)))
	return d.save()
}
