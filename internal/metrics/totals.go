package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Totals count what has happened since the process started. Records expire, so sums over them would fall.
type Totals struct {
	finished  *prometheus.CounterVec
	inState   *prometheus.HistogramVec
	overrides prometheus.Counter
}

// NewTotals starts every series at zero, or a rate would miss its first step.
func NewTotals() *Totals {
	t := &Totals{
		finished: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "nodeshed_removals_finished_total",
			Help: "Removals that have ended, without dry runs."}, []string{"action", "outcome"}),
		inState: prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "nodeshed_machine_state_duration_seconds",
			Help: "How long machines were in a state, by their recorded history.", Buckets: []float64{1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600}}, []string{"state"}),
		overrides: prometheus.NewCounter(prometheus.CounterOpts{Name: "nodeshed_budget_overrides_total",
			Help: "BudgetOverridden Events. Each names up to ten pods that go past their disruption budgets."}),
	}
	for _, action := range []v1.Action{v1.ActionRemove, v1.ActionReplace, v1.ActionDrain, v1.ActionDeletePool, v1.ActionAdopt} {
		for _, outcome := range []v1.Phase{v1.PhaseSucceeded, v1.PhaseRefused, v1.PhaseCancelled, v1.PhaseFailed} {
			t.finished.WithLabelValues(string(action), string(outcome))
		}
	}
	for _, state := range []v1.State{v1.StateRemoving, v1.StateCordoned, v1.StateDraining, v1.StateDetaching, v1.StateDeleting} {
		t.inState.WithLabelValues(string(state))
	}
	return t
}

// Collectors are to be registered.
func (t *Totals) Collectors() []prometheus.Collector {
	return []prometheus.Collector{t.finished, t.inState, t.overrides}
}

// Handler counts the changes of the removals that this operator runs. Those from before its start are not its own.
func (t *Totals) Handler(s *Source) toolscache.ResourceEventHandler {
	changed := func(from, to any) {
		before, after := from.(*v1.NodeRemoval), to.(*v1.NodeRemoval)
		if before.UID != after.UID {
			before = &v1.NodeRemoval{}
		}
		if s.leading() && s.Shard.Owns(after) && !after.Spec.DryRun {
			t.count(before, after)
		}
	}
	return toolscache.ResourceEventHandlerDetailedFuncs{UpdateFunc: changed, AddFunc: func(obj any, initial bool) {
		if !initial {
			changed(&v1.NodeRemoval{}, obj)
		}
	}}
}

func (t *Totals) count(before, after *v1.NodeRemoval) {
	if after.Status.Phase.Finished() && !before.Status.Phase.Finished() {
		t.finished.WithLabelValues(string(after.Spec.Action), string(after.Status.Phase)).Inc()
	}
	for i, m := range after.Status.Machines {
		known := 1
		if i < len(before.Status.Machines) {
			known = max(len(before.Status.Machines[i].History), 1)
		}
		for ; known < len(m.History); known++ {
			if left := m.History[known-1]; left.State.InFlight() {
				t.inState.WithLabelValues(string(left.State)).Observe(m.History[known].Time.Sub(left.Time.Time).Seconds())
			}
		}
	}
}

// CountingOverrides returns a client that counts the Event which comes before every override.
// One that exists already counts too: the answer to the first try was lost, or another process made it.
func (t *Totals) CountingOverrides(c client.Client) client.Client {
	return overrideCounter{c, t.overrides}
}

type overrideCounter struct {
	client.Client
	overrides prometheus.Counter
}

func (c overrideCounter) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	err := c.Client.Create(ctx, obj, opts...)
	if e, ok := obj.(*corev1.Event); ok && client.IgnoreAlreadyExists(err) == nil && e.Reason == "BudgetOverridden" {
		c.overrides.Inc()
	}
	return err
}
