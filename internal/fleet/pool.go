package fleet

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Pool is a group of machines that are alike.
type Pool struct {
	Name    string
	Object  v1.ObjectRef
	Labels  map[string]string
	Created time.Time
	Roles   []v1.Role
	// Size says whether the pool has a replica count that can be written. Without one, Desired counts the machines that are not deleting.
	Size    Capability
	Desired int32
	// Min and Max are the platform's own bounds, and BoundsFrom is where people change them.
	Min, Max   *int32
	BoundsFrom string
	// Drain is the platform's own setting for the pool's new machines.
	Drain v1.DrainSettings
	Count Count
	// Revision changes whenever the pool, its size, its sets or its machines do.
	Revision uint64
	// Lowered is how much of each removal's open commit Desired already shows.
	Lowered Decrements
	// LockedBy is the removal that holds the pool lock, for its commit. Holders are all that have written to its objects and not cleaned up.
	LockedBy Owner
	Holders  []Owner
	// Resizing is set while a change of size has yet to reach the machines.
	Resizing bool
	// Resized is no earlier than the last change of size. It is zero if that is unknown, as in a cached snapshot.
	Resized    time.Time
	RollingOut bool
	// RolloutWaits is set where a rollout replaces only the machines that someone deletes.
	RolloutWaits bool
	// GrownBy are the rotations that have a marker beside its size.
	GrownBy []types.UID
	// DelayReason says what a removal has to wait out before it can lower the size, if anything.
	DelayReason string
	// Shape is what the pool's own objects tell of a new node.
	Shape Shape
	// Change is resizing it, or deleting its machines. Delete is deleting the pool itself.
	Change, Delete Capability
	// AtomicBatch is set where all of a removal's machines must be drained before any is deleted.
	AtomicBatch bool
	// OddOnly is set where the platform refuses an even size.
	OddOnly bool
	// OutdatedSlack is, during a rollout, how many outdated machines can go
	// before the lower size costs an up-to-date machine too.
	OutdatedSlack *int32
	// MayAddNodeFor is set where the platform adds a node for a Pending pod. It reports whether it might for this one.
	MayAddNodeFor func(*corev1.Pod, []*corev1.PersistentVolume) bool
	// NodeBudget is set where the platform limits how many of a pool's nodes are disrupted at once. until is when that limit ends, if it does.
	NodeBudget func(now time.Time, nodes int) (allowed int, until time.Time)
}

// Decrements are by the UID of the removal that made them.
type Decrements map[types.UID]int32

// Shape is what a pool's next node will be like, as far as it is known.
type Shape struct {
	Capacity corev1.ResourceList
	Labels   map[string]string
	Taints   []corev1.Taint
}

// Count says where a pool's size is written, and who else writes it there.
type Count struct {
	// Field is the place in words, such as "spec.replicas of MachineDeployment web".
	Field string
	// Resource is what one must be allowed to patch.
	Resource schema.GroupResource
	// Manager is a deployment tool that owns the field, if one does.
	Manager string
	// Restores is set if that tool puts its value back unasked.
	Restores bool
}

// ErrSizeChanged means that a pool's size is no longer the one that a change was worked out from.
var ErrSizeChanged = errors.New("look again")

// CheckResize is the rule of Scaler.Resize, given the pool's size and its number of machines as they are now.
func (p *Pool) CheckResize(size int32, machines int, to int32) error {
	switch {
	case size != p.Desired:
		return fmt.Errorf("the size of pool %s is now %d, not %d; %w", p.Name, size, p.Desired, ErrSizeChanged)
	case to < size && int(to) < machines:
		return fmt.Errorf("pool %s now has %d machines, so a size of %d would delete one that nobody named", p.Name, machines, to)
	}
	return nil
}

// Hold records that a removal has left something on the pool.
func (p *Pool) Hold(by Owner) {
	if by.UID != "" && !slices.ContainsFunc(p.Holders, func(o Owner) bool { return o.UID == by.UID }) {
		p.Holders = append(p.Holders, by)
	}
}
