// Package plan works out what a removal would do, and whether it may: pure
// functions over snapshots, shared by the command line and the operator.
// A "budget" is a PodDisruptionBudget (PDB), and a "guard" a check that can refuse a removal.
package plan

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/placement"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Input is everything that a plan depends on.
type Input struct {
	Cluster *fleet.Cluster
	Spec    *v1.NodeRemovalSpec
	Targets []*fleet.Machine
	// Workload is nil if the workload cluster could not be read.
	Workload *workload.Snapshot
	Policies []v1.PoolPolicy
	// Removals are the others in the namespace. Finished ones are ignored, and may be left out.
	Removals []v1.NodeRemoval
	// Rehearsals are the answers to dry-run evictions, where any were sent.
	Rehearsals verdict.Rehearsals
	// Resizes are the dry runs of the pools' new sizes that failed, where any were sent.
	Resizes Resizes
	// Permissions are those of whoever asks. If it is nil, restrictions are not looked at.
	Permissions policy.Answers
	Now         time.Time
}

// planner holds one plan in the making.
type planner struct {
	Input
	plan    *v1.Plan
	targets []target
	// reservations are the machines that other removals are working on.
	reservations ReservationsByMachine
	// named has the targets, which may be a thousand.
	named sets.Set[*fleet.Machine]
	// waiting are the machines that wait for their turn in other replacements.
	waiting sets.Set[*fleet.Machine]
	// rotation is nil for a removal.
	rotation *rotation
	// quick leaves out what no guard depends on.
	quick bool
	// others are the machines whose nodes other removals, or the platform, are emptying.
	others []target
	// leaving has the nodes of both targets and others.
	leaving sets.Set[string]
	// displaced are the workloads, apart from the targets', that need a target's room.
	displaced      map[string]shortage
	lowestPriority func() int32
	// homeless and nodes are worked out once, for all the planners that only returns.
	homeless func() []*corev1.Pod
	nodes    *placement.Index
}

type target struct {
	*fleet.Machine
	settings policy.Settings
	node     *corev1.Node
	pods     []verdict.Pod
	// stranded are its volumes that no staying node can reach.
	stranded []workload.PinnedVolume
}

// Make returns the plan. It is refused if it has refusals.
func Make(in Input) *v1.Plan { return makePlan(in, false) }

// Refusals returns the refusals of Make, and skips the work that no guard needs.
func Refusals(in Input) []v1.Refusal { return makePlan(in, true).Refusals }

func makePlan(in Input, quick bool) *v1.Plan { return newPlanner(in, quick).run() }

func (p *planner) run() *v1.Plan {
	p.addPools()
	p.guardRestricted()
	p.guard()
	if !p.quick {
		p.addSchedule()
		p.warnOfProvisioning()
	}
	if p.Workload != nil {
		p.forecast()
	}
	p.guardSize()
	p.guardResize()
	p.addCaveats()
	return p.plan
}

func newPlanner(in Input, quick bool) *planner {
	p := &planner{
		Input:          in,
		plan:           &v1.Plan{Cluster: in.Cluster.Name, Namespace: in.Cluster.Namespace, Action: in.Spec.Action, PodsChecked: in.Workload != nil},
		reservations:   Reservations(in.Removals, in.Cluster.Key),
		named:          sets.New(in.Targets...),
		quick:          quick,
		leaving:        sets.New[string](),
		lowestPriority: sync.OnceValue(func() int32 { return lowestPriority(in.Workload) }),
	}
	p.homeless, p.nodes = sync.OnceValue(p.waitingPods), placement.NewIndex(in.Workload)
	p.waiting = p.queuedReplacements()
	for _, m := range in.Targets {
		p.addTarget(m)
	}
	for _, m := range in.Cluster.Machines {
		_, reserved := p.reservations[m.UID]
		if in.Workload == nil || p.isTarget(m) || (!m.Deleting && (!reserved || p.waiting.Has(m))) {
			continue
		}
		if node := in.Workload.NodeOf(m.MachineRef); node != nil {
			p.others = append(p.others, target{Machine: m, node: node, pods: verdict.PodsOf(in.Workload, m, node)})
			p.leaving.Insert(node.Name)
		}
	}
	return p
}

// only returns a planner for one machine, without going through the whole cluster again.
func (p *planner) only(m *fleet.Machine) *planner {
	one := *p
	one.plan, one.Targets, one.targets, one.leaving = &v1.Plan{}, []*fleet.Machine{m}, nil, p.leaving.Clone()
	one.named = sets.New(m)
	one.addTarget(m)
	return &one
}

// Options returns how a removal's action and settings have its pods handled.
func Options(action v1.Action, s policy.Settings, now time.Time) verdict.Options {
	return verdict.Options{MachineGoes: action != v1.ActionDrain && s.Drain, WaitForJobs: s.WaitForJobs, WaitForDoNotDisrupt: s.WaitForDoNotDisrupt, Now: now}
}

