package web

import (
	"context"
	"errors"
	"slices"
	"strings"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/render"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

func (m *planModel) deletes() bool { return m.removes() && m.plan.Action.Deletes() }

// footnote is what stands beside the button: why it failed, or why it is off.
func (m *planModel) footnote(failure error) error {
	if failure == nil {
		failure = m.objection()
	}
	// The top of the dialog has the whole refusal.
	if refused, ok := errors.AsType[*request.Refused](failure); ok && m.plan != nil && len(m.plan.Refusals) > 0 {
		return errors.New("Refused by " + string(refused.Guard) + "; see above")
	}
	return failure
}

func (m *planModel) settingsInForce() string {
	var all []string
	for _, machine := range m.plan.Machines {
		if words := settingsWords(machine.Settings, true); !slices.Contains(all, words) {
			all = append(all, words)
		}
	}
	return strings.Join(all, "; for other machines, ")
}

// unset goes by the first machine. settingsInForce has the others'.
func (m *planModel) unset() map[string]string {
	first := m.machines[0]
	governing := policy.Governing(m.Policies, m.Cluster.Key, m.Cluster.Pool(first.Pool))
	return unsetWords("Pool: ", policy.Resolve(m.plan.Action, v1.DrainSettings{}, governing, first.Drain), governing.Spec.Protect)
}

func (m *planModel) names() string {
	names := make([]string, len(m.machines))
	for i, machine := range m.machines {
		names[i] = fleet.DisplayName(machine.MachineRef)
	}
	return text.List(names)
}

// wording says what the dialog is for, whether the machines come back, and what its button does.
func (m *planModel) wording() (title, lead, button string) {
	machines := text.Count(len(m.machines), "machine")
	subject := machines
	if len(m.machines) == 1 {
		subject = m.names()
	}
	deleted := "drained and deleted"
	if m.plan != nil && slices.ContainsFunc(m.plan.Machines, undrained) {
		deleted = "deleted with its pods still on it where drain is off"
	}
	switch m.action {
	case actionRotate:
		return "Rotate pool " + m.pool.Name, "Batch by batch, each of these machines is " + deleted + ", and a new one takes its place.", "Rotate " + machines
	case actionReplace:
		if m.rotates() {
			return "Replace " + subject, "The pool grows first. Once a new machine is ready, an old one is " + deleted + ".", "Replace " + machines
		}
		return "Replace " + subject, "Each machine is " + deleted + ", and a new one comes back in its place.", "Replace " + machines
	case actionDrain:
		return "Drain " + subject, "The pods move away. The machines stay, cordoned, until you uncordon them.", "Drain " + machines
	case actionUncordon:
		return "Uncordon " + subject, "Pods can be scheduled there again, whoever cordoned it.", "Uncordon " + machines
	case actionGrow:
		return "Add to pool " + m.pool.Name, "The platform creates the new machines.", "Add " + text.Count(m.draft.Growth.By, "machine")
	case actionDeletePool:
		return "Delete pool " + m.pool.Name, "Every machine is " + deleted + ", and then the pool. Nothing comes back.", "Delete the pool and " + machines
	}
	return "Scale down " + subject, "Each machine is " + deleted + ", and its pool shrinks. Nothing comes back.", "Remove " + machines + " for good"
}

func undrained(m v1.PlannedMachine) bool { return policy.DrainOff(m.Settings) }

// afterWord labels the second bar, which does not count a replacement.
func (m *planModel) afterWord() string {
	if m.action == actionReplace {
		return "during"
	}
	return "after"
}

// waivable lists the guards that the dialog offers to waive, with those that are waived already.
func (m *planModel) waivable() []v1.Guard {
	guards := slices.Clone(m.plan.Waived)
	for _, r := range m.plan.Refusals {
		if r.Waivable && !slices.Contains(m.plan.Forbidden, v1.RestrictWaiveGuards) {
			guards = append(guards, r.Guard)
		}
	}
	slices.Sort(guards)
	return slices.Compact(guards)
}

// gauge is one resource of the cluster's workers, before and after.
type gauge struct {
	title         string
	before, after plan.Load
	words         func(plan.Load) string
}

func (m *planModel) gauges(ctx context.Context) []gauge {
	if !m.removes() || m.rotates() || !m.plan.PodsChecked {
		return nil
	}
	_, snapshot, err := m.session.Workload(ctx, m.Cluster)
	if err != nil {
		return nil // the operator has checked the pods for us
	}
	before, after := plan.Room(m.Cluster, snapshot, m.machines)
	if before.CPU.Allocatable == 0 {
		return nil
	}
	return []gauge{{"CPU", before.CPU, after.CPU, cores}, {"Memory", before.Memory, after.Memory, gibibytes}}
}

// turnOf is empty unless the plan is a rotation's.
func (m *planModel) turnOf(machine *fleet.Machine) string {
	if m.rotates() {
		if i := slices.IndexFunc(m.plan.Machines, func(p v1.PlannedMachine) bool { return p.UID == machine.UID }); i >= 0 {
			return render.Turn(m.plan.Machines[i])
		}
	}
	return ""
}
