package store

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

var unfinished = func() client.MatchingLabelsSelector {
	unlabelled, _ := labels.NewRequirement(v1.LabelFinished, selection.DoesNotExist, nil) // the key is a constant
	return client.MatchingLabelsSelector{Selector: labels.NewSelector().Add(*unlabelled)}
}()

// Finished returns a namespace's removals that have v1.LabelFinished, from the cache and only to be read.
func (s *Store) Finished(ctx context.Context, namespace string) ([]v1.NodeRemoval, error) {
	var list v1.NodeRemovalList
	err := s.cached.List(ctx, &list, client.InNamespace(namespace), client.HasLabels{v1.LabelFinished}, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// NeededByRunningPeer reports whether a finished removal ran beside one that still runs. That one needs it to tell which
// machines and replacements are accounted for, and which guards were waived, so it must not get v1.LabelFinished yet.
func (s *Store) NeededByRunningPeer(ctx context.Context, finished *v1.NodeRemoval) (bool, error) {
	if len(finished.Status.Machines) == 0 || finished.Status.FinishedAt == nil {
		return false, nil
	}
	peers, err := s.Peers(ctx, finished, false)
	return slices.ContainsFunc(peers, func(peer v1.NodeRemoval) bool {
		return peer.Spec.Cluster == finished.Spec.Cluster && peer.Status.Phase == v1.PhaseRunning && !peer.CreationTimestamp.After(finished.Status.FinishedAt.Time)
	}), err
}
