package forecast

import (
	"encoding/json"
	"fmt"
	"strings"
)

func compact(value any) []byte {
	text, _ := json.Marshal(value)
	return text
}

// String has all that it takes to see why a case failed.
func (tr *trial) String() string {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	line("To run it again: make forecast SEED=%d ARGS=-case=%d", *seed, tr.Number)
	line("Case: %s %v %s", tr.Action, tr.targets, compact(tr.scenario))
	for i, n := range tr.Nodes {
		line("  %s %s", tr.nodes[i], compact(n))
	}
	for _, w := range tr.Workloads {
		line("  %s", compact(w))
	}
	line("Before:\n%s", tr.before)
	line("Plan: blocked is %t; warnings %q", tr.plan.Blocked, tr.plan.Warnings)
	for _, w := range tr.plan.Workloads {
		line("  %s: %d of %s %s, down is %t: %s", w.Verdict, w.Count, w.Kind, w.Name, w.Down, w.Reason)
	}
	line("After:\n%s", tr.after)
	line("Removal: %s: %s", tr.removal.Status.Phase, tr.removal.Status.Message)
	for _, m := range tr.removal.Status.Machines {
		line("  %s: %s %s", m.Node, m.State, m.Message)
		for _, blocker := range m.Blockers {
			line("    %s: %s", blocker.Cause, blocker.Message)
		}
	}
	return b.String()
}

func (v *view) String() string {
	var lines []string
	for _, n := range v.nodes {
		line := fmt.Sprintf("  %s in %s:", n.Name, n.Labels[topologyKeys[byZone]])
		for _, pod := range v.pods {
			if pod.Spec.NodeName == n.Name {
				line += " " + pod.Name
			}
		}
		lines = append(lines, line)
	}
	for _, pod := range v.pods {
		if !scheduled(&pod) {
			why, _, _ := strings.Cut(whyUnschedulable(&pod), " preemption:")
			lines = append(lines, fmt.Sprintf("  %s is Pending: %s", pod.Name, why))
		}
	}
	for _, b := range v.budgets {
		lines = append(lines, fmt.Sprintf("  budget %s: %d healthy, needs %d, allows %d", b.Name, b.Status.CurrentHealthy, b.Status.DesiredHealthy, b.Status.DisruptionsAllowed))
	}
	return strings.Join(lines, "\n")
}
