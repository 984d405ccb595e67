package lifecycle

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/text"
)

// longestReason keeps a maintenance's annotation and conditions short.
const longestReason = 256

// beginMaintenance reports whether each drained machine says who drained it. From then on, the maintenance controller looks after it.
func (d *decider) beginMaintenance() (action Action, begun bool) {
	drained := filter(d.in(v1.StateDrained), func(t *target) bool { return t.Machine != nil && t.Node != "" })
	switch result := d.Results.BeginMaintenance; {
	case len(drained) == 0:
		return nil, true
	case result != nil:
		return nil, !d.failed(result.Err)
	}
	// Whoever drains several nodes starts work once the last is empty.
	last := slices.MaxFunc(each(drained, func(t *target) time.Time { return t.Since(v1.StateDrained) }), time.Time.Compare)
	return BeginMaintenance{Machines: each(drained, func(t *target) DrainedMachine {
		since := metav1.NewTime(last).Rfc3339Copy()
		m := v1.Maintenance{Removal: d.Removal.Name, By: d.spec.RequestedBy, Reason: text.Clip(d.spec.Reason, longestReason), Since: since}
		if after := d.spec.UncordonAfter; after != nil {
			m.Until = new(metav1.NewTime(since.Add(after.Duration)))
		}
		return DrainedMachine{t.MachineRef, m}
	})}, false
}
