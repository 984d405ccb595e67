package drain

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Target is a node being drained. Look fills in the second half.
type Target struct {
	verdict.Node
	Settings policy.Settings
	// Since is when its drain began.
	Since time.Time
	// Force deletes pods past their budgets. Overdue does so for every wave at once.
	Force, Overdue bool
	// Abandoned sends no more requests: the machine goes with what is left.
	Abandoned bool
	// Cancels is set if a timeout would undo the removal, and KeepUp if downtime is refused.
	Cancels, KeepUp bool

	// Left are the pods that keep the node from being drained.
	Left     []verdict.Pod
	Blockers []v1.Blocker
	// Progress says what some of the other pods are doing, which is routine.
	Progress string
	// Overriding are the pods that are about to be deleted past a budget.
	Overriding []verdict.Pod

	progressRank int
}

// Pass is one look at a removal's nodes, and the requests that follow from it.
type Pass struct {
	API      kubernetes.Interface
	Workload *workload.Snapshot
	Evictor  *Evictor
	Removal  fleet.Owner
	// Leaving are the nodes that this or another removal is emptying.
	Leaving sets.Set[string]
	// PlannedDown are the workloads whose downtime the plan has shown, as it names them.
	PlannedDown sets.Set[string]
	// UnaccountedDisruptions are pods that their budgets still count, although they are going down with other machines.
	UnaccountedDisruptions []verdict.Pod
	Now                    time.Time
	// Edit returns the command that changes the removal by some flags.
	Edit func(flags string) string
	// MayAbandon is set if deleting the machine with its pods can be offered as a way out.
	MayAbandon bool

	// WakeAt is when to look again if no watch fires.
	WakeAt       time.Time
	availability *verdict.Availability
	// ahead are the budgets for which a recreated pod waits.
	ahead     sets.Set[types.UID]
	departing int
	requests  []request
	surges    []verdict.Surge
	minimums  []minimum
	// withdrawals are the surges that have found no room.
	withdrawals []*appsv1.Deployment
}

// due is a pod that has to leave. now is set if its wave has come.
type due struct {
	verdict.Pod
	target *Target
	now    bool
}

// Look judges every pod of the targets, counting budgets across all of them. It changes nothing.
func (p *Pass) Look(targets []*Target) {
	p.availability, p.ahead = verdict.NewAvailability(p.Workload, p.Leaving), sets.New[types.UID]()
	var queue, all []due
	for _, t := range targets {
		pods := t.Judge(p.Workload, p.Workload.PodsOn(t.Name))
		t.Left = slices.DeleteFunc(slices.Clone(pods), func(pod verdict.Pod) bool {
			return pod.Handling == verdict.Leave || pod.Handling == verdict.Returns
		})
		var wave verdict.Wave
		if len(t.Left) > 0 {
			wave = slices.MinFunc(t.Left, func(a, b verdict.Pod) int { return a.Wave.Compare(b.Wave) }).Wave
		}
		for _, pod := range pods {
			if pod.Handling == verdict.Leave {
				continue
			}
			// A DaemonSet's pod is asked to outlast the others, even when those are overdue.
			d := due{pod, t, pod.Wave == wave || pod.Handling == verdict.Returns || (t.Overdue && pod.Handling != verdict.Stop)}
			all = append(all, d)
			if d.now {
				queue = append(queue, d)
			}
		}
	}
	slices.SortStableFunc(queue, func(a, b due) int {
		// A pod whose eviction keeps failing must not keep its budget from the others.
		return cmp.Or(verdict.EvictionOrder(a.Pod, b.Pod), p.Evictor.attempt(a.Pod).failures-p.Evictor.attempt(b.Pod).failures)
	})
	spared := p.spared(all)
	tally := verdict.NewTally(p.Workload)
	tally.Spend(p.UnaccountedDisruptions)
	for _, d := range queue {
		if spared.Has(d.UID) {
			d.target.note(rankSpared, "pod "+d.ID()+" goes last, since a timeout could not give back what it loses")
		} else {
			p.look(d.target, d.Pod, tally)
		}
	}
}

// spared returns the pods that lose something by leaving, for as long as another pod may make the drain time out and be undone.
func (p *Pass) spared(all []due) sets.Set[types.UID] {
	if !slices.ContainsFunc(all, func(d due) bool { return d.target.Cancels }) {
		return nil
	}
	spared, atRisk := sets.New[types.UID](), false
	tally := verdict.NewTally(p.Workload)
	slices.SortStableFunc(all, func(a, b due) int { return verdict.EvictionOrder(a.Pod, b.Pod) })
	for _, d := range all {
		if d.target.Force || !workload.Live(d.Pod.Pod) || d.Handling == verdict.Stop {
			continue
		}
		ruling, attempt := tally.Ask(d.Pod), p.Evictor.attempt(d.Pod)
		part := p.operatorOf(d.Pod, ruling, attempt).Part
		loses := d.Handling == verdict.Evict && !d.Agent() && d.Loss(p.Workload, p.Leaving) != ""
		switch {
		case part == verdict.Moves:
			// Its operator may be waiting for the other pods to leave.
		case !d.now:
			// Its wave comes only after the spared pods, so only a block that nothing will lift may hold those.
			surges := d.target.Settings.Surge && verdict.SurgeFor(p.Workload, d.Pod).Declined == ""
			if d.target.Cancels && ruling.Answer == verdict.Never && ruling.Closed && !surges {
				atRisk = true
				p.blockOnBudget(d.target, d.Pod, ruling)
			}
		case d.Handling == verdict.Await, ruling.Answer >= verdict.Short, part != verdict.NoPart:
			atRisk = atRisk || d.target.Cancels
		case loses && !attempt.busy && !attempt.accepted && attempt.refusal == nil:
			spared.Insert(d.UID)
		case !loses && ruling.Answer == verdict.Later:
			atRisk = atRisk || d.target.Cancels
		}
	}
	if !atRisk {
		return nil
	}
	return spared
}

