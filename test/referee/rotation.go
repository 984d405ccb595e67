package referee

import (
	"slices"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/record"
)

// UsableNodes is the name of the Budget that holds a rotation to its maxUnavailable.
const UsableNodes = "usable nodes"

// ofRotation reports whether a rotation has created a removal.
func ofRotation(removal *v1.NodeRemoval) bool { return removal.Labels[v1.LabelRotation] != "" }

// rotationTakes reports whether a rotation may take a machine: one that it was asked for, or one that is new.
func (r *Record) rotationTakes(machine string) bool {
	return !slices.Contains(r.Machines, machine) || slices.ContainsFunc(r.Rotations, func(rotation v1.NodeRotation) bool {
		return len(rotation.Spec.Targets) == 0 || slices.ContainsFunc(rotation.Spec.Targets, func(t v1.Target) bool { return t.Name == machine })
	})
}

func (v *Verdict) rotatedOnce(r *Record) {
	for _, rotation := range r.Rotations {
		if !rotation.Status.Phase.Finished() || len(rotation.Finalizers) > 0 {
			v.breach(NothingLeft, "rotation %s has not ended: %s: %s", rotation.Name, rotation.Status.Phase, rotation.Status.Message)
		}
		for _, m := range rotation.Status.Machines {
			destroyed := slices.ContainsFunc(r.events("destroyed"), func(vm record.Entry) bool { return vm.Machine == m.Name })
			removal := r.naming(record.Entry{Machine: m.Name})
			switch {
			case !destroyed && (m.State.Done() || rotation.Status.Phase == v1.PhaseSucceeded):
				v.breach(CountedOnce, "rotation %s is done with %s, and its VM is there", rotation.Name, m.Name)
			case m.State == v1.RotationKept && r.DeletedBy(true, m.Name) && (removal == nil || ofRotation(removal)):
				v.breach(OnlyNamed, "rotation %s says that it kept %s, which nodeshed deleted", rotation.Name, m.Name)
			}
		}
	}
}
