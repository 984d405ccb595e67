package karpenter

import (
	"math"
	"time"

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// nodeBudget returns fleet.Pool.NodeBudget, or nil. A budget that lists reasons is for Karpenter's own disruptions alone.
func nodeBudget(budgets []Budget) func(time.Time, int) (int, time.Time) {
	budgets = crd.Filter(budgets, func(b Budget) bool { return len(b.Reasons) == 0 })
	if len(budgets) == 0 {
		return nil
	}
	return func(now time.Time, nodes int) (allowed int, until time.Time) {
		allowed = math.MaxInt32
		for _, b := range budgets {
			if n, end := b.allows(now, nodes); n < allowed {
				allowed, until = n, end
			}
		}
		return allowed, until
	}
}

// allows rounds a percentage up, and takes a budget that cannot be read to allow nothing, as Karpenter does.
func (b Budget) allows(now time.Time, nodes int) (allowed int, until time.Time) {
	if b.Schedule != "" {
		schedule, err := cron.ParseStandard("TZ=UTC " + b.Schedule)
		if err != nil || b.Duration.Invalid != "" {
			return 0, until
		}
		start := schedule.Next(now.Add(-b.Duration.Duration))
		if start.After(now) {
			return math.MaxInt32, until
		}
		if !start.IsZero() {
			until = start.Add(b.Duration.Duration)
		}
	}
	allowed, _ = intstr.GetScaledValueFromIntOrPercent(new(intstr.Parse(b.Nodes.String())), nodes, true)
	return allowed, until
}
