package removal

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/lifecycle"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// wrongClusterRetry is when a connection that leads to the wrong cluster is looked at again. No watch covers its Secret.
const wrongClusterRetry = 2 * time.Second

// observe takes the snapshots that the first decision is made on.
func (r *run) observe(ctx context.Context) {
	removal, o := *r.saved, &r.observed
	*o = lifecycle.Observation{Removal: &removal, EvictedBefore: r.state.evictedBefore, Results: lifecycle.Results{
		Prepare: map[string]*lifecycle.Attempt{}, Commit: map[string]*lifecycle.Attempt{},
		Recheck: map[string]*lifecycle.RecheckResult{}, Release: map[string]*lifecycle.Outcome{}, RunChecks: map[string]*lifecycle.CheckResult{},
	}}
	if o.Err = r.readCluster(ctx, false); o.Err == nil && o.Cluster == nil {
		r.conn = r.connections.Existing(fleet.ClusterOf(r.saved))
		o.Err = r.readCluster(ctx, true)
	}
	if o.Err == nil && o.Cluster != nil {
		r.connect(ctx)
	}
	o.Connected = r.conn != nil
}

// platformRead is a cluster with its namespace's policies.
type platformRead struct {
	cluster  *fleet.Cluster
	policies []v1.PoolPolicy
	// notInstalled is set if no platform is.
	notInstalled error
}

// readCluster reads the cluster and the policies, past the caches if fresh is set.
func (r *run) readCluster(ctx context.Context, fresh bool) error {
	read, err := r.readPlatform(ctx, fresh)
	if err != nil {
		return err
	}
	return r.use(read, fresh)
}

func (r *run) readPlatform(ctx context.Context, fresh bool) (read platformRead, err error) {
	read.cluster, err = r.Fleet.Cluster(ctx, fleet.ClusterOf(r.saved), !fresh)
	if errors.Is(err, fleet.ErrNotInstalled) {
		read.notInstalled = err
	} else if err != nil {
		return read, err
	}
	from := r.Cached
	if fresh {
		from = r.Live
	}
	var policies v1.PoolPolicyList
	err = from.List(ctx, &policies, client.InNamespace(r.saved.Namespace))
	read.policies = policies.Items
	return read, err
}

func (r *run) use(read platformRead, fresh bool) error {
	// A new request is refused without its platform. A running one must not take that for the cluster being gone.
	if read.notInstalled != nil && r.saved.Status.Phase == v1.PhaseRunning {
		return read.notInstalled
	}
	if read.cluster == nil && fresh && fleet.ClusterOf(r.saved) == r.OwnCluster && r.saved.Status.Phase == v1.PhaseRunning {
		return errors.New("the operator no longer serves its own cluster; start it with --own-nodes")
	}
	r.observed.Cluster, r.observed.Policies, r.observed.Fresh = read.cluster, read.policies, fresh
	return nil
}

func (r *run) connect(ctx context.Context) {
	o := &r.observed
	r.conn, o.Unreachable = r.connections.Use(r.key(), o.Cluster)
	if r.conn == nil {
		return
	}
	snapshot := r.conn.Snapshot()
	o.Unreachable = r.conn.CheckIdentity(snapshot, o.Cluster)
	if o.Unreachable == nil {
		o.Workload = snapshot
		return
	}
	// Nothing that happens in the wrong cluster concerns us.
	r.connections.Narrow(r.key(), o.Cluster.Key, workload.Interest{})
	r.wakeAfter(r.key(), wrongClusterRetry)
	r.conn.Doubt(ctx)
	r.conn = nil
}

// narrow limits wake-ups to the changes that concern the targets.
func (r *run) narrow() {
	if o := r.observed; !r.narrowed && o.Cluster != nil && o.Workload != nil {
		r.connections.Narrow(r.key(), o.Cluster.Key, lifecycle.Interest(o))
		r.narrowed = true
	}
}

func (r *run) key() types.NamespacedName { return client.ObjectKeyFromObject(r.saved) }

func (r *run) owner() fleet.Owner { return fleet.Owner{Name: r.saved.Name, UID: r.saved.UID} }
