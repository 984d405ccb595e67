package lifecycle

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/gate"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
)

// decider is one Decision in the making. It lives for one call of Decide.
type decider struct {
	// Observation has copies of the removal's status and of the memory, which are the only parts to be modified.
	Observation
	spec    *v1.NodeRemovalSpec
	status  *v1.NodeRemovalStatus
	targets []*target
	// edit is set while one awaits its review. spec then has the terms from before it.
	edit *audit.Edit

	mustSave bool
	events   []Event
	wakeAt   time.Time
	err      error
}

// Event is a Kubernetes Event on the removal. Those with the same ID are one Event, across restarts too.
type Event struct{ ID, Type, Reason, Message string }

func newDecider(o Observation) *decider {
	removal := *o.Removal
	// The plan is large, and is only ever replaced as a whole.
	removal.Status.Plan = nil
	removal.Status = *removal.Status.DeepCopy()
	removal.Status.Plan = o.Removal.Status.Plan
	o.Removal, o.Memory = &removal, o.Memory.clone()
	if o.Cluster == nil {
		o.Workload = nil
	} else {
		o.Memory.paused = o.Cluster.Paused
	}
	d := &decider{Observation: o, spec: &removal.Spec, status: &removal.Status}
	if d.status.Phase == v1.PhaseRunning {
		d.holdEdit()
	}
	d.findTargets()
	return d
}

// save ends the decision, so that nothing is done on a status that has not been recorded.
func (d *decider) save() Action {
	d.mustSave = true
	return Continue{}
}

// failed notes an error, if there is one, to be shown and tried again.
func (d *decider) failed(err error) bool {
	if err != nil && !errors.Is(d.err, err) {
		d.err = errors.Join(d.err, err)
	}
	return err != nil
}

// refresh reports whether the cluster was read past the cache, which may lack a new machine or a new deletion.
// If not, the step returns the action, which is nil if the read has failed.
func (d *decider) refresh() (action Action, fresh bool) {
	if d.Fresh {
		return nil, true
	}
	if d.Results.Refresh == nil {
		return Refresh{}, false
	}
	d.failed(d.Results.Refresh.Err)
	return nil, false
}

// due reports whether a deadline has passed, and asks to be woken for it if not.
func (d *decider) due(deadline time.Time) bool {
	if !d.Now.Before(deadline) {
		return true
	}
	d.wake(deadline)
	return false
}

func (d *decider) wake(at time.Time) {
	if !at.IsZero() && (d.wakeAt.IsZero() || at.Before(d.wakeAt)) {
		d.wakeAt = at
	}
}

func (d *decider) event(kind, reason, message string) {
	d.events = append(d.events, Event{ID: reason + message, Type: kind, Reason: reason, Message: message})
}

func (d *decider) setCondition(kind string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&d.status.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: reason, Message: text.Clip(message, longestMessage), LastTransitionTime: metav1.NewTime(d.Now),
	})
}

// view is what the gates see.
func (d *decider) view() gate.View {
	return gate.View{Removal: d.Removal, Peers: d.Peers, Cluster: d.Cluster, Workload: d.Workload, Policies: d.Policies, Now: d.Now}
}

func (d *decider) owner() fleet.Owner { return fleet.Owner{Name: d.Removal.Name, UID: d.Removal.UID} }

func (d *decider) policyOf(t *target) *v1.PoolPolicy {
	return policy.Governing(d.Policies, d.Cluster.Key, d.Cluster.Pool(t.Pool))
}

// clusterGoing reports whether the whole cluster is being deleted or is gone. That must never wait for its nodes.
func (d *decider) clusterGoing() bool { return d.Cluster == nil || d.Cluster.Deleting }

// editCommand is the command that changes this removal by some flags.
func (d *decider) editCommand(flags string) string {
	if fleet.InProcess(d.Removal.UID) {
		return "press Ctrl-C, and run it again with " + flags
	}
	return fmt.Sprintf("nodeshed edit %s -n %s %s", d.Removal.Name, d.Removal.Namespace, flags)
}

func (d *decider) in(states ...v1.State) []*target {
	return d.where(func(t *target) bool { return slices.Contains(states, t.State) })
}

func (d *decider) where(is func(*target) bool) []*target { return filter(d.targets, is) }

func (d *decider) some(is func(*target) bool) bool { return slices.ContainsFunc(d.targets, is) }

func filter[T any](all []T, keep func(T) bool) (kept []T) {
	for _, item := range all {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
