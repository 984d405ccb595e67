package removal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// recording is a removal that this process creates for a client. Neither field is set while that is under way.
type recording struct {
	// created stands in for the removal until the cache has it.
	created *v1.NodeRemoval
	// denied is set once the client has been told that it failed.
	denied bool
}

const (
	recordAgainAfter = 100 * time.Millisecond
	// landsWithin is far longer than an API server keeps working on a request.
	landsWithin = 10 * time.Minute
)

// Record creates a named removal, trying until ctx ends. After an error it never runs, even if the write lands later.
func (r *Reconciler) Record(ctx context.Context, removal *v1.NodeRemoval) error {
	key := client.ObjectKeyFromObject(removal)
	r.setRecording(key, &recording{})
	created, err := r.create(ctx, removal)
	r.setRecording(key, &recording{created: created, denied: err != nil})
	time.AfterFunc(landsWithin, func() { r.setRecording(key, nil) })
	r.wake(key)
	return err
}

func (r *Reconciler) create(ctx context.Context, removal *v1.NodeRemoval) (*v1.NodeRemoval, error) {
	for {
		created := removal.DeepCopy()
		err := r.live.Create(ctx, created)
		if apierrors.IsAlreadyExists(err) {
			err = r.live.Get(ctx, client.ObjectKeyFromObject(removal), created) // an earlier try has landed
		}
		if err == nil {
			return created, nil
		}
		if !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) {
			select {
			case <-time.After(recordAgainAfter):
				continue
			case <-ctx.Done():
			}
		}
		return nil, fmt.Errorf("recording the removal: %w", err)
	}
}

func (t *tracker) setRecording(key types.NamespacedName, to *recording) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if delete(t.recordings, key); to != nil {
		t.recordings[key] = *to
	}
}

func (t *tracker) recordingOf(key types.NamespacedName) (recording, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rec, ok := t.recordings[key]
	return rec, ok
}

// Removals returns a namespace's removals, only to be read. None is older than this process's last write of it.
func (r *Reconciler) Removals(ctx context.Context, namespace string) ([]v1.NodeRemoval, error) {
	// Ours first: the cache takes over from them, and never the other way round.
	ours, unanswered := map[string]*v1.NodeRemoval{}, map[string]bool{}
	r.mu.Lock()
	for key, rec := range r.recordings {
		if key.Namespace == namespace {
			ours[key.Name], unanswered[key.Name] = rec.created, rec.created == nil
		}
	}
	r.mu.Unlock()
	all, err := r.list(ctx, r.cached, namespace)
	all = slices.DeleteFunc(all, func(removal v1.NodeRemoval) bool {
		delete(ours, removal.Name)
		return unanswered[removal.Name]
	})
	for _, created := range ours {
		if created != nil {
			all = append(all, *created)
		}
	}
	return all, err
}

// Workload returns a workload cluster as its watches have it, and keeps those running from now on.
func (r *Reconciler) Workload(cluster *fleet.Cluster) (*workload.Snapshot, error) {
	conn, err := r.connections.Pin(cluster)
	if conn == nil {
		return nil, cmp.Or(err, errConnecting)
	}
	return conn.Snapshot(), nil
}
