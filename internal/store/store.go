// Package store reads and writes NodeRemovals for the operator. A cache may lag, so
// the store keeps its own last write of each: no read is older than that.
package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Client is the part of an API server's client that holds records.
type Client interface {
	client.Reader
	client.StatusClient
	Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error
	Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error
	Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error
}

// Store is shared by the removal controller and the autoscaler provider. Losing it loses nothing.
type Store struct {
	live   Client
	cached client.Reader
	clock  clock.PassiveClock

	mu sync.Mutex
	// latest has the last live read or write of each removal, until the cache shows that it has finished. Its values are never modified.
	latest map[types.NamespacedName]*v1.NodeRemoval
	// unanswered are the removals whose last write may have landed without a reply.
	unanswered sets.Set[types.NamespacedName]
	created    map[types.NamespacedName]creation
	locks      map[fleet.Key]chan struct{}
}

// New returns a store that writes through live.
func New(live Client, cached client.Reader, clock clock.PassiveClock) *Store {
	return &Store{live: live, cached: cached, clock: clock, latest: map[types.NamespacedName]*v1.NodeRemoval{},
		unanswered: sets.New[types.NamespacedName](), created: map[types.NamespacedName]creation{}, locks: map[fleet.Key]chan struct{}{}}
}

// Get returns a removal to work on. The first time, it reads past the cache, which may lack the last leader's writes.
func (s *Store) Get(ctx context.Context, key types.NamespacedName) (*v1.NodeRemoval, error) {
	removal := &v1.NodeRemoval{}
	if err := s.cached.Get(ctx, key, removal); err != nil || removal.Status.Phase.Finished() {
		// Only now, or a cache that lags would show a finished removal as running again.
		s.Forget(key)
		return removal, err
	}
	if newest, known := s.newest(removal); known {
		return newest.DeepCopy(), nil
	}
	removal = &v1.NodeRemoval{}
	if err := s.live.Get(ctx, key, removal); err != nil {
		return nil, err
	}
	s.remember(removal)
	return removal, nil
}

// Peek returns a removal without a request, only to be read.
func (s *Store) Peek(ctx context.Context, key types.NamespacedName) (*v1.NodeRemoval, error) {
	removal := &v1.NodeRemoval{}
	if err := s.cached.Get(ctx, key, removal); err != nil {
		return nil, err
	}
	newest, _ := s.newest(removal)
	return newest, nil
}

