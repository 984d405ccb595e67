package fleet

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Platform is a machine controller that nodeshed works on top of. It may implement the optional interfaces of Driver too.
// No method waits: one that cannot finish says what it waits for, and is called again.
type Platform interface {
	Inventory
	Remover
}

// Inventory reads a platform's clusters.
type Inventory interface {
	// Clusters returns ErrNotInstalled if the platform's CRDs are absent.
	Clusters(ctx context.Context, q Query) ([]*Cluster, error)
	// Watch reports each cluster that changes, until ctx ends; a key without a name
	// stands for its whole namespace. It also fills the cache behind Query.Cached,
	// and waits for CRDs that are not there yet.
	Watch(ctx context.Context, namespaces []string, changed func(Key)) error
}

// Remover deletes a batch of machines, and no other. Each method reads past every cache, and is safe to repeat after a crash.
type Remover interface {
	// Prepare holds the pool still, and names in Progress.Ready the machines that could be deleted now. It deletes none.
	Prepare(ctx context.Context, c *Commit) (Progress, error)
	// Commit deletes the machines in Permitted, withdraws from the others, and lowers the size for all that it has deleted.
	Commit(ctx context.Context, c *Commit) (Progress, error)
	// Release takes everything that Prepare and Commit wrote off the pool, and lets the deletions finish.
	Release(ctx context.Context, c *Commit) error
}

// Query selects clusters. Empty fields select all.
type Query struct {
	Namespace string
	Cluster   string
	// Cached allows an answer that lags, which must not decide a deletion. It is shared, and only to be read.
	Cached bool
	// Management is set by Fleet once an earlier platform has turned out to be installed.
	Management bool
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
	// Nodeless are those that had no Node to drain. One may yet register, so the platform's own drain must stay on for them.
	Nodeless []types.UID
	// Shrink lowers the pool's size by the number deleted.
	Shrink bool
	// Floor is the lowest size that the guards accept. Where someone else's scale-down has
	// come first, the decrement stops there, unless the pool has fewer machines than that.
	Floor int32
	// Abandon deletes no further machine, and finishes for those that are deleting.
	Abandon bool
	// Permitted are the machines whose guards have just passed, on state read past every cache. No other is deleted.
	Permitted []types.UID
	// Versions are those of Progress. A machine that has changed while the guards ran is not deleted.
	Versions map[types.UID]string

	// Current fails if the removal's record has changed since this order was made
	// from it. Asked after the platform's objects are read, it keeps an operator
	// that stalled from repeating work whose markers another has cleaned up.
	Current func(context.Context) error
}

// Permits reports whether the guards have just passed for all these machines.
func (c *Commit) Permits(machines ...types.UID) bool {
	return sets.New(c.Permitted...).HasAll(machines...)
}

// Progress is how far a commit has come.
type Progress struct {
	// Ready are the machines that Prepare has cleared for deletion, once their guards have passed again.
	Ready []types.UID
	// Unprepared is set if the pool was left alone, since a guard is going to refuse those. None may then be permitted.
	Unprepared bool
	// Versions has the resourceVersion of each.
	Versions map[types.UID]string
	// Next is a later machine of an atomic batch that Commit will delete once it is in Permitted.
	Next types.UID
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
