package plan

import (
	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Immovable is a pod that no amount of waiting lets a drain evict.
type Immovable struct {
	ID, Node string
	Owner    workload.Owner
	Budgets  []string
	Why      string
	Remedies v1.Remedies
}

// NeverEvicted plans the drain of each of a cluster's machines on its own, and returns the pods
// whose verdict would be Never whichever of them went first. in.Spec and in.Targets are ignored.
func NeverEvicted(in Input) (pods []Immovable) {
	in.Spec, in.Targets, in.Policies = &v1.NodeRemovalSpec{Action: v1.ActionDrain}, nil, nil
	base := newPlanner(in, true)
	for _, m := range in.Cluster.Machines {
		for _, e := range base.only(m).entries() {
			pod := Immovable{ID: e.ID(), Node: e.Spec.NodeName, Owner: e.owner, Budgets: e.BudgetNames(), Why: e.ruling.Why, Remedies: v1.Remedies{fleet.Manually(e.ruling.Fix)}}
			switch {
			case e.operator.Part == verdict.Cannot:
				pod.Why, pod.Remedies = e.operator.Why, v1.Remedies{fleet.Manually(e.operator.Fix)}
			case e.Handling != verdict.Evict || e.operator.Part != verdict.NoPart || e.ruling.Answer != verdict.Never || !e.ruling.Closed:
				continue
			case e.surge.Declined == "":
				pod.Remedies = append(pod.Remedies, v1.Remedy{Kind: v1.RemedySurge, Text: "drain with --surge"})
			}
			pods = append(pods, pod)
		}
	}
	return pods
}
