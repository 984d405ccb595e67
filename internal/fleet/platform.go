package fleet

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Platform is a machine controller that nodeshed works on top of.
// No method waits: one that cannot finish says what it waits for, and is called again.
type Platform interface {
	// Clusters returns ErrNotInstalled if the platform's CRDs are absent.
	Clusters(ctx context.Context, q Query) ([]*Cluster, error)
	// Watch reports each cluster that changes, until ctx ends; a key without a name
	// stands for its whole namespace. It also fills the cache behind Query.Cached,
	// and waits for CRDs that are not there yet.
	Watch(ctx context.Context, namespaces []string, changed func(Key)) error

	// Commit deletes a batch of machines, and no other.
	Commit(ctx context.Context, c *Commit) (Progress, error)
	// Release takes everything that Commit wrote off the pool, and lets the deletions finish.
	Release(ctx context.Context, c *Commit) error

	// ReadSize brings a pool's Desired, Lowered and Count up to date, from one read of their owner.
	ReadSize(ctx context.Context, cluster Key, pool *Pool) error
	// Resize writes a pool's size, unless it is no longer Desired. It refuses a size that would cost a machine.
	Resize(ctx context.Context, cluster Key, pool *Pool, to int32) error
	// RehearseShrink sends, as a dry run, the writes that would lower a pool's size for these machines.
	RehearseShrink(ctx context.Context, cluster Key, pool *Pool, machines []types.UID) error
	// DeletePool deletes a pool at its owner, if its size is zero.
	DeletePool(ctx context.Context, cluster Key, pool *Pool) error

	// SetStanding brings a machine in line with its PoolPolicy.
	SetStanding(ctx context.Context, cluster Key, m v1.MachineRef, want Standing) error
	// HandBack lets an adopted deletion go on, without the platform draining again.
	HandBack(ctx context.Context, cluster Key, m v1.MachineRef) error

	// ClearMark takes a machine's Mark off, unless it has been written again since.
	ClearMark(ctx context.Context, cluster Key, m *Machine) error
	// ClearStray takes a Stray off, if it still is one.
	ClearStray(ctx context.Context, cluster Key, stray Stray) error
	// ReadShape completes a pool's Shape from the templates that it refers to.
	ReadShape(ctx context.Context, cluster Key, pool *Pool) (Shape, error)
}

// Query selects clusters. Empty fields select all.
type Query struct {
	Namespace string
	Cluster   string
	// Cached allows an answer that lags, which must not decide a deletion. It is shared, and only to be read.
	Cached bool
}

// Owner is the removal on whose behalf something is written.
type Owner struct {
	Name string
	UID  types.UID
}

// String is the form in which objects carry their owner.
func (o Owner) String() string { return o.Name + "/" + string(o.UID) }

// ParseOwner reads what String wrote.
func ParseOwner(s string) Owner {
	name, uid, _ := strings.Cut(s, "/")
	return Owner{Name: name, UID: types.UID(uid)}
}

// Commit is the order to delete some drained machines of one pool.
type Commit struct {
	Removal  Owner
	Cluster  Key
	Pool     v1.ObjectRef
	Machines []v1.MachineRef
	// Undrained are those of the machines whose pods are to go down with them.
	Undrained []types.UID
	// Shrink lowers the pool's size by the number deleted.
	Shrink bool
	// Floor is the lowest size that the guards accept. Where someone else's scale-down has
	// come first, the decrement stops there, unless the pool has fewer machines than that.
	Floor int32
	// Abandon deletes no further machine, and finishes for those that are deleting.
	Abandon bool

	// Current fails if the removal's record has changed since this order was made
	// from it. Asked after the platform's objects are read, it keeps an operator
	// that stalled from repeating work whose markers another has cleaned up.
	Current func(context.Context) error
	// Permit is asked just before machines are deleted.
	Permit func(context.Context, []types.UID) (bool, error)
	// Next is asked before each later machine of a pool with AtomicBatch.
	Next func(context.Context, types.UID) (Wait, error)
}

// Progress is how far a commit has come.
type Progress struct {
	// Committed are the machines past their point of no return.
	Committed []types.UID
	// Subtracted is how much this commit has lowered the pool's size.
	Subtracted int32
	// Shortfall says why that is less than the number deleted, if it is.
	Shortfall string
	// Absorbed is how much of Subtracted someone else's scale-down has stood in for.
	Absorbed int32
	// PoolGoing is set if someone is deleting the whole pool, so that its size no longer matters.
	PoolGoing bool
	// Wait is empty once the commit is settled.
	Wait Wait
}
