// Package shard divides the work: which operator runs a removal, and how one operator shares its workers among clusters.
package shard

import (
	"path"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// ownerAnnotation, on a NodeRemoval, has the lease of the operator that runs it. A cluster's labels can change
// at any moment, and each operator sees that in its own time, but a conditional write of this has one winner.
const ownerAnnotation = "nodeshed.io/operator"

// Shard is the part of a fleet that one operator serves.
type Shard struct {
	Selector labels.Selector
	// Lease has the shard's name. It has no namespace if the operator runs without a lease.
	Lease types.NamespacedName
}

// Partial reports whether other operators may serve the rest of the fleet.
func (s Shard) Partial() bool { return !s.Selector.Empty() }

// name is empty without a selector, so an undivided fleet costs no write.
func (s Shard) name() string {
	if !s.Partial() {
		return ""
	}
	return path.Join(s.Lease.Namespace, s.Lease.Name)
}

// OwnerOf returns the shard that has acquired a removal, if one has.
func OwnerOf(removal *v1.NodeRemoval) string { return removal.Annotations[ownerAnnotation] }

// Owns reports whether a removal is this operator's to run.
func (s Shard) Owns(removal *v1.NodeRemoval) bool {
	return path.Base(OwnerOf(removal)) == path.Base(s.name())
}

// Counts reports whether a removal belongs in this operator's metrics. Its cluster is nil if that is gone.
func (s Shard) Counts(removal *v1.NodeRemoval, cluster *fleet.Cluster) bool {
	return s.Owns(removal) || (OwnerOf(removal) == "" && cluster != nil && cluster.In(s.Selector))
}

// Rival returns a removal that another operator runs in the same cluster, or nil. Each operator acquires its own
// before it reads its peers, so of two that do so at once, at least one sees the other.
func (s Shard) Rival(removal *v1.NodeRemoval, peers []v1.NodeRemoval) *v1.NodeRemoval {
	for i := range peers {
		if ownedBeside(removal, &peers[i]) && !s.Owns(&peers[i]) {
			return &peers[i]
		}
	}
	return nil
}

func ownedBeside(removal, peer *v1.NodeRemoval) bool {
	return peer.UID != removal.UID && peer.Spec.Cluster == removal.Spec.Cluster && !peer.Status.Phase.Finished() && OwnerOf(peer) != ""
}