// List returns a namespace's removals that lack v1.LabelFinished, by name and only to be read.
func (s *Store) List(ctx context.Context, namespace string, live bool) ([]v1.NodeRemoval, error) {
	if err := s.rereadUnanswered(ctx, namespace); err != nil {
		return nil, err
	}
	from := s.cached
	if live {
		from = s.live
	}
	var list v1.NodeRemovalList
	if err := from.List(ctx, &list, client.InNamespace(namespace), unfinished, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	listed := make(map[string]bool, len(list.Items))
	for i := range list.Items {
		newest, _ := s.newest(&list.Items[i])
		list.Items[i], listed[newest.Name] = *newest, true
	}
	// A label that was copied from an old record must not hide a running removal from the guards.
	for _, key := range s.runningBut(namespace, listed) {
		hidden := &v1.NodeRemoval{}
		if err := from.Get(ctx, key, hidden); err == nil {
			hidden, _ = s.newest(hidden)
			list.Items = append(list.Items, *hidden)
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return sortedByName(list.Items), nil
}

// sortedByName sorts pointers, since a removal is too large to be moved about at every decision.
func sortedByName(removals []v1.NodeRemoval) []v1.NodeRemoval {
	order := make([]*v1.NodeRemoval, len(removals))
	for i := range removals {
		order[i] = &removals[i]
	}
	slices.SortFunc(order, func(a, b *v1.NodeRemoval) int { return strings.Compare(a.Name, b.Name) })
	sorted := make([]v1.NodeRemoval, len(order))
	for i, removal := range order {
		sorted[i] = *removal
	}
	return sorted
}

func (s *Store) runningBut(namespace string, names map[string]bool) (keys []types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, removal := range s.latest {
		if key.Namespace == namespace && !names[key.Name] && removal.Status.Phase == v1.PhaseRunning {
			keys = append(keys, key)
		}
	}
	return keys
}

// Peers is List without one removal.
func (s *Store) Peers(ctx context.Context, of *v1.NodeRemoval, live bool) ([]v1.NodeRemoval, error) {
	all, err := s.List(ctx, of.Namespace, live)
	return slices.DeleteFunc(all, func(other v1.NodeRemoval) bool { return other.UID == of.UID }), err
}

// MergePeers brings an earlier live List up to date with cached Peers. Of the removals that
// it lacks, only those that this process runs are added: any other may have been deleted.
func (s *Store) MergePeers(of *v1.NodeRemoval, listed, known []v1.NodeRemoval) []v1.NodeRemoval {
	peers := slices.DeleteFunc(slices.Clone(listed), func(other v1.NodeRemoval) bool { return other.UID == of.UID })
	for _, peer := range known {
		at, found := slices.BinarySearchFunc(peers, peer.Name, func(r v1.NodeRemoval, name string) int { return strings.Compare(r.Name, name) })
		if !found {
			if _, ours := s.newest(&peer); ours {
				peers = slices.Insert(peers, at, peer)
			}
		} else if order, _ := resourceversion.CompareResourceVersion(peer.ResourceVersion, peers[at].ResourceVersion); order > 0 {
			peers[at] = peer
		}
	}
	return peers
}

// CheckCurrent fails with a conflict if a removal has changed since it was read: by a cancel, or under another leader.
func (s *Store) CheckCurrent(ctx context.Context, removal *v1.NodeRemoval) error {
	latest := &v1.NodeRemoval{}
	if err := s.live.Get(ctx, client.ObjectKeyFromObject(removal), latest); err != nil {
		return err
	}
	if latest.ResourceVersion == removal.ResourceVersion {
		return nil
	}
	s.remember(latest)
	return changed(removal)
}

// CheckUnedited fails with a conflict if any of one namespace's removals has been edited, cancelled or deleted since it was read.
func (s *Store) CheckUnedited(ctx context.Context, removals []*v1.NodeRemoval) error {
	if len(removals) == 0 {
		return nil
	}
	latest, err := s.List(ctx, removals[0].Namespace, true)
	for _, removal := range removals {
		if err == nil && !slices.ContainsFunc(latest, func(r v1.NodeRemoval) bool { return r.UID == removal.UID && r.Generation == removal.Generation }) {
			return changed(removal)
		}
	}
	return err
}

func changed(removal *v1.NodeRemoval) error {
	return apierrors.NewConflict(v1.GroupVersion.WithResource("noderemovals").GroupResource(), removal.Name, errors.New("it has changed"))
}

// UpdateStatus writes a status, unless the removal has changed since it was read.
func (s *Store) UpdateStatus(ctx context.Context, removal *v1.NodeRemoval, status *v1.NodeRemovalStatus) (*v1.NodeRemoval, error) {
	next := &v1.NodeRemoval{TypeMeta: removal.TypeMeta, ObjectMeta: *removal.ObjectMeta.DeepCopy(), Spec: *removal.Spec.DeepCopy(), Status: *status.DeepCopy()}
	if err := s.live.Status().Update(ctx, next); err != nil {
		if !apierrors.IsConflict(err) {
			s.setUnanswered(client.ObjectKeyFromObject(removal), true)
		}
		return nil, err
	}
	s.remember(next)
	return next, nil
}

// PatchMetadata writes a change of metadata, if there is one, unless the removal has changed since it was read.
func (s *Store) PatchMetadata(ctx context.Context, removal *v1.NodeRemoval, change func(*metav1.ObjectMeta)) (*v1.NodeRemoval, error) {
	metadata := removal.ObjectMeta.DeepCopy()
	change(metadata)
	if equality.Semantic.DeepEqual(metadata, &removal.ObjectMeta) {
		return removal, nil
	}
	next := removal.DeepCopy()
	next.ObjectMeta = *metadata
	if err := s.live.Patch(ctx, next, client.MergeFromWithOptions(removal, client.MergeFromWithOptimisticLock{})); err != nil {
		return nil, err
	}
	s.remember(next)
	return next, nil
}

// Delete deletes a removal, unless it has changed since it was read.
func (s *Store) Delete(ctx context.Context, removal *v1.NodeRemoval) error {
	return s.live.Delete(ctx, removal.DeepCopy(), client.Preconditions{UID: &removal.UID, ResourceVersion: &removal.ResourceVersion})
}

// Forget drops the last write of a removal that is gone, finished or another operator's.
func (s *Store) Forget(key types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.latest, key)
	s.unanswered.Delete(key)
}

// Lock makes one cluster's removals decide one at a time, so that two cannot both take the last slot.
func (s *Store) Lock(ctx context.Context, cluster fleet.Key) (unlock func(), err error) {
	s.mu.Lock()
	if s.locks[cluster] == nil {
		s.locks[cluster] = make(chan struct{}, 1)
	}
	lock := s.locks[cluster]
	s.mu.Unlock()
	select {
	case lock <- struct{}{}:
		return func() { <-lock }, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for the other removals of cluster %s: %w", cluster.Name, ctx.Err())
	}
}

func (s *Store) remember(removal *v1.NodeRemoval) {
	key, removal := client.ObjectKeyFromObject(removal), removal.DeepCopy()
	s.mu.Lock()
	defer s.mu.Unlock()
	// Get has forgotten a removal that the cache shows as finished, and nothing would forget it again.
	known := s.latest[key]
	if known == nil && removal.Status.Phase.Finished() {
		return
	}
	// Another reconcile's read may return after this removal's own next write.
	if known != nil && known.UID == removal.UID {
		if order, _ := resourceversion.CompareResourceVersion(known.ResourceVersion, removal.ResourceVersion); order > 0 {
			return
		}
	}
	s.latest[key] = removal
}

// newest returns a removal as it was read or as it was last written, whichever is later, and whether the store knows it.
func (s *Store) newest(read *v1.NodeRemoval) (*v1.NodeRemoval, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	latest := s.latest[client.ObjectKeyFromObject(read)]
	if latest == nil || latest.UID != read.UID {
		return read, false
	}
	order, err := resourceversion.CompareResourceVersion(latest.ResourceVersion, read.ResourceVersion)
	if order > 0 {
		return latest, true
	}
	return read, err == nil
}