func (p *Pass) look(t *Target, pod verdict.Pod, tally *verdict.Tally) {
	attempt := p.Evictor.attempt(pod)
	force := t.Force || pod.Handling == verdict.Stop
	// A forced delete does not wait for the answer to an earlier eviction.
	pending := (attempt.busy || p.Now.Before(attempt.retryAt)) && (attempt.forced || !force)
	if pending {
		p.wakeAt(attempt.retryAt)
	}
	if pod.DeletionTimestamp != nil || (pod.Handling == verdict.Evict && !pod.Guarded() && attempt.refusal == nil) {
		p.departing++
	}
	switch {
	case t.Abandoned, t.Force && pod.Handling == verdict.Returns:
		// It goes down with the machine.
	case pod.DeletionTimestamp != nil:
		p.terminating(t, pod, attempt)
	case pod.Handling == verdict.Await && !t.Overdue:
		p.blockOnRunningPod(t, pod)
	case pending:
		// Asking the shared tally would spend an allowance that another pod can use.
		p.explain(t, pod, verdict.NewTally(p.Workload).Ask(pod), attempt)
	case force:
		p.requests = append(p.requests, request{pod: pod, grace: graceOf(t, pod), force: true})
		if pod.Guarded() {
			t.Overriding = append(t.Overriding, pod)
		}
		p.explainAttempt(t, pod, attempt)
	default:
		p.evict(t, pod, tally.Ask(pod), attempt)
	}
}

func (p *Pass) evict(t *Target, pod verdict.Pod, ruling verdict.Ruling, attempt attempt) {
	if pod.Handling == verdict.Returns {
		// It goes down with the node, so its budget must be able to spare it.
		if ruling.Answer > verdict.Charged {
			ruling.Why = pod.Why + ", and " + ruling.Why
			t.Left = append(t.Left, pod)
			p.blockOnBudget(t, pod, ruling)
		}
		return
	}
	if p.holdForSurge(t, pod, ruling) || p.holdForUptime(t, pod, ruling, attempt) {
		return
	}
	r := request{pod: pod, grace: t.Settings.GracePeriod, surged: surgedBy(p.Workload, pod.Pod, p.Removal)}
	switch ruling.Answer {
	case verdict.Free:
		p.requests = append(p.requests, r)
	case verdict.Charged:
		if spent, until := p.Evictor.spent(pod, p.Now); spent {
			p.wakeAt(until)
			ruling = verdict.Ruling{Answer: verdict.Later, Why: "budget " + pod.BudgetNames()[0] + " is taking another pod first"}
		} else {
			r.charged = true
			p.requests = append(p.requests, r)
		}
	default:
		p.probe(r, ruling)
	}
	p.explain(t, pod, ruling, attempt)
}

// probe sends an eviction that the budget is expected to refuse. Webhooks hear of it first, and some operators have no other cue.
func (p *Pass) probe(r request, ruling verdict.Ruling) {
	// If the budget has just opened, a pod that is not recreated would use it up for good.
	if !ruling.Closed || (!r.pod.Replaced() && p.ahead.Has(r.pod.Budgets[0].UID) && ruling.Answer != verdict.Never) {
		return
	}
	if at := p.Evictor.nextProbe(r.pod); p.Now.Before(at) {
		p.wakeAt(at)
		return
	}
	r.probe = true
	p.requests = append(p.requests, r)
}

// holdForUptime keeps a workload's last ready replica where downtime is refused. The plan found another, which has failed since.
func (p *Pass) holdForUptime(t *Target, pod verdict.Pod, ruling verdict.Ruling, attempt attempt) bool {
	if !t.KeepUp || ruling.Answer == verdict.Never || !p.availability.Exposed(pod) {
		return false
	}
	// Evicting is the only way to have an operator move its pod.
	for _, operator := range []verdict.Operator{verdict.OperatorOf(p.Workload, pod, ruling, nil, p.stays), p.operatorOf(pod, ruling, attempt)} {
		if operator.Part == verdict.Moves && !operator.Downtime {
			return false
		}
	}
	owner := p.Workload.OwnerOf(pod.Pod).String()
	var surge v1.Remedy
	if verdict.SurgeFor(p.Workload, pod).Declined == "" {
		surge = p.byEditing(v1.RemedySurge, "", "--surge")
	}
	t.block(pod, v1.Blocker{Cause: v1.CauseDowntime, Object: owner, Message: owner + " has no ready replica on a node that stays, and downtime is refused"},
		fleet.Manually("have a replica ready on another node"), surge, p.byEditing(v1.RemedyAllowDowntime, "to accept the downtime, ", "--allow downtime"))
	// No watch covers the other replicas.
	p.wakeAt(p.Now.Add(slowRetry))
	return true
}

// Acts reports whether Act has anything to send.
func (p *Pass) Acts() bool { return len(p.requests) > 0 || p.Scales() }

// Departing counts the pods that are terminating, or that nothing keeps from it. It is 0 for a nil Pass.
func (p *Pass) Departing() int {
	if p == nil {
		return 0
	}
	return p.departing
}

// Act sends the requests that Look decided on.
func (p *Pass) Act(ctx context.Context) error {
	for _, r := range p.requests {
		p.Evictor.send(p.API, r)
	}
	return p.startSurges(ctx)
}

func (p *Pass) wakeAt(t time.Time) {
	if t.After(p.Now) && (p.WakeAt.IsZero() || t.Before(p.WakeAt)) {
		p.WakeAt = t
	}
}
