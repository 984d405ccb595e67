package plan

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/placement"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// needsRoom reports whether another pod starts in this one's place, on a node that the scheduler picks.
func (e *entry) needsRoom() bool {
	leaves := e.Handling == verdict.Evict || (e.Handling == verdict.Await && !e.completes())
	return leaves && e.Replaced() && workload.Live(e.Pod.Pod) && !e.Agent() && !e.endsJob
}

// place plays the drain, after the pods that other removals are moving and those that have no node yet.
func (p *planner) place(entries []*entry) {
	inService := slices.ContainsFunc(p.targets, func(t target) bool { return t.node != nil && !t.node.Spec.Unschedulable })
	if !inService && !slices.ContainsFunc(entries, (*entry).needsRoom) {
		return
	}
	s, own := p.scenario(entries)
	outlooks := placement.Foresee(s)
	for i, e := range own {
		e.room = outlooks[i]
		p.expectNewNode(e)
	}
	p.displaced = p.findDisplaced(s.Moves[len(own):], outlooks[len(own):])
}

// scenario returns the drain to play. Its first moves are those of own.
func (p *planner) scenario(entries []*entry) (s placement.Scenario, own []*entry) {
	s = placement.Scenario{Index: p.nodes, Quick: p.quick}
	nodes := map[types.UID]string{}
	for _, t := range p.targets {
		if t.node != nil {
			nodes[t.UID] = t.node.Name
		}
	}
	zones := map[string]map[string]string{}
	for i, machines := range p.batches() {
		s.Batches = append(s.Batches, nil)
		for _, m := range machines {
			if node, ok := nodes[m.UID]; ok {
				s.Batches[i] = append(s.Batches[i], placement.Target{Node: node, Deleted: p.Spec.Action != v1.ActionDrain, Replaced: p.Spec.Action == v1.ActionReplace,
					NewFirst: p.newFirst(m), Alternatives: p.otherZones(m, zones)})
			}
		}
	}
	s.Batches[0] = append(s.Batches[0], p.othersNodes()...)

	budgets := map[types.UID]*placement.Budget{}
	for _, e := range entries {
		if p.leaves(e) && workload.Live(e.Pod.Pod) {
			own = append(own, e)
			s.Moves = append(s.Moves, placement.Move{Pod: e.Pod.Pod, Recreated: e.needsRoom(), Held: e.held(), Budget: budgetOf(e, budgets)})
		}
	}
	s.Moves = append(s.Moves, p.othersMoves()...)
	return s, own
}

// otherZones returns a node in each of the pool's other zones, since nothing says that a pool which spans
// zones puts a replacement in the old one's. known has one node for each pool and zone, and is filled in.
func (p *planner) otherZones(m *fleet.Machine, known map[string]map[string]string) (nodes []string) {
	if p.Spec.Action != v1.ActionReplace {
		return nil
	}
	if known[m.Pool] == nil {
		known[m.Pool] = map[string]string{}
		for _, sibling := range p.Cluster.MachinesOf(m.Pool) {
			if node := p.Workload.NodeOf(sibling.MachineRef); node != nil {
				known[m.Pool][zoneOf(sibling, p.Workload)] = node.Name
			}
		}
	}
	for _, zone := range slices.Sorted(maps.Keys(known[m.Pool])) {
		if zone != zoneOf(m, p.Workload) {
			nodes = append(nodes, known[m.Pool][zone])
		}
	}
	return nodes
}

// budgetOf returns the one placement.Budget of a pod's surge or PodDisruptionBudget.
func budgetOf(e *entry, budgets map[types.UID]*placement.Budget) *placement.Budget {
	var key types.UID
	var budget placement.Budget
	switch {
	case e.surged() && e.ruling.Answer == verdict.Never:
		key, budget = e.surge.Deployment.UID+"/surge", placement.Budget{Allowed: 1 - int(e.surge.By), Surge: int(e.surge.By), Credit: 1}
	case e.surged():
		// One ready replica elsewhere lets all of the workload's pods be evicted.
		key, budget = e.surge.Deployment.UID+"/surge", placement.Budget{Surge: int(e.surge.By), Credit: math.MaxInt16, Optional: true}
	case e.operator.Part == verdict.NoPart && (e.ruling.Answer == verdict.Charged || e.ruling.Answer == verdict.Later):
		key, budget = e.Budgets[0].UID, placement.Budget{Allowed: max(int(e.Budgets[0].Status.DisruptionsAllowed), 1)}
	default:
		return nil
	}
	if budgets[key] == nil {
		budgets[key] = &budget
	}
	return budgets[key]
}

func (p *planner) othersNodes() (nodes []placement.Target) {
	for _, t := range p.others {
		// They are left in place: nothing says that they are gone before these pods need a node.
		nodes = append(nodes, placement.Target{Node: t.node.Name})
	}
	return nodes
}

func (p *planner) othersMoves() (moves []placement.Move) {
	for _, t := range p.others {
		for _, pod := range t.pods {
			if pod.Handling == verdict.Evict && workload.Live(pod.Pod) {
				moves = append(moves, placement.Move{Pod: pod.Pod, Recreated: pod.Replaced() && !pod.Agent(), Foreign: true, Unjudged: true})
			}
		}
	}
	for _, pod := range p.homeless() {
		moves = append(moves, placement.Move{Pod: pod, Waiting: true, Recreated: true, Foreign: true, Unjudged: !predictable(pod)})
	}
	return moves
}

