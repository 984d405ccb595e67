package rotation

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/rotation"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// observe takes the snapshots that the first decision is made on.
func (r *run) observe(ctx context.Context) {
	o := &r.observed
	*o = rotation.Observation{Own: map[string]*v1.NodeRemoval{}, Results: map[string]rotation.Result{}}
	for _, listed := range r.saved.Status.Removals {
		if o.Err = r.readOwn(ctx, listed.Name); o.Err != nil {
			return
		}
	}
	if o.Err = r.readCluster(ctx, false); o.Err == nil && (o.Cluster == nil || o.Cluster.Deleting) {
		o.Err = r.readCluster(ctx, true)
	}
	if o.Err == nil && o.Cluster != nil {
		r.connect(ctx)
	}
}

// readOwn goes past the cache only for a removal that it lacks.
func (r *run) readOwn(ctx context.Context, name string) error {
	key := client.ObjectKey{Namespace: r.saved.Namespace, Name: name}
	removal, err := r.Store.Peek(ctx, key)
	if apierrors.IsNotFound(err) {
		removal = &v1.NodeRemoval{}
		err = r.Live.Get(ctx, key, removal)
	}
	if err == nil {
		r.observed.Own[name] = removal
	}
	return client.IgnoreNotFound(err)
}

// readCluster reads the removals first: a machine that one has just deleted then shows in at least one of the two reads.
func (r *run) readCluster(ctx context.Context, fresh bool) error {
	removals, err := r.Store.List(ctx, r.saved.Namespace, fresh)
	if err != nil {
		return err
	}
	cluster, err := r.Fleet.Cluster(ctx, clusterOf(r.saved), !fresh)
	// A new request is refused without its platform. A running one must not take that for the cluster being gone.
	if err != nil && (!errors.Is(err, fleet.ErrNotInstalled) || r.saved.Status.Phase == v1.PhaseRunning) {
		return err
	}
	from := r.Cached
	if fresh {
		from = r.Live
	}
	var policies v1.PoolPolicyList
	if err := from.List(ctx, &policies, client.InNamespace(r.saved.Namespace)); err != nil {
		return err
	}
	o := &r.observed
	o.Removals, o.Cluster, o.Policies, o.Fresh = removals, cluster, policies.Items, fresh
	return nil
}

func (r *run) connect(ctx context.Context) {
	o := &r.observed
	if r.conn, o.Unreachable = r.connections.Use(client.ObjectKeyFromObject(r.saved), o.Cluster); r.conn == nil {
		return
	}
	snapshot := r.conn.Snapshot()
	if o.Unreachable = r.conn.CheckIdentity(snapshot, o.Cluster); o.Unreachable != nil {
		r.conn.Doubt(ctx)
		r.conn = nil
		return
	}
	o.Workload = snapshot
}

// narrow limits wake-ups to the nodes of the rotation's pools. One that waits for a window, or is paused, needs none.
func (r *run) narrow() {
	cluster, status := r.observed.Cluster, &r.saved.Status
	if cluster == nil {
		return
	}
	nodes := sets.New[string]()
	idle := status.NextWindow != nil || meta.IsStatusConditionTrue(status.Conditions, v1.ConditionPaused)
	for _, m := range cluster.Machines {
		if !idle && slices.ContainsFunc(status.Pools, func(pool v1.RotatedPool) bool { return pool.Name == m.Pool }) {
			nodes.Insert(m.Node)
		}
	}
	r.connections.Narrow(client.ObjectKeyFromObject(r.saved), cluster.Key, workload.Interest{Nodes: nodes.Delete("")})
}
