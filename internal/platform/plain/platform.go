// Package plain is the cluster that nodeshed is connected to, known only by its Nodes.
// They can be drained. Deleting them is left to whatever made them.
package plain

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// Scope says whether the cluster is served, and under which namespace. The zero value serves nothing.
type Scope struct {
	// Namespace is the only one whose NodeRemovals may name the cluster.
	Namespace func(context.Context) (string, error)
	// Always serves it even if it is a management cluster, whose tenants must not get to drain it by accident of setup.
	Always bool
}

// Platform implements fleet.Platform.
type Platform struct {
	api   kubernetes.Interface
	scope Scope
	// management stays set, so that CRDs which are missing for a moment open nothing.
	management atomic.Bool

	// served is closed once key is known. Nothing is watched before, since that takes rights which are opt-in.
	served chan struct{}
	once   sync.Once
	key    fleet.Key
	cached atomic.Pointer[cache.Store]
}

var _ interface {
	fleet.Platform
	fleet.Maintainer
} = (*Platform)(nil)

// New returns the platform.
func New(server crd.Server, scope Scope) (*Platform, error) {
	api, err := kubernetes.NewForConfigAndClient(server.Config, server.HTTP)
	return &Platform{api: api, scope: scope, served: make(chan struct{})}, err
}

// Clusters implements fleet.Inventory.
func (p *Platform) Clusters(ctx context.Context, q fleet.Query) ([]*fleet.Cluster, error) {
	if q.Management {
		p.management.Store(true)
	}
	if p.scope.Namespace == nil || (p.management.Load() && !p.scope.Always) {
		return nil, fleet.ErrNotInstalled
	}
	if err := p.findKey(ctx); err != nil || (q.Namespace != "" && q.Namespace != p.key.Namespace) || (q.Cluster != "" && q.Cluster != p.key.Name) {
		return nil, err
	}
	var nodes []*corev1.Node
	if store := p.cached.Load(); q.Cached && store != nil {
		for _, obj := range (*store).List() {
			nodes = append(nodes, obj.(*corev1.Node))
		}
		return []*fleet.Cluster{ClusterOf(p.key, nodes)}, nil
	}
	list, err := p.api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the cluster's nodes: %w", err)
	}
	for i := range list.Items {
		nodes = append(nodes, &list.Items[i])
	}
	c := ClusterOf(p.key, nodes)
	c.NodesVersion = list.ResourceVersion
	return []*fleet.Cluster{c}, nil
}

func (p *Platform) findKey(ctx context.Context) error {
	select {
	case <-p.served:
		return nil
	default:
	}
	namespace, err := p.scope.Namespace(ctx)
	if err == nil {
		p.once.Do(func() {
			p.key = fleet.Key{Namespace: namespace, Name: fleet.OwnCluster}
			close(p.served)
		})
	}
	return err
}

// AwaitServed returns the cluster's key once someone has asked for the cluster, or false if ctx ends first.
func (p *Platform) AwaitServed(ctx context.Context) (fleet.Key, bool) {
	select {
	case <-p.served:
		return p.key, true
	case <-ctx.Done():
		return fleet.Key{}, false
	}
}

// SetMaintenance implements fleet.Maintainer.
func (p *Platform) SetMaintenance(ctx context.Context, _ fleet.Key, m v1.MachineRef, from, to *v1.Maintenance) error {
	return drain.RecordMaintenance(ctx, p.api, m, shieldOf, from, to)
}

// The guards refuse every deletion, so nothing should come as far as these.
var errOnlyDrains = fmt.Errorf("nodeshed can only drain the nodes of this cluster: %w", errors.ErrUnsupported)

// Prepare implements fleet.Remover.
func (*Platform) Prepare(context.Context, *fleet.Commit) (fleet.Progress, error) {
	return fleet.Progress{}, errOnlyDrains
}

// Commit implements fleet.Remover.
func (*Platform) Commit(context.Context, *fleet.Commit) (fleet.Progress, error) {
	return fleet.Progress{}, errOnlyDrains
}

// Release implements fleet.Remover.
func (*Platform) Release(context.Context, *fleet.Commit) error { return nil }
