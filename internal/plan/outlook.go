package plan

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/placement"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// longGrace is the grace period from which the plan mentions it.
const longGrace = 5 * time.Minute

// outlook is one thing that happens to a pod.
type outlook struct {
	verdict v1.Verdict
	reason  string
	remedy  v1.Remedy
}

func (o outlook) remedies() v1.Remedies {
	if o.remedy.Text == "" {
		return nil
	}
	return v1.Remedies{o.remedy}
}

// outlooks words all that the forecast has found about a pod. There is at least one.
func (p *planner) outlooks(e *entry) []outlook {
	all := []outlook{p.departure(e)}
	add := func(v v1.Verdict, reason string) { all = append(all, outlook{verdict: v, reason: reason}) }
	if e.down && e.Replaced() {
		all = append(all, p.downtime(e))
	}
	if !p.leaves(e) {
		return all
	}
	if e.awaitsUnmarking() {
		all = append(all, eviction(e))
	}
	if p.Workload.Missing[workload.Budgets] != nil && workload.Live(e.Pod.Pod) {
		add(v1.VerdictUnknown, "PodDisruptionBudgets cannot be read, and one may cover it")
	}
	if e.markedIndefinitely() {
		all = append(all, outlook{v1.VerdictBlocked, "it does not finish, and its mark does not expire", v1.Remedy{Kind: v1.RemedyEvictDoNotDisrupt,
			Text: "take the mark off when the pod may go, or evict it with " + verdict.SettingWaitForDoNotDisrupt + "=false"}})
	}
	if loss := e.Loss(p.Workload, p.leaving); loss != "" && !e.completes() && !e.Agent() {
		all = append(all, outlook{v1.VerdictLost, loss, waitingHelps(e)})
	}
	if e.volume != "" && p.Spec.Action != v1.ActionDrain {
		add(v1.VerdictLost, "its data is on local volume "+e.volume+", and it cannot start elsewhere")
	} else if e.needsRoom() {
		all = append(all, p.roomOutlooks(e)...)
	}
	if paths := e.HostPaths(); len(paths) > 0 && !e.Agent() {
		add(v1.VerdictMoves, "what it wrote to hostPath "+text.List(paths)+" stays behind")
	}
	if s := e.target.settings; s.Drain && s.GracePeriod == nil && e.Grace() > longGrace {
		all = append(all, outlook{v1.VerdictWaits, "it may take its grace period of " + text.Duration(e.Grace()) + " to stop",
			v1.Remedy{Kind: v1.RemedyGracePeriod, Text: "--grace-period shortens that"}})
	}
	return all
}

// leaves reports whether the removal ends a pod that is not its node's own.
func (p *planner) leaves(e *entry) bool {
	return (e.Handling == verdict.Evict || e.Handling == verdict.Await) && !workload.Finished(e.Pod.Pod)
}

// completes reports whether the pod is left to finish its work.
func (e *entry) completes() bool {
	return e.Handling == verdict.Await && e.target.settings.Drain && (e.Setting == "" || e.owner.Kind == "Job" || !e.Replaced())
}

// awaitsUnmarking reports whether the pod is waited for, and is evicted once its do-not-disrupt mark no longer holds.
func (e *entry) awaitsUnmarking() bool {
	return e.Handling == verdict.Await && e.target.settings.Drain && !e.completes()
}

func (e *entry) markedIndefinitely() bool {
	endOfTime := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	return e.awaitsUnmarking() && verdict.DoNotDisrupt(e.Pod.Pod, endOfTime) != ""
}

func waitingHelps(e *entry) v1.Remedy {
	if e.owner.Kind == "Job" {
		return v1.Remedy{Kind: v1.RemedyWaitForJobs, Text: "--wait-for-jobs lets it finish"}
	}
	return v1.Remedy{}
}

// departure is how the pod leaves its node, if it does.
func (p *planner) departure(e *entry) outlook {
	s, past := e.target.settings, ""
	if e.Guarded() {
		past = ", past budget " + text.List(e.BudgetNames())
	}
	switch {
	case e.Handling == verdict.Leave, e.Handling == verdict.Stop:
		return outlook{verdict: v1.VerdictStays, reason: e.Why}
	case workload.Finished(e.Pod.Pod):
		return outlook{verdict: v1.VerdictMoves, reason: "has finished; only its record is deleted"}
	case !s.Drain:
		return outlook{verdict: v1.VerdictForced, reason: "drain is off: it goes down with the machine" + past}
	case e.Handling == verdict.Await:
		return outlook{verdict: v1.VerdictWaits, reason: e.Why + afterTimeout(s)}
	case s.DisableEviction && e.Handling == verdict.Returns:
		return outlook{verdict: v1.VerdictStays, reason: e.Why + past}
	case s.DisableEviction && e.Guarded():
		return outlook{verdict: v1.VerdictForced, reason: "deleted, not evicted" + past}
	case s.DisableEviction:
		return outlook{verdict: v1.VerdictMoves, reason: "deleted, not evicted"}
	}
	return eviction(e)
}

