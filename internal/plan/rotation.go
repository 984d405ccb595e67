package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/window"
)

// RotationTargets returns the machines that a rotation takes. Unless it names them, that leaves out those that are going already.
func RotationTargets(in Input, spec *v1.NodeRotationSpec) ([]*fleet.Machine, error) {
	var pools []string
	for _, name := range spec.Pools {
		_, pool, err := fleet.FindPool([]*fleet.Cluster{in.Cluster}, name)
		if err != nil {
			return nil, err
		}
		pools = append(pools, pool.Name)
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.NodeSelector)
	if err != nil {
		return nil, fleet.BadInput("spec.nodeSelector: %v", err)
	}
	machines, err := Targets(in.Cluster, &v1.NodeRemovalSpec{Targets: spec.Targets}, in.Workload)
	if err != nil {
		return nil, err
	}
	if len(spec.Targets) == 0 {
		reservations := Reservations(in.Removals, in.Cluster.Key)
		machines = slices.DeleteFunc(slices.Clone(in.Cluster.Machines), func(m *fleet.Machine) bool { return m.Deleting || reservations[m.UID].Action.Deletes() })
	}
	selected := func(m *fleet.Machine) bool {
		if in.Workload == nil || in.Workload.NodeOf(m.MachineRef) == nil {
			return false
		}
		return selector.Matches(labels.Set(in.Workload.NodeOf(m.MachineRef).Labels))
	}
	machines = slices.DeleteFunc(machines, func(m *fleet.Machine) bool {
		young := spec.OlderThan != nil && in.Now.Sub(m.Created) < spec.OlderThan.Duration
		return young || (len(pools) > 0 && !slices.Contains(pools, m.Pool)) || (spec.Outdated && !m.Outdated) || (spec.NodeSelector != nil && !selected(m))
	})
	if len(machines) > v1.MaxTargets {
		return nil, fleet.BadInput("this takes %d machines, and one rotation takes at most %d; rotate fewer pools at a time", len(machines), v1.MaxTargets)
	}
	return machines, nil
}

// rotation is what a planner knows of one, beside the replacement that it amounts to.
type rotation struct {
	spec    *v1.NodeRotationSpec
	batches [][]*fleet.Machine
	// newFirst are the machines whose replacements join before they go.
	newFirst sets.Set[*fleet.Machine]
}

// Rotate plans the rotation of in.Targets. in.Spec is ignored. others are the namespace's other rotations.
func Rotate(in Input, spec *v1.NodeRotationSpec, others []v1.NodeRotation) *v1.Plan {
	in.Spec = &v1.NodeRemovalSpec{Action: v1.ActionReplace, Drain: spec.Drain, Allow: spec.Allow, Protect: spec.Protect}
	targets := in.Targets
	in.Targets = nil
	p := newPlanner(in, false)
	p.rotation, p.plan.Rotation = &rotation{spec: spec, newFirst: sets.New[*fleet.Machine]()}, &v1.PlannedRotation{}

	// The control plane goes first, so that no new worker joins one that is older.
	pools := slices.Clone(in.Cluster.Pools)
	slices.SortStableFunc(pools, func(a, b *fleet.Pool) int { return cmp.Compare(rolesRank(a), rolesRank(b)) })
	for _, pool := range pools {
		if machines := slices.DeleteFunc(slices.Clone(targets), func(m *fleet.Machine) bool { return m.Pool != pool.Name }); len(machines) > 0 {
			p.addRotatedPool(pool, machines)
		}
	}
	// The guards refuse these.
	if poolless := slices.DeleteFunc(slices.Clone(targets), func(m *fleet.Machine) bool { return in.Cluster.Pool(m.Pool) != nil }); len(poolless) > 0 {
		p.addBatch(Batch{DeletedFirst: poolless})
	}
	p.others = slices.DeleteFunc(p.others, func(t target) bool { return p.isTarget(t.Machine) })
	p.guardRotations(others)
	if len(targets) == 0 {
		return p.plan
	}
	return p.run()
}

func rolesRank(pool *fleet.Pool) int {
	switch {
	case slices.Contains(pool.Roles, v1.RoleEtcd):
		return 0
	case slices.Contains(pool.Roles, v1.RoleControlPlane):
		return 1
	}
	return 2
}

func (p *planner) addRotatedPool(pool *fleet.Pool, machines []*fleet.Machine) {
	size := Settled(p.Removals, p.Cluster.Key, pool)
	pace, err := PaceOf(p.rotation.spec, p.policyOf(pool), pool, size)
	if err != nil {
		p.refuse(v1.GuardInvalid, "spec.%s", err)
	}
	planned := v1.PlannedPace{Name: pool.Name, MaxUnavailable: pace.Unavailable, Windows: window.Format(pace.Windows)}
	if next := p.guardWindows(pace.Windows, len(p.rotation.spec.Windows) == 0, pool); !next.IsZero() {
		planned.NextWindow = new(metav1.NewTime(next))
	}

	var down []string
	for _, m := range p.Cluster.MachinesOf(pool.Name) {
		if !Usable(m, p.Workload) && !p.leavesRegardless(m) && !slices.Contains(machines, m) {
			down = append(down, fleet.DisplayName(m.MachineRef))
		}
	}
	if len(down) > int(pace.Unavailable) {
		p.plan.Blocked = true
		p.warn(v1.WarningPace, "pool %s has %s down already (%s), and maxUnavailable is %d, so no usable machine starts until that changes; fix it, or rotate it too",
			pool.Name, text.Count(len(down), "machine"), text.List(down), pace.Unavailable)
	}
	for queue := Queue(machines, p.Workload); len(queue) > 0; {
		batch := pace.NextBatch(queue, min(int32(len(down)), max(pace.Unavailable-1, 0)), p.Workload)
		if len(batch.Machines()) == 0 {
			p.refuseStandstill(pool, pace, size)
			batch = Batch{NewFirst: queue}
		} else {
			planned.Extra = max(planned.Extra, int32(len(batch.NewFirst)))
		}
		p.addBatch(batch)
		queue = queue[len(batch.Machines()):]
	}
	p.plan.Rotation.Pools = append(p.plan.Rotation.Pools, planned)
	p.guardRotatedPool(pool, pace, planned.Extra > 0)
}

