package drain

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/client-go/kubernetes"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Target is a node being drained. Run fills in the second half.
type Target struct {
	verdict.Node
	Settings policy.Settings
	// Force deletes pods past their budgets. Overdue does so for every wave at once.
	Force, Overdue bool
	// Abandoned sends no more requests: the machine goes with what is left.
	Abandoned bool

	// Left are the pods that keep the node from being drained.
	Left     []verdict.Pod
	Blockers []v1.Blocker
	// Overriding are the pods that are about to be deleted past a budget.
	Overriding []verdict.Pod
}

// Pass is one look at a removal's nodes, and the requests that follow from it.
type Pass struct {
	API     kubernetes.Interface
	World   *workload.Snapshot
	Evictor *Evictor
	Removal fleet.Owner
	// Doomed are pods that their budgets still count, although they are going down with other machines.
	Doomed []verdict.Pod
	Now    time.Time
	// These are the commands that remedies offer: to override budgets, to turn surging
	// on, to delete pods that are left to complete, and to stop waiting for any pod.
	WayOut, OfferSurge, StopAwaiting, Abandon string

	// WakeAt is when to look again if no watch fires.
	WakeAt   time.Time
	requests []request
	surges   []verdict.Surge
}

// Look judges every pod of the targets, counting budgets across all of them. It changes nothing.
func (p *Pass) Look(targets []*Target) {
	type due struct {
		verdict.Pod
		target *Target
	}
	var queue []due
	for _, t := range targets {
		pods := t.Judge(p.World, p.World.PodsOn(t.Name))
		t.Left = slices.DeleteFunc(slices.Clone(pods), func(pod verdict.Pod) bool {
			return pod.Handling == verdict.Leave || pod.Handling == verdict.Returns
		})
		var wave verdict.Wave
		if len(t.Left) > 0 {
			wave = slices.MinFunc(t.Left, func(a, b verdict.Pod) int { return a.Wave.Compare(b.Wave) }).Wave
		}
		for _, pod := range pods {
			if pod.Handling != verdict.Leave && (t.Overdue || pod.Handling == verdict.Returns || pod.Wave == wave) {
				queue = append(queue, due{pod, t})
			}
		}
	}
	slices.SortStableFunc(queue, func(a, b due) int {
		// A pod whose eviction keeps failing must not keep its budget from the others.
		return cmp.Or(verdict.EvictionOrder(a.Pod, b.Pod), p.Evictor.attempt(a.Pod).failures-p.Evictor.attempt(b.Pod).failures)
	})
	tally := verdict.NewTally(p.World)
	tally.Spend(p.Doomed)
	for _, d := range queue {
		p.look(d.target, d.Pod, tally)
	}
}

func (p *Pass) look(t *Target, pod verdict.Pod, tally *verdict.Tally) {
	attempt := p.Evictor.attempt(pod)
	switch {
	case t.Abandoned, t.Force && pod.Handling == verdict.Returns:
		// It goes down with the machine.
	case pod.DeletionTimestamp != nil:
		p.terminating(t, pod)
	case attempt.accepted, attempt.busy && (attempt.forced || !t.Force):
		// The cache has yet to show it.
	case pod.Handling == verdict.Await && !t.Overdue:
		t.block(pod, v1.Blocker{Cause: v1.CausePodRunning, Message: "still running, and " + pod.Why, Remedy: "wait for it; or to delete every pod that is left, past its budget, " + p.StopAwaiting})
	case p.Now.Before(attempt.retryAt) && attempt.forced == t.Force:
		p.wakeAt(attempt.retryAt)
	case t.Force:
		p.requests = append(p.requests, request{pod: pod, grace: t.Settings.GracePeriod, force: true})
		if pod.Guarded() {
			t.Overriding = append(t.Overriding, pod)
		}
	default:
		p.evict(t, pod, tally.Ask(pod))
	}
	if attempt.refusal != nil && pod.DeletionTimestamp == nil && !t.Abandoned {
		p.refused(t, pod, attempt.refusal)
	}
}

func (p *Pass) evict(t *Target, pod verdict.Pod, ruling verdict.Ruling) {
	if pod.Handling == verdict.Returns {
		// It goes down with the node, so its budget must be able to spare it.
		if ruling.Answer > verdict.Charged {
			ruling.Why = pod.Why + ", and " + ruling.Why
			t.Left = append(t.Left, pod)
			p.budgeted(t, pod, ruling)
		}
		return
	}
	if wait := p.surgeWait(t, pod, ruling); wait != "" {
		t.block(pod, v1.Blocker{Cause: v1.CauseBudget, Object: pod.BudgetNames()[0], Message: wait, Remedy: "see why the new pod is not ready; or " + p.WayOut})
		return
	}
	switch ruling.Answer {
	case verdict.Free:
		p.requests = append(p.requests, request{pod: pod, grace: t.Settings.GracePeriod})
	case verdict.Charged:
		if spent, until := p.Evictor.spent(pod, p.Now); spent {
			p.wakeAt(until)
			p.budgeted(t, pod, verdict.Ruling{Why: "budget " + pod.BudgetNames()[0] + " is taking another pod first"})
		} else {
			p.requests = append(p.requests, request{pod: pod, grace: t.Settings.GracePeriod, charged: true})
		}
	default:
		p.budgeted(t, pod, ruling)
	}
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
