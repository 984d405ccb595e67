package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/placement"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Survey is the forecast of a drain for each node by itself.
type Survey struct {
	Nodes []NodeForecast
	// Spare is, by pool of workers, how many of its nodes can go at once and leave room for their pods. The fullest are taken first.
	Spare map[string]int
	// Skipped are the nodes that are being drained or deleted already.
	Skipped []string
	// Warnings say what the forecast had to do without.
	Warnings []string
}

// NodeForecast is what Make says of draining one node.
type NodeForecast struct {
	Machine  *fleet.Machine
	Blocked  bool
	Refusals []v1.Refusal
	Troubles []Trouble
}

// Trouble is one thing that goes wrong for one pod.
type Trouble struct {
	Owner   workload.Owner
	Pod     string
	Verdict v1.Verdict
	Reason  string
	Fix     Fix
}

// EachNode surveys every node that is not leaving already. The input has a Workload, and neither a Spec nor Targets.
func EachNode(in Input) Survey {
	in.Spec, in.Targets = &v1.NodeRemovalSpec{Action: v1.ActionDrain}, nil
	all := newPlanner(in, false)
	all.warnOfMissingLists()
	survey := Survey{Spare: map[string]int{}, Warnings: all.plan.Warnings}
	inService, moves := map[string][]*corev1.Node{}, map[string][]placement.Move{}
	sharing := map[string]int{}
	for _, m := range in.Cluster.Machines {
		sharing[m.ProviderID]++
	}
	for _, m := range in.Cluster.Machines {
		node := in.Workload.NodeOf(m.MachineRef)
		if node == nil {
			continue
		}
		if _, reserved := all.reservations[m.UID]; reserved || m.Deleting {
			survey.Skipped = append(survey.Skipped, node.Name)
			continue
		}
		one := all.only(m)
		// The guard on conflicts goes through every machine, so it runs only where it refuses.
		if one.guardInProgress(); sharing[m.ProviderID] > 1 && m.ProviderID != "" {
			one.guardNodeConflict()
		}
		entries := one.foresee()
		forecast := NodeForecast{Machine: m, Blocked: one.plan.Blocked, Refusals: one.plan.Refusals}
		serves := !node.Spec.Unschedulable && Healthy(m, in.Workload)
		if serves {
			inService[m.Pool] = append(inService[m.Pool], node)
		}
		for _, e := range entries {
			forecast.Troubles = append(forecast.Troubles, one.troubles(e)...)
			if serves && e.needsRoom() {
				moves[m.Pool] = append(moves[m.Pool], placement.Move{Pod: e.Pod.Pod, Recreated: true})
			}
		}
		survey.Nodes = append(survey.Nodes, forecast)
	}
	for _, pool := range in.Cluster.Pools {
		if !fleet.IsControlPlaneOrEtcd(pool.Roles) {
			survey.Spare[pool.Name] = all.spare(pool, inService[pool.Name], moves[pool.Name])
		}
	}
	return survey
}

// troubles are the pod's outlooks that someone should do something about.
func (p *planner) troubles(e *entry) (all []Trouble) {
	for _, o := range p.outlooks(e) {
		if compareSeverity(o.verdict, v1.VerdictForced) <= 0 {
			all = append(all, Trouble{Owner: e.owner, Pod: e.Name, Verdict: o.verdict, Reason: o.reason, Fix: p.fix(e, o)})
		}
	}
	return all
}

func (p *planner) spare(pool *fleet.Pool, nodes []*corev1.Node, moves []placement.Move) int {
	most := len(nodes)
	if lowest, _ := policy.Bounds(p.policyOf(pool), pool); lowest != nil {
		most = max(min(most, int(Settled(p.Removals, p.Cluster.Key, pool)-*lowest)), 0)
	}
	if most == 0 {
		return 0
	}
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int {
		x, y := p.nodes.Used(a.Name), p.nodes.Used(b.Name)
		return cmp.Or(cmp.Compare(y[corev1.ResourceCPU], x[corev1.ResourceCPU]), cmp.Compare(y[corev1.ResourceMemory], x[corev1.ResourceMemory]),
			cmp.Compare(y[corev1.ResourcePods], x[corev1.ResourcePods]))
	})
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return min(placement.Spare(p.nodes, names, moves), most)
}
