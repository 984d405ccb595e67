package removal

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	klabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// claimAnnotation, on a NodeRemoval, has the lease of the operator that runs it. Labels can change at any
// moment, and each operator sees that in its own time; a conditional write of this has one winner.
const claimAnnotation = "nodeshed.io/operator"

// Share is the part of a fleet that one operator serves.
type Share struct {
	Selector klabels.Selector
	// Lease has the share's name. It has no namespace if the operator runs without a lease.
	Lease types.NamespacedName
}

// claim is empty without a selector, so an undivided fleet costs no write.
func (s Share) claim() string {
	if s.Selector.Empty() {
		return ""
	}
	return path.Join(s.Lease.Namespace, s.Lease.Name)
}

func claimOn(removal *v1.NodeRemoval) string { return removal.Annotations[claimAnnotation] }

// Holds reports whether a removal is this operator's to run.
func (s Share) Holds(removal *v1.NodeRemoval) bool {
	return path.Base(claimOn(removal)) == path.Base(s.claim())
}

// Counts reports whether a removal belongs in this operator's metrics. Its cluster is nil if that is gone.
func (s Share) Counts(removal *v1.NodeRemoval, cluster *fleet.Cluster) bool {
	return s.Holds(removal) || claimOn(removal) == "" && cluster != nil && cluster.In(s.Selector)
}

// takeUp reports whether this operator is to work on a removal, and claims it if need be. If not, it may say when to look again.
func (r *Reconciler) takeUp(ctx context.Context, key types.NamespacedName) (ours bool, again time.Time, err error) {
	r.standBy(key, nil)
	removal := &v1.NodeRemoval{}
	if err := r.cached.Get(ctx, key, removal); err != nil {
		return apierrors.IsNotFound(err), again, client.IgnoreNotFound(err)
	}
	if removal, _ = r.newest(removal); r.share.Holds(removal) {
		return true, again, nil
	}
	r.forget(key)
	r.connections.Leave(key)
	if removal.Status.Phase.Finished() {
		// Its own operator may be gone for good, and retiring it twice does no harm.
		ours, err = r.selects(ctx, removal, false)
		return ours, again, err
	}
	r.standBy(key, new(clusterOf(removal)))
	// The caches spare most requests, and may be behind a change of label.
	for _, live := range []bool{false, true} {
		if ours, again, err = r.wants(ctx, removal, live); !ours {
			return false, again, err
		}
	}
	claimed, err := r.setClaim(ctx, removal, r.share.claim())
	if err != nil {
		return false, again, client.IgnoreNotFound(err)
	}
	if was := claimOn(removal); was != "" {
		log.FromContext(ctx).Info("Took the removal over from an operator whose lease has lapsed", "lease", was)
	}
	r.remember(claimed)
	return true, again, nil
}

func (r *Reconciler) wants(ctx context.Context, removal *v1.NodeRemoval, live bool) (bool, time.Time, error) {
	from := r.cached
	if live {
		from = r.live
	}
	peers, err := r.list(ctx, from, removal.Namespace)
	if err != nil {
		return false, time.Time{}, err
	}
	// A cluster's removals take turns within one process, so it changes hands only when none is left.
	peers = slices.DeleteFunc(peers, func(peer v1.NodeRemoval) bool { return !claimedBeside(removal, &peer) })
	claim := claimOn(removal)
	if claim == r.share.Lease.String() {
		return true, time.Time{}, nil // this operator claimed it, before its selector was taken away
	}
	if claim == "" && len(peers) > 0 {
		return !slices.ContainsFunc(peers, func(peer v1.NodeRemoval) bool { return !r.share.Holds(&peer) }), time.Time{}, nil
	}
	// A takeover that has begun goes on, even if the other operator is back.
	begun := slices.ContainsFunc(peers, func(peer v1.NodeRemoval) bool { return r.share.Holds(&peer) && peer.Status.Phase == v1.PhaseRunning })
	if selected, err := r.selects(ctx, removal, live); !selected || claim == "" || begun {
		return selected, time.Time{}, err
	}
	return r.lapsed(ctx, claim)
}

func claimedBeside(removal, peer *v1.NodeRemoval) bool {
	return peer.UID != removal.UID && peer.Spec.Cluster == removal.Spec.Cluster && !peer.Status.Phase.Finished() && claimOn(peer) != ""
}

// selects is true of a cluster that does not exist: that is nobody's, and someone has to say so.
func (r *Reconciler) selects(ctx context.Context, removal *v1.NodeRemoval, live bool) (bool, error) {
	cluster, err := r.fleet.Cluster(ctx, clusterOf(removal), !live)
	if err != nil && !errors.Is(err, fleet.ErrNotInstalled) {
		return false, err
	}
	return cluster == nil || cluster.In(r.share.Selector), nil
}

// lapsed reports whether nobody holds the lease that a claim names, or else until when somebody does.
func (r *Reconciler) lapsed(ctx context.Context, claim string) (bool, time.Time, error) {
	namespace, name, leased := strings.Cut(claim, "/")
	if !leased {
		return false, time.Time{}, nil // nothing tells whether that operator runs
	}
	var lease coordinationv1.Lease
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &lease); client.IgnoreNotFound(err) != nil {
		return false, time.Time{}, fmt.Errorf("asking whether the removal's operator still runs: %w", err)
	}
	if ptr.Deref(lease.Spec.HolderIdentity, "") == "" || lease.Spec.RenewTime == nil {
		return true, time.Time{}, nil
	}
	until := lease.Spec.RenewTime.Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second)
	return r.clock.Now().After(until), until, nil
}

func (r *Reconciler) setClaim(ctx context.Context, removal *v1.NodeRemoval, claim string) (*v1.NodeRemoval, error) {
	next := removal.DeepCopy()
	if metav1.SetMetaDataAnnotation(&next.ObjectMeta, claimAnnotation, claim); claim == "" {
		delete(next.Annotations, claimAnnotation)
	}
	return next, r.live.Patch(ctx, next, client.MergeFromWithOptions(removal, client.MergeFromWithOptimisticLock{}))
}

// yieldTo gives the claim back, as another operator has a removal in the cluster. Each
// claims before it reads its peers, so of two that claim at once, at least one sees the other.
func (p *pass) yieldTo(ctx context.Context, rival *v1.NodeRemoval) error {
	if claimOn(p.saved) != "" {
		next, err := p.setClaim(ctx, p.saved, "")
		if err != nil {
			return err
		}
		p.wrote(next)
	}
	return p.pend(fmt.Sprintf("waiting for operator %s, which runs removal %s in this cluster", claimOn(rival), rival.Name))
}
