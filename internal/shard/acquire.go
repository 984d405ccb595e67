package shard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/store"
)

// Acquirer takes removals on for a shard.
type Acquirer struct {
	Shard
	Store *store.Store
	Fleet fleet.Fleet
	// Leases reads past every cache.
	Leases client.Reader
	Clock  clock.PassiveClock
}

// Acquire takes on a removal that the shard does not own, if it should. If not, it may say when to ask again.
func (c Acquirer) Acquire(ctx context.Context, removal *v1.NodeRemoval) (ours bool, retryAt time.Time, err error) {
	if removal.Status.Phase.Finished() {
		// Its own operator may be gone for good, and retiring it twice does no harm.
		ours, err = c.selects(ctx, removal, false)
		return ours, retryAt, err
	}
	// The caches spare most requests, and may be behind a change of label.
	for _, live := range []bool{false, true} {
		if ours, retryAt, err = c.wants(ctx, removal, live); !ours {
			return false, retryAt, err
		}
	}
	if _, err := c.setOwner(ctx, removal, c.name()); err != nil {
		return false, retryAt, client.IgnoreNotFound(err)
	}
	if was := OwnerOf(removal); was != "" {
		log.FromContext(ctx).Info("Took the removal over from an operator whose lease has lapsed", "lease", was)
	}
	return true, retryAt, nil
}

// Release gives up a removal that has not started.
func (c Acquirer) Release(ctx context.Context, removal *v1.NodeRemoval) (*v1.NodeRemoval, error) {
	return c.setOwner(ctx, removal, "")
}

func (c Acquirer) wants(ctx context.Context, removal *v1.NodeRemoval, live bool) (bool, time.Time, error) {
	peers, err := c.Store.Peers(ctx, removal, live)
	if err != nil {
		return false, time.Time{}, err
	}
	// The cluster's lock is within one process, so a cluster changes hands only when it has no removal left.
	peers = slices.DeleteFunc(peers, func(peer v1.NodeRemoval) bool { return !ownedBeside(removal, &peer) })
	owner := OwnerOf(removal)
	if owner == c.Lease.String() {
		return true, time.Time{}, nil // this operator acquired it, before its selector was taken away
	}
	if owner == "" && len(peers) > 0 {
		return c.Rival(removal, peers) == nil, time.Time{}, nil
	}
	// A takeover that has begun goes on, even if the other operator is back.
	begun := slices.ContainsFunc(peers, func(peer v1.NodeRemoval) bool { return c.Owns(&peer) && peer.Status.Phase == v1.PhaseRunning })
	if selected, err := c.selects(ctx, removal, live); !selected || owner == "" || begun {
		return selected, time.Time{}, err
	}
	return c.lapsed(ctx, owner)
}

// selects is true of a cluster that does not exist: that is nobody's, and someone has to refuse the removal.
func (c Acquirer) selects(ctx context.Context, removal *v1.NodeRemoval, live bool) (bool, error) {
	cluster, err := c.Fleet.Cluster(ctx, fleet.ClusterOf(removal), !live)
	if err != nil && !errors.Is(err, fleet.ErrNotInstalled) {
		return false, err
	}
	return cluster == nil || cluster.In(c.Selector), nil
}

// lapsed reports whether nobody holds an owner's lease, or else until when somebody does.
func (c Acquirer) lapsed(ctx context.Context, owner string) (bool, time.Time, error) {
	namespace, name, leased := strings.Cut(owner, "/")
	if !leased {
		return false, time.Time{}, nil // nothing tells whether that operator runs
	}
	var lease coordinationv1.Lease
	if err := c.Leases.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &lease); client.IgnoreNotFound(err) != nil {
		return false, time.Time{}, fmt.Errorf("asking whether the removal's operator still runs: %w", err)
	}
	if ptr.Deref(lease.Spec.HolderIdentity, "") == "" || lease.Spec.RenewTime == nil {
		return true, time.Time{}, nil
	}
	until := lease.Spec.RenewTime.Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second)
	return c.Clock.Now().After(until), until, nil
}

func (c Acquirer) setOwner(ctx context.Context, removal *v1.NodeRemoval, owner string) (*v1.NodeRemoval, error) {
	return c.Store.PatchMetadata(ctx, removal, func(m *metav1.ObjectMeta) {
		if owner == "" {
			delete(m.Annotations, ownerAnnotation)
		} else {
			metav1.SetMetaDataAnnotation(m, ownerAnnotation, owner)
		}
	})
}
