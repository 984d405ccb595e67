package lifecycle

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// lossesPerKind bounds the status. The Events name every pod that goes past a budget.
const lossesPerKind = 50

// recordLoss comes before the request that causes it, so that a crash cannot leave it off the record.
func (d *decider) recordLoss(l v1.Loss) {
	l.Budgets = l.Budgets[:min(len(l.Budgets), 3)]
	same := filter(d.status.Losses, func(have v1.Loss) bool { return have.Kind == l.Kind })
	switch {
	case slices.ContainsFunc(same, func(have v1.Loss) bool { return have.Name == l.Name && have.Node == l.Node }):
	case len(same) == lossesPerKind:
		d.status.MoreLosses = true
	default:
		d.status.Losses, d.mustSave = append(d.status.Losses, l), true
	}
}

// recordEvictions notes what a drain's next requests force or lose.
func (d *decider) recordEvictions(t *target, found *drain.Target) {
	for _, pod := range found.Overriding {
		d.recordLoss(v1.Loss{Kind: v1.LossBudgetOverridden, Name: pod.ID(), Node: t.Node, Budgets: pod.BudgetNames()})
	}
	leaving := leavingNodes(d.Removal)
	for _, pod := range found.Left {
		if loss := pod.Loss(d.Workload, leaving); loss != "" && pod.Handling == verdict.Evict && !pod.Agent() {
			d.recordLoss(v1.Loss{Kind: v1.LossPodLost, Name: pod.ID(), Node: t.Node, Detail: loss})
		}
	}
}

// recordDeletion notes what goes down with a machine: the pods that are left on it, and its volumes.
func (d *decider) recordDeletion(t *target, pods []*corev1.Pod) {
	if t.NodeObject == nil {
		return
	}
	// An earlier try may have been set back, and its pods have left since.
	d.status.Losses = filter(d.status.Losses, func(l v1.Loss) bool { return l.Node != t.Node || !audit.WithMachine(l) })
	for _, pod := range d.podsLeft(t, LiveNode{Node: t.NodeObject, Pods: pods}) {
		// Those that cannot leave are meant to stop with the machine, if their budgets can spare them.
		meantToLeave := pod.Handling == verdict.Evict || pod.Handling == verdict.Await
		if !workload.Live(pod.Pod) || (!meantToLeave && (!pod.Guarded() || !d.forces(t))) {
			continue
		}
		loss := v1.Loss{Kind: v1.LossPodTakenDown, Name: pod.ID(), Node: t.Node}
		if pod.Guarded() {
			loss.Budgets = pod.BudgetNames()
		}
		d.recordLoss(loss)
	}
	for _, v := range drain.AttachedVolumes(d.Workload, t.NodeObject) {
		d.recordLoss(v1.Loss{Kind: v1.LossVolumeAttached, Name: v.Name, Node: t.Node, Detail: claimWords(v.Claim)})
	}
	leaving := leavingNodes(d.Removal)
	for _, v := range d.Workload.PinnedTo(t.NodeObject) {
		if v.Local && leaving.HasAll(v.Nodes...) {
			loss := v1.Loss{Kind: v1.LossVolumeDestroyed, Name: v.Name, Node: t.Node}
			if ref := v.Spec.ClaimRef; ref != nil {
				loss.Detail = claimWords(ref.Namespace + "/" + ref.Name)
			}
			d.recordLoss(loss)
		}
	}
}

func claimWords(claim string) string {
	if claim == "" {
		return ""
	}
	return "claim " + claim
}

// forgetLosses drops what did not happen after all, for a machine that is given back.
func (d *decider) forgetLosses(t *target) {
	var running []*corev1.Pod
	if d.Workload != nil {
		running = filter(d.Workload.PodsOn(t.Node), workload.Live)
	}
	d.status.Losses = filter(d.status.Losses, func(l v1.Loss) bool {
		spared := l.Kind == v1.LossPodLost && !slices.Contains(d.Evicted, l.Name) && slices.ContainsFunc(running, func(pod *corev1.Pod) bool { return pod.Namespace+"/"+pod.Name == l.Name })
		return l.Node != t.Node || (!audit.WithMachine(l) && !spared)
	})
}

// forced words what went past a protection, and sets the condition that says so.
func (d *decider) forced() string {
	clauses := audit.LossWords(filter(d.status.Losses, audit.Forces))
	if waived := d.status.Waived; len(waived) > 0 && d.Removal.Annotations[v1.AnnotationRotation] == "" {
		clauses = append(clauses, "waived "+text.Join(waived))
	}
	words := strings.Join(clauses, "; ")
	if words != "" {
		d.setCondition(v1.ConditionForced, metav1.ConditionTrue, "Forced", words)
	}
	return words
}
