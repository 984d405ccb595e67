package request

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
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

// removalLister is Session.Removals or Session.UnfinishedRemovals.
type removalLister func(ctx context.Context, namespace string) ([]v1.NodeRemoval, error)

// readRecords lists those of a namespace. With nothing installed, there are none.
func (s *Session) readRecords(ctx context.Context, namespace string, removals removalLister) (Records, error) {
	var r Records
	var removalsErr, policiesErr error
	var reads sync.WaitGroup
	reads.Go(func() { r.Removals, removalsErr = removals(ctx, namespace) })
	reads.Go(func() { r.Policies, policiesErr = s.Policies(ctx, namespace) })
	reads.Wait()
	r.Installed = !errors.Is(removalsErr, install.ErrMissing)
	return r, cmp.Or(UnlessMissing(removalsErr), UnlessMissing(policiesErr))
}

// Inventory is all that a session can see of the management cluster.
type Inventory struct {
	Clusters []*fleet.Cluster
	Records
	Rotations []v1.NodeRotation
}

// Inventory reads the clusters in scope, their policies and their unfinished removals.
func (s *Session) Inventory(ctx context.Context) (Inventory, error) {
	return s.inventory(ctx, s.UnfinishedRemovals)
}

// InventoryWithHistory is Inventory with the finished removals too.
func (s *Session) InventoryWithHistory(ctx context.Context) (Inventory, error) {
	return s.inventory(ctx, s.Removals)
}

func (s *Session) inventory(ctx context.Context, removals removalLister) (Inventory, error) {
	var inv Inventory
	var clustersErr, recordsErr, rotationsErr error
	var reads sync.WaitGroup
	reads.Go(func() { inv.Clusters, clustersErr = s.Clusters(ctx) })
	reads.Go(func() { inv.Records, recordsErr = s.readRecords(ctx, s.Namespace, removals) })
	reads.Go(func() { inv.Rotations, rotationsErr = s.VisibleRotations(ctx, s.Namespace) })
	reads.Wait()
	if len(inv.Clusters) == 1 && inv.Clusters[0].Access.Local && apierrors.IsForbidden(recordsErr) {
		recordsErr = nil // whoever may list the nodes may see them
	}
	return inv, cmp.Or(clustersErr, recordsErr, rotationsErr)
}

// Removals lists those of a namespace with its whole history, or install.ErrMissing.
func (s *Session) Removals(ctx context.Context, namespace string) ([]v1.NodeRemoval, error) {
	return s.listRemovals(ctx, namespace)
}

// UnfinishedRemovals is Removals without the history, which the API server then does not send.
func (s *Session) UnfinishedRemovals(ctx context.Context, namespace string) ([]v1.NodeRemoval, error) {
	unlabelled, err := labels.Parse("!" + v1.LabelFinished)
	if err != nil {
		return nil, err
	}
	removals, err := s.listRemovals(ctx, namespace, client.MatchingLabelsSelector{Selector: unlabelled})
	// The label follows the last status, and an older operator never sets it.
	return slices.DeleteFunc(removals, func(r v1.NodeRemoval) bool { return r.Status.Phase.Finished() }), err
}

func (s *Session) listRemovals(ctx context.Context, namespace string, opts ...client.ListOption) ([]v1.NodeRemoval, error) {
	var list v1.NodeRemovalList
	err := s.listRecords(ctx, namespace, &list, opts...)
	return slices.DeleteFunc(list.Items, func(r v1.NodeRemoval) bool { return s.Cluster != "" && r.Spec.Cluster != s.Cluster }), err
}

// Policies lists those of a namespace, or install.ErrMissing.
func (s *Session) Policies(ctx context.Context, namespace string) ([]v1.PoolPolicy, error) {
	var list v1.PoolPolicyList
	err := s.listRecords(ctx, namespace, &list)
	return list.Items, err
}

func (s *Session) listRecords(ctx context.Context, namespace string, list client.ObjectList, opts ...client.ListOption) error {
	if !s.Cached {
		err := s.List(ctx, list, append(opts, client.InNamespace(namespace))...)
		// The API server checks permissions before it looks whether the kind exists.
		if apierrors.IsForbidden(err) && errors.Is(s.Records.Installed(ctx, fleet.Query{}), fleet.ErrNotInstalled) {
			return install.ErrMissing
		}
		return s.explain(install.Explain(err))
	}
	return s.streamRecords(ctx, namespace, list, opts...)
}

// streamRecords reads the cache if it may, and else decodes a long list while it arrives.
func (s *Session) streamRecords(ctx context.Context, namespace string, list client.ObjectList, opts ...client.ListOption) error {
	q := fleet.Query{Namespace: namespace, Cached: s.Cached}
	if errors.Is(s.Records.Installed(ctx, q), fleet.ErrNotInstalled) {
		return install.ErrMissing
	}
	return s.explain(s.Records.List(ctx, q, list, opts...))
}

// UnlessMissing drops install.ErrMissing, for what works with nothing installed.
func UnlessMissing(err error) error {
	if errors.Is(err, install.ErrMissing) {
		return nil
	}
	return err
}