func eviction(e *entry) outlook {
	s, ruling := e.target.settings, e.ruling
	switch {
	case e.operator.Part == verdict.Cannot:
		return outlook{v1.VerdictNever, e.operator.Why + afterTimeout(s), fleet.Manually(e.operator.Fix)}
	case e.operator.Part == verdict.Refuses:
		return outlook{v1.VerdictBlocked, e.operator.Why + afterTimeout(s), fleet.Manually(e.operator.Fix)}
	case e.surged() && ruling.Answer == verdict.Never:
		return outlook{verdict: v1.VerdictMoves, reason: fmt.Sprintf("after a surge of %s for budget %s", text.Count(e.surge.By, "replica"), e.BudgetNames()[0])}
	case e.surged() && e.room.SurgeFails:
		return outlook{verdict: v1.VerdictMoves, reason: "the pod that a surge adds may find no node, and it is then evicted all the same"}
	case e.surged():
		return outlook{verdict: v1.VerdictMoves, reason: "after a surge of " + text.Count(e.surge.By, "replica") + ", which keeps it up"}
	case e.operator.Part == verdict.Moves:
		return outlook{verdict: v1.VerdictOperatorMoves, reason: e.operator.Why}
	case ruling.Answer == verdict.Never:
		why, fix := withSurge(e, ruling.Why, fleet.Manually(ruling.Fix))
		return outlook{v1.VerdictNever, why + afterTimeout(s), fix}
	case ruling.Answer == verdict.Short:
		return outlook{v1.VerdictBlocked, ruling.Why + afterTimeout(s), fleet.Manually(ruling.Fix)}
	case e.Handling == verdict.Returns:
		return outlook{verdict: v1.VerdictStays, reason: e.Why}
	case e.Agent():
		return outlook{verdict: v1.VerdictUnknown, reason: "its operator has pinned it to this node, and decides whether it starts anywhere else; it is evicted last"}
	case ruling.Answer == verdict.Later:
		return outlook{verdict: v1.VerdictWaits, reason: ruling.Why}
	}
	return outlook{verdict: v1.VerdictMoves}
}

// withSurge offers a surge that was not asked for, or says why one that was is declined.
func withSurge(e *entry, why string, fix v1.Remedy) (string, v1.Remedy) {
	switch asked := e.target.settings.Surge; {
	case e.surge == nil:
	case asked && e.surge.Declined != "":
		why += "; no surge: " + e.surge.Declined
	case !asked && e.surge.Declined == "":
		fix = v1.Remedy{Kind: v1.RemedySurge, Text: "--surge moves it with no downtime"}
	}
	return why, fix
}

func (p *planner) downtime(e *entry) outlook {
	switch {
	case e.held():
		return outlook{verdict: v1.VerdictGoesDown, reason: "when it goes, no replica is ready"}
	case e.operator.Part == verdict.Moves:
		return outlook{verdict: v1.VerdictOperatorMoves, reason: "no other replica is ready meanwhile"}
	}
	why, fix := withSurge(e, "no replica is ready on a node that stays", v1.Remedy{})
	return outlook{v1.VerdictGoesDown, why, fix}
}

// roomOutlooks say whether the pod's successor finds a node.
func (p *planner) roomOutlooks(e *entry) (all []outlook) {
	add := func(v v1.Verdict, reason string) { all = append(all, outlook{verdict: v, reason: reason}) }
	switch room := e.room; {
	case e.provisioner != "":
		add(v1.VerdictUnknown, fmt.Sprintf("it may be Pending until %s adds a node to pool %s: %s", p.Cluster.Platform, e.provisioner, room.Why))
	case p.waitsForItsNode(e):
		add(v1.VerdictUnschedulable, "it can run only on the drained nodes, and is down until the node is back")
	case room.Fate == placement.NoRoom && room.Stalls && e.surged():
		add(v1.VerdictUnschedulable, "no node can take the pod that a surge adds: "+room.Why)
	case room.Fate == placement.NoRoom:
		add(v1.VerdictUnschedulable, room.Why+p.preemption(e))
	case room.Fate == placement.Stuck:
		all = append(all, outlook{v1.VerdictBlocked, "its budget stays closed, as the pod before it finds no node: " + room.Why + afterTimeout(e.target.settings),
			fleet.Manually("make room, or relax that constraint")})
	case room.Fate == placement.Unsure:
		add(v1.VerdictUnknown, "it may find no node, depending on where the other pods and any new machine land: "+room.Why+p.preemption(e))
	case room.Fate == placement.NeedsReplacement:
		add(v1.VerdictWaits, "it is Pending until the replacement joins: "+room.Why)
	case room.Fate == placement.Delayed && p.Spec.Action == v1.ActionReplace:
		add(v1.VerdictWaits, "it may be Pending until the Node is replaced: "+room.Why)
	case room.Fate == placement.Delayed && e.target.settings.Drain:
		add(v1.VerdictWaits, "it may be Pending until the Node is deleted: "+room.Why)
	}
	earlier := p.Workload.Predecessors(e.Pod.Pod)
	if i := slices.IndexFunc(earlier, func(pod *corev1.Pod) bool { return !verdict.Ready(pod) }); i >= 0 {
		add(v1.VerdictUnknown, "its StatefulSet does not create it again until "+earlier[i].Name+" is ready")
	}
	if why := unmodelled(e.Pod.Pod); why != "" {
		add(v1.VerdictUnknown, why)
	}
	if p.Workload.LacksVolumes() && slices.ContainsFunc(e.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }) {
		add(v1.VerdictUnknown, "its volumes cannot be read, and may tie it to this node")
	}
	return all
}

func afterTimeout(s policy.Settings) string {
	if s.Timeout == 0 {
		return ""
	}
	return fmt.Sprintf("; after %s: %s", text.Duration(s.Timeout), s.OnTimeout)
}
