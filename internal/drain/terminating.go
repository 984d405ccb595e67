package drain

import (
	"fmt"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

const (
	// stuckAfter is how long past its grace period a pod may linger before that is a blocker.
	stuckAfter = 10 * time.Second
	// defaultGracePeriod is Kubernetes' default.
	defaultGracePeriod = 30 * time.Second
	// A pod whose grace period is longer than longGrace is a blocker once it has taken slowStop.
	longGrace = 2 * time.Minute
	slowStop  = 10 * time.Second
)

// graceOf returns the time that a pod gets to stop, or nil for its own. Past a timeout that deletes
// pods, none gets longer than the timeout again, or a long grace period would outlast it by hours.
func graceOf(t *Target, pod verdict.Pod) *time.Duration {
	if limit := max(t.Settings.Timeout, defaultGracePeriod); t.Settings.GracePeriod == nil && t.Overdue && pod.Grace() > limit {
		return &limit
	}
	return t.Settings.GracePeriod
}

func (p *Pass) terminating(t *Target, pod verdict.Pod, a attempt) {
	p.shorten(t, pod, a)
	// The kubelet sets the grace period to zero once the containers have stopped.
	stopped := pod.Grace() == 0
	deadline := pod.DeletionTimestamp.Time
	overdue, slow := deadline.Add(stuckAfter), deadline.Add(slowStop-pod.Grace())
	until := fmt.Sprintf("has %s to stop, until %s", text.Duration(pod.Grace()), deadline.UTC().Format(time.DateTime+" MST"))
	switch {
	case len(pod.Finalizers) > 0 && (stopped || p.Now.After(overdue)):
		finalizer := pod.Finalizers[0]
		patch := fmt.Sprintf(`in the workload cluster, kubectl patch pod %s -n %s --type=json -p '[{"op":"remove","path":"/metadata/finalizers/0"}]'`, pod.Name, pod.Namespace)
		t.block(pod, v1.Blocker{Cause: v1.CauseFinalizer, Object: finalizer, Message: "held by finalizer " + finalizer},
			fleet.Manually("fix its controller"), fleet.Manually(patch), p.byProceeding())
	case p.Now.After(overdue):
		t.block(pod, v1.Blocker{Cause: v1.CausePodStuck, Object: t.Name, Message: "still terminating after its grace period"},
			fleet.Manually("look at the kubelet of "+t.Name), p.byProceeding())
	case pod.Grace() > longGrace && p.Now.After(slow):
		p.wakeAt(overdue)
		t.block(pod, v1.Blocker{Cause: v1.CausePodStopping, Object: p.Workload.OwnerOf(pod.Pod).String(), Message: "is stopping, and " + until},
			fleet.ByWaiting("wait for it"), p.byEditing(v1.RemedyGracePeriod, "to cut that short, ", "--grace-period 30s"))
	case p.Now.After(slow):
		p.wakeAt(overdue)
		t.note(rankStopping, "pod "+pod.ID()+" "+until)
	default:
		p.wakeAt(overdue)
		p.wakeAt(slow.Add(time.Millisecond))
	}
}

// shorten deletes a terminating pod again if it has longer than the settings give, which is the only way to move its deadline.
func (p *Pass) shorten(t *Target, pod verdict.Pod, a attempt) {
	grace := graceOf(t, pod)
	// Grace periods are sent in whole seconds, rounded up, and never as zero.
	if grace == nil || pod.Grace() < max(*grace+time.Second, 2*time.Second) {
		return
	}
	if a.forced && (a.busy || p.Now.Before(a.retryAt)) {
		p.wakeAt(a.retryAt)
		return
	}
	p.requests = append(p.requests, request{pod: pod, grace: grace, force: true})
}
