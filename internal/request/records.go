package request

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/install"
)

// Records are nodeshed's own objects.
type Records struct {
	Removals []v1.NodeRemoval
	Policies []v1.PoolPolicy
	// Installed is false if there is no CRD to record a removal in.
	Installed bool
}

// ReadRecords lists those of a namespace. With nothing installed, there are none.
func (s *Session) ReadRecords(ctx context.Context, namespace string) (Records, error) {
	var r Records
	var removalsErr, policiesErr error
	var reads sync.WaitGroup
	reads.Go(func() { r.Removals, removalsErr = s.Removals(ctx, namespace) })
	reads.Go(func() { r.Policies, policiesErr = s.Policies(ctx, namespace) })
	reads.Wait()
	r.Installed = !errors.Is(removalsErr, install.ErrMissing)
	return r, cmp.Or(UnlessMissing(removalsErr), UnlessMissing(policiesErr))
}

// Inventory is all that a session can see of the management cluster.
type Inventory struct {
	Clusters []*fleet.Cluster
	Records
}

// Inventory reads the clusters in scope, and the records that go with them.
func (s *Session) Inventory(ctx context.Context) (Inventory, error) {
	var inv Inventory
	var clustersErr, recordsErr error
	var reads sync.WaitGroup
	reads.Go(func() { inv.Clusters, clustersErr = s.Clusters(ctx) })
	reads.Go(func() { inv.Records, recordsErr = s.ReadRecords(ctx, s.Namespace) })
	reads.Wait()
	return inv, cmp.Or(clustersErr, recordsErr)
}

// Removals lists those of a namespace, or install.ErrMissing.
func (s *Session) Removals(ctx context.Context, namespace string) ([]v1.NodeRemoval, error) {
	var list v1.NodeRemovalList
	err := s.listRecords(ctx, namespace, &list)
	return slices.DeleteFunc(list.Items, func(r v1.NodeRemoval) bool { return s.Cluster != "" && r.Spec.Cluster != s.Cluster }), err
}

// Policies lists those of a namespace, or install.ErrMissing.
func (s *Session) Policies(ctx context.Context, namespace string) ([]v1.PoolPolicy, error) {
	var list v1.PoolPolicyList
	err := s.listRecords(ctx, namespace, &list)
	return list.Items, err
}

func (s *Session) listRecords(ctx context.Context, namespace string, list client.ObjectList) error {
	if !s.Cached {
		return s.explain(install.Explain(s.List(ctx, list, client.InNamespace(namespace))))
	}
	q := fleet.Query{Namespace: namespace, Cached: true}
	if errors.Is(s.Records.Installed(ctx, q), fleet.ErrNotInstalled) {
		return install.ErrMissing
	}
	return s.explain(s.Records.List(ctx, q, list))
}

// UnlessMissing drops install.ErrMissing, for what works with nothing installed.
func UnlessMissing(err error) error {
	if errors.Is(err, install.ErrMissing) {
		return nil
	}
	return err
}
