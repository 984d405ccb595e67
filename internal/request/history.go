package request

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// History returns the records of every kind that match, the newest first. Dry runs are left out, and so are the kinds that an older role may not list.
func (s *Session) History(ctx context.Context, search audit.Search) ([]audit.Entry, error) {
	var (
		removals                              v1.NodeRemovalList
		rotations                             []v1.NodeRotation
		changes                               v1.ClusterChangeList
		removalsErr, rotationsErr, changesErr error
		reads                                 sync.WaitGroup
	)
	reads.Go(func() { removalsErr = s.streamRecords(ctx, s.Namespace, &removals) })
	reads.Go(func() { rotations, rotationsErr = s.VisibleRotations(ctx, s.Namespace) })
	reads.Go(func() {
		if changesErr = s.ChangeKind.List(ctx, fleet.Query{Namespace: s.Namespace, Cached: s.Cached}, &changes); apierrors.IsForbidden(changesErr) {
			changesErr = nil
		}
	})
	reads.Wait()
	entries := make([]audit.Entry, 0, len(removals.Items)+len(rotations)+len(changes.Items))
	for i := range removals.Items {
		if r := &removals.Items[i]; !r.Spec.DryRun {
			entries = append(entries, audit.OfRemoval(r))
		}
	}
	for i := range rotations {
		if !rotations[i].Spec.DryRun {
			entries = append(entries, audit.OfRotation(&rotations[i]))
		}
	}
	for i := range changes.Items {
		entries = append(entries, audit.OfChange(&changes.Items[i]))
	}
	search.Cluster = cmp.Or(s.Cluster, search.Cluster)
	return search.Find(entries), cmp.Or(removalsErr, rotationsErr, changesErr)
}

// note records a change that has been made. A failure to do so is only told of, since the change stands.
func (s *Session) note(ctx context.Context, change *v1.ClusterChange) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	// Where the kind is not installed, there is no history to be missing from.
	if err := s.Create(ctx, change); err != nil && !apierrors.IsAlreadyExists(err) && s.Warn != nil && s.ChangeKind.Installed(ctx, fleet.Query{}) == nil {
		s.Warn(fmt.Sprintf("this is not in the history: %v", err))
	}
}
