package drain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

const (
	podsPerBlocker = 5
	// stuckAfter is how long past its grace period a pod may linger before that is worth a word.
	stuckAfter = 10 * time.Second
)

// block files a pod under a blocker, one for each cause and object.
func (t *Target) block(pod verdict.Pod, b v1.Blocker) {
	i := slices.IndexFunc(t.Blockers, func(have v1.Blocker) bool { return have.Cause == b.Cause && have.Object == b.Object })
	if i < 0 {
		i, t.Blockers = len(t.Blockers), append(t.Blockers, b)
	}
	if have := &t.Blockers[i]; len(have.Pods) < podsPerBlocker {
		have.Pods = append(have.Pods, pod.ID())
	}
}

func (p *Pass) budgeted(t *Target, pod verdict.Pod, ruling verdict.Ruling) {
	remedy := p.WayOut
	if ruling.Fix != "" {
		remedy = ruling.Fix + "; or " + remedy
	}
	if ruling.Answer == verdict.Never {
		switch surge := verdict.SurgeFor(p.World, pod); {
		case surge.Declined == "":
			remedy = "to move it with no downtime, " + p.OfferSurge + "; or " + p.WayOut
		case t.Settings.Surge:
			ruling.Why += "; no surge: " + surge.Declined
		}
	}
	t.block(pod, v1.Blocker{Cause: v1.CauseBudget, Object: strings.Join(pod.BudgetNames(), ","), Message: ruling.Why, Remedy: remedy})
}

func (p *Pass) refused(t *Target, pod verdict.Pod, err error) {
	kind, name := p.World.OwnerOf(pod.Pod)
	t.block(pod, v1.Blocker{Cause: v1.CauseEvictionRefused, Object: fmt.Sprintf("%s %s/%s", kind, pod.Namespace, name),
		Message: "the API server refused: " + text.Clip(err.Error(), 300), Remedy: "it is asked again; or " + p.WayOut})
}

func (p *Pass) terminating(t *Target, pod verdict.Pod) {
	// The kubelet sets the grace period to zero once the containers have stopped.
	stopped := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
	overdue := pod.DeletionTimestamp.Add(stuckAfter)
	switch {
	case len(pod.Finalizers) > 0 && (stopped || p.Now.After(overdue)):
		finalizer := pod.Finalizers[0]
		t.block(pod, v1.Blocker{Cause: v1.CauseFinalizer, Object: finalizer, Message: "held by finalizer " + finalizer,
			Remedy: fmt.Sprintf(`mend its controller; or in the workload cluster, kubectl patch pod %s -n %s --type=json -p '[{"op":"remove","path":"/metadata/finalizers/0"}]'%s`,
				pod.Name, pod.Namespace, or(p.Abandon))})
	case p.Now.After(overdue):
		t.block(pod, v1.Blocker{Cause: v1.CausePodStuck, Object: t.Name, Message: "still terminating after its grace period",
			Remedy: "look at the kubelet of " + t.Name + or(p.Abandon)})
	default:
		p.wakeAt(overdue)
	}
}

func or(command string) string {
	if command == "" {
		return ""
	}
	return "; or " + command
}
