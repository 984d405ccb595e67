// Package autoscaler is a cloud provider for the cluster-autoscaler, over its
// external gRPC protocol. A node that the autoscaler picks goes by a NodeRemoval.
package autoscaler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/autoscaler/wire"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/store"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Provider serves the pools of one cluster.
type Provider struct {
	wire.UnimplementedCloudProviderServer
	Options
	// Listener, if set, stands in for Listen.
	Listener    net.Listener
	log         logr.Logger
	fleet       fleet.Fleet
	cached      client.Reader
	removals    *store.Store
	connections *workload.Connections

	// changing lets one change through at a time, so that two cannot both take the last place.
	changing chan struct{}
	// refreshed wakes sweep.
	refreshed chan struct{}

	// stale is set after each change, so that one snapshot serves the thousand calls of an autoscaler's loop.
	stale atomic.Bool
	mu    sync.Mutex
	last  *snapshot
}

// snapshot is the cluster, only to be read, with its machines by every ID that the autoscaler may use.
type snapshot struct {
	*fleet.Cluster
	byID map[string]*fleet.Machine
}

// view is what one call works with.
type view struct {
	*snapshot
	policies []v1.PoolPolicy
}

// New returns a provider. The caller runs it, and passes the platforms' changes to WakeCluster.
func New(opts Options, log logr.Logger, platforms fleet.Fleet, cached client.Reader, removals *store.Store, connections *workload.Connections) *Provider {
	return &Provider{Options: opts, log: log.WithValues("cluster", opts.Cluster.String()), fleet: platforms, cached: cached, removals: removals,
		connections: connections, changing: make(chan struct{}, 1), refreshed: make(chan struct{}, 1)}
}

// WakeCluster tells of a change in a cluster.
func (p *Provider) WakeCluster(cluster fleet.Key) {
	if cluster.Namespace == p.Cluster.Namespace && (cluster.Name == "" || cluster.Name == p.Cluster.Name) {
		p.stale.Store(true)
	}
}

func (p *Provider) look(ctx context.Context) (view, error) {
	var policies v1.PoolPolicyList
	if err := p.cached.List(ctx, &policies, client.InNamespace(p.Cluster.Namespace)); err != nil {
		return view{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stale.Swap(false) || p.last == nil {
		p.last = nil
		cluster, err := p.fleet.Cluster(ctx, p.Cluster, true)
		if err != nil {
			return view{}, err
		}
		if cluster == nil {
			return view{}, fmt.Errorf("namespace %s has no cluster named %q", p.Cluster.Namespace, p.Cluster.Name)
		}
		p.last = newSnapshot(cluster)
		_, _ = p.workload(cluster) // connects, ahead of the first deletion
	}
	return view{p.last, policies.Items}, nil
}

// workload returns the workload cluster as its watches have it, and keeps those running from now on.
func (p *Provider) workload(cluster *fleet.Cluster) (*workload.Snapshot, error) {
	conn, err := p.connections.Pin(cluster)
	if conn == nil {
		return nil, cmp.Or(err, errors.New("connecting to the workload cluster"))
	}
	return conn.Snapshot(), nil
}

func newSnapshot(cluster *fleet.Cluster) *snapshot {
	s := &snapshot{Cluster: cluster, byID: make(map[string]*fleet.Machine, 2*len(cluster.Machines))}
	for _, m := range cluster.Machines {
		// A placeholder still names its machine once that has a provider ID.
		s.byID[placeholder(m.MachineRef)], s.byID[instanceID(m.MachineRef)] = m, m
	}
	return s
}

func placeholder(m v1.MachineRef) string { return "nodeshed://" + m.Name + "/" + string(m.UID) }

func instanceID(m v1.MachineRef) string {
	if m.ProviderID == "" {
		return placeholder(m)
	}
	return m.ProviderID
}

// machineOf goes by the provider ID, since a node's name may have passed to another VM. Only a node without one goes by name.
func (s *snapshot) machineOf(node *wire.Node) *fleet.Machine {
	if node.GetProviderId() != "" || node.GetName() == "" {
		return s.byID[node.GetProviderId()]
	}
	var found *fleet.Machine
	for _, m := range s.Machines {
		if m.Node == node.GetName() {
			if found != nil {
				return nil
			}
			found = m
		}
	}
	return found
}

// group returns nil for a pool that is not the autoscaler's.
func (v view) group(pool *fleet.Pool) *wire.Group {
	governing := policy.Governing(v.policies, v.Key, pool)
	if pool == nil || !policy.Autoscaled(governing, pool) {
		return nil
	}
	lowest, highest := policy.Bounds(governing, pool)
	return &wire.Group{Id: pool.Name, MinSize: ptr.Deref(lowest, 0), MaxSize: *highest,
		Debug: fmt.Sprintf("%s %s/%s, by policy %s", pool.Object.Kind, v.Namespace, pool.Object.Name, governing.Name)}
}

func (p *Provider) lookAt(ctx context.Context, id string) (view, *fleet.Pool, error) {
	v, err := p.look(ctx)
	if err != nil {
		return v, nil, err
	}
	if pool := v.Pool(id); v.group(pool) != nil {
		return v, pool, nil
	}
	return v, nil, status.Errorf(codes.NotFound, "cluster %s has no autoscaled pool named %q", v.Key, id)
}

// lockChanges waits for other changes, but not past the call's deadline.
func (p *Provider) lockChanges(ctx context.Context) (done func(), err error) {
	select {
	case p.changing <- struct{}{}:
		return func() { <-p.changing }, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for an earlier change: %w", ctx.Err())
	}
}