func (p *planner) addBatch(batch Batch) {
	r := p.rotation
	r.batches = append(r.batches, batch.Machines())
	r.newFirst.Insert(batch.NewFirst...)
	for _, m := range batch.Machines() {
		p.Targets = append(p.Targets, m)
		p.named.Insert(m)
		p.addTarget(m)
		planned := &p.plan.Machines[len(p.plan.Machines)-1]
		planned.Batch, planned.DeletedFirst = int32(len(r.batches)), !r.newFirst.Has(m)
	}
}

// Standstill says why a pace lets no machine of a pool go, whatever is down, and names the guard for that.
func Standstill(pool *fleet.Pool, pace Pace, size int32) (v1.Guard, string) {
	const deleteFirst = "let old machines go first, with --max-unavailable 1"
	switch {
	case pool.OddOnly:
		return v1.GuardUnsupported, fmt.Sprintf("%s takes only odd sizes with stacked etcd, so pool %s cannot have the new member first; %s", pool.Object.Kind, pool.Name, deleteFirst)
	case !pool.Size.Supported():
		return v1.GuardUnsupported, pool.Size.Reason() + "; " + deleteFirst
	case pace.WantedSurge > 0:
		return v1.GuardPoolMaximum, fmt.Sprintf("pool %s has a size of %d, and its maximum leaves no room for a new machine; raise the maximum, or %s", pool.Name, size, deleteFirst)
	}
	return v1.GuardInvalid, fmt.Sprintf("maxSurge and maxUnavailable are both 0 for pool %s; raise one of them", pool.Name)
}

func (p *planner) refuseStandstill(pool *fleet.Pool, pace Pace, size int32) {
	guard, message := Standstill(pool, pace, size)
	p.refuse(guard, "%s", message)
}

func (p *planner) guardRotatedPool(pool *fleet.Pool, pace Pace, grows bool) {
	if pool.RollingOut && !pool.RolloutWaits {
		p.refuse(v1.GuardRollout, "pool %s is rolling out, which replaces its machines already; wait for the rollout", pool.Name)
	}
	if c := pool.Count; grows && c.Restores {
		p.refuse(v1.GuardCountOwner, "%s owns %s and would take each new machine back; in Git, leave that field out, or suspend the sync, or set --max-surge to 0", c.Manager, c.Field)
	} else if grows && c.Manager != "" {
		p.warn(v1.WarningCountOwner, "%s wrote %s; do not run it until the rotation has ended", c.Manager, c.Field)
	}
	_, highest := policy.Bounds(p.policyOf(pool), pool)
	switch {
	case pool.OddOnly && pace.WantedSurge > 0 && pace.Unavailable > 0:
		p.warn(v1.WarningPace, "%s takes only odd sizes with stacked etcd, so each machine of pool %s is deleted before its replacement joins", pool.Object.Kind, pool.Name)
	case GrowsByOne(pool) && pace.Surge < pace.WantedSurge && pace.Surge+pace.Unavailable > 0:
		p.warn(v1.WarningPace, "pool %s has a maximum of %d, which leaves room for %s", pool.Name, *highest, text.Count(pace.Surge, "extra machine"))
	}
}

// guardRotations allows one rotation in a pool, and one among a cluster's control-plane and etcd machines.
func (p *planner) guardRotations(others []v1.NodeRotation) {
	member := func(m v1.PlannedMachine) bool { return fleet.IsControlPlaneOrEtcd(m.Roles) }
	for i := range others {
		other := &others[i]
		if other.Spec.Cluster != p.Cluster.Name || other.Status.Phase != v1.PhaseRunning || other.Status.Plan == nil {
			continue
		}
		for _, pool := range other.Status.Pools {
			if slices.ContainsFunc(p.Targets, func(m *fleet.Machine) bool { return m.Pool == pool.Name }) {
				p.refuse(v1.GuardInProgress, "pool %s is already in rotation %s; see `nodeshed status %[2]s`", pool.Name, other.Name)
				return
			}
		}
		if slices.ContainsFunc(other.Status.Plan.Machines, member) && slices.ContainsFunc(p.plan.Machines, member) {
			p.refuse(v1.GuardInProgress, "rotation %s is replacing control-plane or etcd machines already; see `nodeshed status %[1]s`", other.Name)
		}
	}
}

// newFirst reports whether a machine's replacement joins before it goes.
func (p *planner) newFirst(m *fleet.Machine) bool {
	return p.rotation != nil && p.rotation.newFirst.Has(m)
}

// Harms returns the downtime and the lost volumes of a plan, in words, each under a short hash.
func Harms(p *v1.Plan) map[string]string {
	harms := map[string]string{}
	add := func(words string) {
		sum := sha256.Sum256([]byte(words))
		harms[fmt.Sprintf("%x", sum[:5])] = words
	}
	for _, workload := range p.Downtime {
		add("take down " + workload)
	}
	for _, v := range p.LostVolumes {
		add("destroy volume " + v.Name)
	}
	return harms
}
