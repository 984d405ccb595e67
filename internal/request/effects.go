package request

import (
	"fmt"
	"slices"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
)

// Effect is what a change of settings does to a machine that a removal is working on.
type Effect struct {
	Removal, Node string
	// Words follow the node's name.
	Words string
	// Destructive is set if the machine or its pods go in a way that they would not have.
	Destructive bool
}

func (e Effect) String() string {
	return fmt.Sprintf("%s, in removal %s, %s", e.Node, e.Removal, e.Words)
}

// Destructive reports whether any of the effects is.
func Destructive(effects []Effect) bool {
	return slices.ContainsFunc(effects, func(e Effect) bool { return e.Destructive })
}

// PolicyEffects returns what it does to the running removals of a pool when another policy comes to govern it, the destructive ones first.
func PolicyEffects(c *fleet.Cluster, pool *fleet.Pool, removals []v1.NodeRemoval, before, after *v1.PoolPolicy, now time.Time) (all []Effect) {
	for i := range removals {
		r := &removals[i]
		if r.Status.Phase != v1.PhaseRunning || fleet.ClusterOf(r) != c.Key {
			continue
		}
		for j := range r.Status.Machines {
			status := &r.Status.Machines[j]
			m := c.Machine(status.UID)
			if m == nil || m.Pool != pool.Name || !status.State.Reversible() {
				continue
			}
			was, is := policy.Resolve(r.Spec.Action, r.Spec.Drain, before, m.Drain), policy.Resolve(r.Spec.Action, r.Spec.Drain, after, m.Drain)
			words := harm(r.Spec.Action, status, was, is, now)
			switch {
			case words != "":
			case policy.Protects(&r.Spec, before, v1.ProtectDowntime) && !policy.Protects(&r.Spec, after, v1.ProtectDowntime):
				words = "has its pods evicted even where that takes a workload down"
			case !status.Admitted && len(policy.Checks(after, r.Spec.Allow)) < len(policy.Checks(before, r.Spec.Allow)):
				words = "starts without a check that it was to wait for"
			}
			e := Effect{Removal: r.Name, Node: fleet.DisplayName(status.MachineRef), Words: words, Destructive: words != ""}
			if !e.Destructive {
				e.Words = "goes on under these settings; " + Deadline(status, is, now)
			}
			all = append(all, e)
		}
	}
	slices.SortStableFunc(all, func(a, b Effect) int {
		return map[[2]bool]int{{true, false}: -1, {false, true}: 1}[[2]bool{a.Destructive, b.Destructive}]
	})
	return all
}

// harm says how new settings cut a machine's drain short, if they do.
func harm(action v1.Action, m *v1.MachineStatus, was, is policy.Settings, now time.Time) string {
	pods := text.Count(m.PodsLeft, "pod")
	switch sooner := func(was, is time.Duration) bool { return is > 0 && (was == 0 || is < was) }; {
	case !is.Drain && was.Drain:
		return "is deleted at once with " + pods + " on it, whatever any budget says"
	case is.DisableEviction && !was.DisableEviction:
		return "has " + pods + " deleted at once, whatever any budget says"
	case is.Escalates() && (!was.Escalates() || sooner(was.Timeout, is.Timeout) || is.OnTimeout != was.OnTimeout):
		return "has " + pods + " left; " + Deadline(m, is, now)
	case action != v1.ActionDrain && was.WaitForVolumes && (!is.WaitForVolumes || sooner(was.VolumeTimeout, is.VolumeTimeout)):
		return "can be deleted with volumes still attached"
	case is.GracePeriod != nil && (was.GracePeriod == nil || *is.GracePeriod < *was.GracePeriod):
		return "has " + pods + " killed after " + text.Duration(*is.GracePeriod)
	case (was.WaitForJobs && !is.WaitForJobs) || (was.WaitForDoNotDisrupt && !is.WaitForDoNotDisrupt):
		return "has the pods that it was waiting for evicted at once"
	}
	return ""
}

// Deadline says when a machine's drain times out under some settings, and what follows.
func Deadline(m *v1.MachineStatus, s policy.Settings, now time.Time) string {
	began, then := m.Since(v1.StateDraining), Follows(s.OnTimeout)
	switch left := began.Add(s.Timeout).Sub(now); {
	case s.Timeout == 0:
		return "its drain has no time limit"
	case began.IsZero():
		return text.Duration(s.Timeout) + " after its drain starts, " + then
	case left <= 0:
		return "the timeout has passed already, so right away " + then
	default:
		return "in " + text.Duration(left.Round(time.Second)) + ", " + then
	}
}

// Follows words what comes after a timeout.
func Follows(then v1.OnTimeout) string {
	switch then {
	case v1.OnTimeoutDeletePods:
		return "the pods that are left are deleted, past their budgets"
	case v1.OnTimeoutProceed:
		return "the machine is deleted with whatever is still on it"
	}
	return "the removal is cancelled"
}