// waitingPods returns those that need a node already: unscheduled ones, and terminating ones whose successor is still to come.
func (p *planner) waitingPods() (waiting []*corev1.Pod) {
	missing := map[workload.Owner]int32{}
	for _, node := range slices.Sorted(maps.Keys(p.Workload.Pods)) {
		if node != "" && !slices.ContainsFunc(p.Workload.Pods[node], func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }) {
			continue
		}
		for _, pod := range p.Workload.PodsOn(node) {
			if node == "" && workload.Live(pod) && len(pod.Spec.SchedulingGates) == 0 && metav1.GetControllerOfNoCopy(pod) != nil && !workload.ControlledBy(pod, "DaemonSet") {
				waiting = append(waiting, pod)
			}
			if pod.DeletionTimestamp == nil || workload.Finished(pod) {
				continue
			}
			owner := p.Workload.OwnerOf(pod)
			if _, known := missing[owner]; !known {
				missing[owner] = p.missingReplicas(pod, owner)
			}
			missing[owner]--
			if missing[owner] >= 0 {
				waiting = append(waiting, pod)
			}
		}
	}
	return waiting
}

// missingReplicas returns how many pods a terminating pod's workload has yet to create.
func (p *planner) missingReplicas(pod *corev1.Pod, owner workload.Owner) int32 {
	var object metav1.Object
	var wanted *int32
	if d := p.Workload.DeploymentOf(pod); d != nil {
		object, wanted = d, d.Spec.Replicas
	} else if set := p.Workload.StatefulSets[owner.NamespacedName]; set != nil && owner.Kind == "StatefulSet" {
		object, wanted = set, set.Spec.Replicas
	}
	if object == nil || object.GetDeletionTimestamp() != nil {
		return 0
	}
	return ptr.Deref(wanted, 1) - count(p.Workload.PodsOf(owner), workload.Live)
}

// shortage is some pods of a workload that find no node.
type shortage struct {
	pods int
	why  string
}

// findDisplaced returns the waiting pods that would have found a node, were it not for this removal.
func (p *planner) findDisplaced(moves []placement.Move, outlooks []placement.Outlook) map[string]shortage {
	homeless := func(outlooks []placement.Outlook) map[string]shortage {
		found := map[string]shortage{}
		for i, o := range outlooks {
			waitsForItsNode := o.Tied && p.Spec.Action == v1.ActionDrain
			if owner := p.Workload.OwnerOf(moves[i].Pod).String(); o.Fate == placement.NoRoom && !waitsForItsNode && !moves[i].Unjudged && p.provisionerOf(moves[i].Pod) == "" {
				found[owner] = shortage{found[owner].pods + 1, o.Why}
			}
		}
		return found
	}
	displaced := homeless(outlooks)
	if len(displaced) == 0 {
		return nil
	}
	anyway := homeless(placement.Foresee(placement.Scenario{Index: p.nodes, Batches: [][]placement.Target{p.othersNodes()}, Moves: moves, Quick: true}))
	for owner, s := range displaced {
		s.pods -= anyway[owner].pods
		if s.pods > 0 {
			displaced[owner] = s
		} else {
			delete(displaced, owner)
		}
	}
	return displaced
}

// predictable leaves out a pod that the scheduler has turned away already, or that it may for a reason that is not modelled.
func predictable(pod *corev1.Pod) bool {
	rejected := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse
	})
	return !rejected && unmodelled(pod) == ""
}

// unmodelled says what keeps the model from placing a pod as the cluster would, if anything.
func unmodelled(pod *corev1.Pod) string {
	if name := pod.Spec.SchedulerName; name != "" && name != corev1.DefaultSchedulerName {
		return "its scheduler, " + name + ", is not modelled"
	}
	if len(pod.Spec.ResourceClaims) > 0 {
		return "its resource claims are not modelled"
	}
	return ""
}

// waitsForItsNode reports whether the pod can run only on nodes that are drained for maintenance, which no room elsewhere would change.
func (p *planner) waitsForItsNode(e *entry) bool {
	return p.Spec.Action == v1.ActionDrain && e.room.Tied && e.room.Fate == placement.NoRoom
}

func (p *planner) guardCapacity(entries []*entry) {
	short := map[string]shortage{}
	maps.Copy(short, p.displaced)
	for _, e := range entries {
		// A pod on a local volume is lost with it, whatever room there is.
		switch owner := e.owner.String(); {
		case e.volume != "", e.room.HeldBack, p.waitsForItsNode(e):
		case e.room.Fate == placement.NoRoom:
			short[owner] = shortage{short[owner].pods + 1, e.room.Why}
		case e.room.Best == placement.NeedsReplacement:
			short[owner] = shortage{short[owner].pods + 1, e.room.Why + "; it would be Pending until the replacement joins"}
		}
	}
	for _, owner := range slices.Sorted(maps.Keys(short)) {
		p.refuse(v1.GuardCapacity, "no node that stays can take %s of %s (%s); add room first", text.Count(short[owner].pods, "pod"), owner, volatile(short[owner].why))
	}
}

// preemption warns that a pod which finds no room may take another's.
func (p *planner) preemption(e *entry) string {
	if priority := schedulinghelpers.PodPriority(e.Pod.Pod); ptr.Deref(e.Spec.PreemptionPolicy, "") == corev1.PreemptNever || priority <= p.lowestPriority() {
		return ""
	}
	return "; it may preempt pods of lower priority, which is not modelled"
}

func lowestPriority(snapshot *workload.Snapshot) int32 {
	lowest := int32(math.MaxInt32)
	for _, pods := range snapshot.Pods {
		for _, pod := range pods {
			lowest = min(lowest, schedulinghelpers.PodPriority(pod))
		}
	}
	return lowest
}
