package audit

import (
	"slices"
	"strings"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/text"
)

// lossKinds word each kind around the names of its pods or volumes, the gravest first.
var lossKinds = []struct {
	kind          v1.LossKind
	before, after string
}{
	{v1.LossBudgetOverridden, "deleted ", " in place of evicting"},
	{v1.LossPodTakenDown, "took down ", " with the machine"},
	{v1.LossVolumeAttached, "left volume ", " attached to a deleted machine"},
	{v1.LossVolumeDestroyed, "destroyed volume ", ""},
	{v1.LossPodLost, "lost ", ", or local data of it"},
}

// Forces reports whether a loss went past a protection. The others follow from any drain or deletion, and the plan shows them.
func Forces(l v1.Loss) bool { return l.Kind != v1.LossPodLost && l.Kind != v1.LossVolumeDestroyed }

// Happened returns a removal's losses, less those that a cancel could still avert.
func Happened(s *v1.NodeRemovalStatus) []v1.Loss {
	return slices.DeleteFunc(slices.Clone(s.Losses), func(l v1.Loss) bool {
		return l.Kind != v1.LossBudgetOverridden && slices.ContainsFunc(s.Machines, func(m v1.MachineStatus) bool { return m.Node == l.Node && m.State.Reversible() })
	})
}

// WithMachine reports whether it is the machine's deletion that causes a loss.
func WithMachine(l v1.Loss) bool {
	return l.Kind != v1.LossBudgetOverridden && l.Kind != v1.LossPodLost
}

// LossWords sums losses up, in a clause for each kind.
func LossWords(losses []v1.Loss) (clauses []string) {
	for _, k := range lossKinds {
		var names, budgets []string
		for _, l := range losses {
			if l.Kind == k.kind {
				names, budgets = append(names, l.Name), append(budgets, l.Budgets...)
			}
		}
		if len(names) == 0 {
			continue
		}
		clause := k.before + text.List(names) + k.after
		if slices.Sort(budgets); len(budgets) > 0 {
			clause += ", past budget " + text.List(slices.Compact(budgets))
		}
		clauses = append(clauses, clause)
	}
	return clauses
}

// LossLine words one loss in full.
func LossLine(l v1.Loss) string {
	line := strings.Join(LossWords([]v1.Loss{l}), "") + " (node " + l.Node
	if l.Detail != "" {
		line += "; " + l.Detail
	}
	return line + ")"
}
