package fleet

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Driver acts on a platform's clusters. Where the platform lacks an optional interface, its methods return errors.ErrUnsupported.
type Driver struct {
	Remover
	Scaler
	Grower
	Maintainer
	PoolDeleter
	Adopter
	MarkCleaner
	NodeTemplater
}

// Scaler is a platform whose pools have a size.
type Scaler interface {
	// ReadSize brings a pool's Desired, Lowered and Count up to date, from one read of their owner.
	ReadSize(ctx context.Context, cluster Key, pool *Pool) error
	// Resize writes a pool's size, unless it is no longer Desired. It refuses a size that would cost a machine.
	Resize(ctx context.Context, cluster Key, pool *Pool, to int32) error
	// RehearseShrink sends, as a dry run, the writes that would lower a pool's size for these machines.
	RehearseShrink(ctx context.Context, cluster Key, pool *Pool, machines []types.UID) error
}

// Maintainer is a platform that can keep its health checks from a drained machine.
type Maintainer interface {
	// SetMaintenance records a maintenance on a machine, or with nil ends it. Given from, it does nothing to a machine that has another.
	SetMaintenance(ctx context.Context, cluster Key, m v1.MachineRef, from, to *v1.Maintenance) error
}

// PoolDeleter is a platform whose pools can be deleted.
type PoolDeleter interface {
	// DeletePool deletes a pool at its owner, if its size is zero.
	DeletePool(ctx context.Context, cluster Key, pool *Pool) error
}

// Adopter is a platform with hooks, by which nodeshed can drain the machines that others delete.
type Adopter interface {
	// SetPolicyAnnotations brings a machine in line with its PoolPolicy.
	SetPolicyAnnotations(ctx context.Context, cluster Key, m v1.MachineRef, want PolicyAnnotations) error
	// HandBack lets an adopted deletion go on, without the platform draining again.
	HandBack(ctx context.Context, cluster Key, m v1.MachineRef) error
}

// MarkCleaner is a platform whose objects can carry stale marks.
type MarkCleaner interface {
	// ClearMark takes a machine's Mark off, unless it has been written again since.
	ClearMark(ctx context.Context, cluster Key, m *Machine) error
	// ClearStray takes a Stray off, if it still is one.
	ClearStray(ctx context.Context, cluster Key, stray Stray) error
}

// NodeTemplater is a platform that can describe a pool's next node, which the cluster-autoscaler needs to grow it from zero.
type NodeTemplater interface {
	// ReadShape completes a pool's Shape from the templates that it refers to.
	ReadShape(ctx context.Context, cluster Key, pool *Pool) (Shape, error)
}

// DriverOf finds the optional interfaces that a platform implements.
func DriverOf(p Platform) Driver {
	return Driver{
		Remover:       p,
		Scaler:        optional[Scaler](p, unsupported{}),
		Grower:        optional[Grower](p, unsupported{}),
		Maintainer:    optional[Maintainer](p, unsupported{}),
		PoolDeleter:   optional[PoolDeleter](p, unsupported{}),
		Adopter:       optional[Adopter](p, unsupported{}),
		MarkCleaner:   optional[MarkCleaner](p, unsupported{}),
		NodeTemplater: optional[NodeTemplater](p, unsupported{}),
	}
}

func optional[Interface any](p Platform, otherwise Interface) Interface {
	if implementation, ok := p.(Interface); ok {
		return implementation
	}
	return otherwise
}

type unsupported struct{}

func cannot(what string) error {
	return fmt.Errorf("the cluster's platform cannot %s: %w", what, errors.ErrUnsupported)
}

func (unsupported) ReadSize(context.Context, Key, *Pool) error { return cannot("tell a pool's size") }

func (unsupported) Resize(context.Context, Key, *Pool, int32) error { return cannot("resize a pool") }

func (unsupported) RehearseShrink(context.Context, Key, *Pool, []types.UID) error {
	return nil // there is no size whose write could be refused
}

func (unsupported) Grow(context.Context, *Growth) (int32, error) { return 0, cannot("grow a pool") }

func (unsupported) ReleaseGrowth(context.Context, *Growth) error {
	return nil // there is no marker
}

func (unsupported) SetMaintenance(context.Context, Key, v1.MachineRef, *v1.Maintenance, *v1.Maintenance) error {
	return nil // a drain does without
}

func (unsupported) DeletePool(context.Context, Key, *Pool) error { return cannot("delete a pool") }

func (unsupported) SetPolicyAnnotations(context.Context, Key, v1.MachineRef, PolicyAnnotations) error {
	return cannot("hook a machine's deletion")
}

func (unsupported) HandBack(context.Context, Key, v1.MachineRef) error {
	return cannot("hook a machine's deletion")
}

func (unsupported) ClearMark(context.Context, Key, *Machine) error { return cannot("clear a mark") }

func (unsupported) ClearStray(context.Context, Key, Stray) error { return cannot("clear a key") }

func (unsupported) ReadShape(_ context.Context, _ Key, pool *Pool) (Shape, error) {
	return pool.Shape, nil
}