// DrainRules returns a machine's rules, after the one that leaves the pods which a drain's selector does not take.
func DrainRules(spec *v1.NodeRemovalSpec, m *fleet.Machine) []fleet.DrainRule {
	if spec.PodSelector == "" {
		return m.DrainRules
	}
	selector, err := labels.Parse(spec.PodSelector) // a guard refuses a bad one
	left := func(pod, _ labels.Set) bool { return err != nil || !selector.Matches(pod) }
	return append([]fleet.DrainRule{{Name: "the pod selector", Matches: left, Skip: true}}, m.DrainRules...)
}

func (p *planner) addTarget(m *fleet.Machine) {
	t := target{Machine: m, settings: policy.Resolve(p.Spec.Action, p.Spec.Drain, p.policyOf(p.Cluster.Pool(m.Pool)), m.Drain)}
	planned := v1.PlannedMachine{MachineRef: m.MachineRef, Roles: m.Roles, Settings: t.settings.Given}
	if p.Workload != nil {
		t.node = p.Workload.NodeOf(m.MachineRef)
		planned.NodeMissing = t.node == nil && m.Joined() && p.Workload.Nodes[m.Node] == nil
	}
	if planned.NodeMissing {
		p.warn(v1.WarningNode, "machine %s has joined as node %s, and that Node is gone: the plan cannot see what still runs on the VM, and no drain can move it", m.Name, m.Node)
	}
	if t.node != nil {
		planned.Node = t.node.Name
		node := verdict.Node{Node: t.node, Rules: DrainRules(p.Spec, m), Options: Options(p.Spec.Action, t.settings, p.Now)}
		t.pods = node.Judge(p.Workload, p.Workload.PodsOn(t.node.Name))
		p.leaving.Insert(t.node.Name)
	}
	for _, pod := range t.pods {
		if pod.Handling == verdict.Evict || pod.Handling == verdict.Await {
			planned.Pods++
		}
	}
	p.targets = append(p.targets, t)
	p.plan.Machines = append(p.plan.Machines, planned)
}

func (p *planner) addPools() {
	for _, pool := range p.Cluster.Pools {
		taken := count(p.Targets, func(m *fleet.Machine) bool { return m.Pool == pool.Name })
		if taken == 0 && (p.Spec.Pool == nil || p.Spec.Pool.Name != pool.Name) {
			continue
		}
		after := Settled(p.Removals, p.Cluster.Key, pool)
		if p.Spec.Action.Shrinks() {
			after -= taken
		}
		p.plan.Pools = append(p.plan.Pools, v1.PlannedPool{Name: pool.Name, Before: pool.Desired, After: max(after, 0)})
	}
}

// addCaveats says where the platform falls short of what the request or its policy asks.
func (p *planner) addCaveats() {
	caveats := p.Cluster.Caveats
	if !p.Spec.Action.Deletes() {
		return
	}
	for _, t := range p.targets {
		abandons := !t.settings.Drain || (t.settings.Timeout > 0 && t.settings.OnTimeout == v1.OnTimeoutProceed)
		if abandons && !p.Cluster.SkipDrain.Supported() {
			p.warn(v1.WarningPlatform, "%s", p.Cluster.SkipDrain.Reason())
		}
		if governing := p.policyOf(p.Cluster.Pool(t.Pool)); policy.Annotations(governing) != policy.AnnotationsIn(p.Cluster, governing) {
			p.warn(v1.WarningPlatform, "policy %s: %s", governing.Name, p.Cluster.AdoptDeletions.Reason())
		}
	}
	if !p.Spec.Action.Shrinks() && !slices.ContainsFunc(p.Targets, p.newFirst) {
		return
	}
	for _, planned := range p.plan.Pools {
		if delay := p.Cluster.Pool(planned.Name).DelayReason; delay != "" {
			p.warn(v1.WarningPlatform, "pool %s %s; the removal drains, and then waits for that to end", planned.Name, delay)
		}
	}
	if caveats.Shrinking != "" && len(p.targets) > 0 {
		p.warn(v1.WarningPlatform, "%s", caveats.Shrinking)
	}
}

func (p *planner) policyOf(pool *fleet.Pool) *v1.PoolPolicy {
	return policy.Governing(p.Policies, p.Cluster.Key, pool)
}

func (p *planner) isTarget(m *fleet.Machine) bool { return p.named.Has(m) }

// going reports whether a machine will be gone when this removal and those in flight are done.
func (p *planner) going(m *fleet.Machine) bool {
	return p.isTarget(m) || p.leavesRegardless(m)
}

// leavesRegardless reports whether a machine will be gone even without this removal.
func (p *planner) leavesRegardless(m *fleet.Machine) bool {
	return m.Deleting || (p.reservations[m.UID].Action.Deletes() && !p.waiting.Has(m))
}

// Healthy reports whether both the platform and, if it is known, the Node say that a machine is well.
func Healthy(m *fleet.Machine, snapshot *workload.Snapshot) bool {
	if !m.Healthy || m.Deleting {
		return false
	}
	if snapshot == nil {
		return true
	}
	node := snapshot.NodeOf(m.MachineRef)
	return node != nil && workload.Readiness(node) == corev1.ConditionTrue
}

func count[T any](items []T, is func(T) bool) (n int32) {
	for _, item := range items {
		if is(item) {
			n++
		}
	}
	return n
}
