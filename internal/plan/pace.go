package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Pace is how one pool is rotated, in numbers.
type Pace struct {
	// Surge is within the pool's maximum. WantedSurge is what was asked for.
	Surge, WantedSurge, Unavailable int32
	// Parallel is the most machines in a batch.
	Parallel int32
	Windows  v1.Windows
}

// PaceOf resolves a rotation's pace for a pool of some size, which is without the rotation's own surplus.
func PaceOf(spec *v1.NodeRotationSpec, governing *v1.PoolPolicy, pool *fleet.Pool, size int32) (pace Pace, err error) {
	pace.Parallel, pace.Windows = math.MaxInt32, spec.Windows
	if len(pace.Windows) == 0 {
		pace.Windows = governing.Spec.Windows
	}
	if limit := policy.MaxParallel(governing, spec.Allow); fleet.IsControlPlaneOrEtcd(pool.Roles) {
		pace.Parallel = 1
	} else if limit != nil {
		pace.Parallel = *limit
	}

	if pace.WantedSurge, err = scaled("maxSurge", cmp.Or(spec.MaxSurge, governing.Spec.MaxSurge, new(intstr.FromInt32(1))), max(size, 1), true); err != nil {
		return pace, err
	}
	pace.Surge = pace.WantedSurge
	if !GrowsByOne(pool) {
		pace.Surge = 0
	}
	deletesFirst := pace.Surge == 0
	if _, highest := policy.Bounds(governing, pool); highest != nil {
		pace.Surge = min(pace.Surge, max(*highest-size, 0))
	}

	unavailable := cmp.Or(spec.MaxUnavailable, governing.Spec.MaxUnavailable)
	if unavailable != nil {
		pace.Unavailable, err = scaled("maxUnavailable", unavailable, size, false)
	}
	// As in a Deployment, a percentage that is rounded down to nothing must not stop it for good.
	if deletesFirst && (unavailable == nil || (unavailable.Type == intstr.String && unavailable.StrVal != "0%")) {
		pace.Unavailable = max(pace.Unavailable, 1)
	}
	return pace, err
}

// GrowsByOne reports whether a pool can have a new machine before an old one goes.
func GrowsByOne(pool *fleet.Pool) bool { return !pool.OddOnly && pool.Size.Supported() }

func scaled(field string, value *intstr.IntOrString, size int32, roundUp bool) (int32, error) {
	n, err := intstr.GetScaledValueFromIntOrPercent(value, int(size), roundUp)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%s: %q is neither a count nor a percentage", field, value.String())
	}
	return int32(n), nil
}

// Usable reports whether a machine is healthy, and its node takes pods.
func Usable(m *fleet.Machine, snapshot *workload.Snapshot) bool {
	return Healthy(m, snapshot) && (snapshot == nil || !snapshot.NodeOf(m.MachineRef).Spec.Unschedulable)
}

// Batch is the machines of one pool that are replaced together.
type Batch struct {
	// NewFirst go once the pool has grown by as many. DeletedFirst are replaced at the pool's own size.
	NewFirst, DeletedFirst []*fleet.Machine
}

// Machines returns all of a batch.
func (b Batch) Machines() []*fleet.Machine { return slices.Concat(b.NewFirst, b.DeletedFirst) }

// Queue puts a pool's machines in a rotation's order: those that are down, and then
// zone by zone, the oldest first. Those whose deletion has side effects come last.
func Queue(machines []*fleet.Machine, snapshot *workload.Snapshot) []*fleet.Machine {
	type keyed struct {
		*fleet.Machine
		rank int
		zone string
	}
	queue := make([]keyed, len(machines))
	for i, m := range machines {
		queue[i] = keyed{m, 2 * Urgency(m, snapshot), zoneOf(m, snapshot)}
		if queue[i].rank > 0 && !Usable(m, snapshot) {
			queue[i].rank = 1
		}
	}
	slices.SortFunc(queue, func(a, b keyed) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.zone, b.zone), a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	sorted := make([]*fleet.Machine, len(queue))
	for i, m := range queue {
		sorted[i] = m.Machine
	}
	return sorted
}

// NextBatch takes a batch off the front of a Queue, given how many of the pool's machines are down. It is empty if the pace lets none go.
func (p Pace) NextBatch(queue []*fleet.Machine, down int32, snapshot *workload.Snapshot) Batch {
	first := queue[0]
	usable := Usable(first, snapshot)
	alike := 1
	for alike < min(len(queue), int(p.Parallel)) && Usable(queue[alike], snapshot) == usable && (!usable || zoneOf(queue[alike], snapshot) == zoneOf(first, snapshot)) {
		alike++
	}
	spare := p.Unavailable
	switch {
	case first.Has(v1.RoleEtcd) && !Healthy(first, snapshot):
		// A member that joins beside a dead one raises the quorum before it can vote.
		return Batch{DeletedFirst: queue[:1]}
	case usable && down > spare:
		return Batch{}
	case usable:
		spare -= down
	}
	newFirst := min(alike, int(p.Surge))
	return Batch{NewFirst: queue[:newFirst], DeletedFirst: queue[newFirst:min(alike, newFirst+int(spare))]}
}
