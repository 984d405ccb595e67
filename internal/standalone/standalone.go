// Package standalone drains nodes where nodeshed is not installed. It runs the operator's own
// reconciler in the calling process, on a NodeRemoval that exists only in memory.
package standalone

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/controller/removal"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/shard"
	"github.com/nodeshed/nodeshed/internal/store"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// cleanUpWithin bounds the last writes, which are made even after ctx has ended.
const cleanUpWithin = 10 * time.Second

// Drain is one that has been planned and confirmed.
type Drain struct {
	Removal *v1.NodeRemoval
	// Nodes are those of its targets. There is at least one.
	Nodes     []string
	Fleet     fleet.Fleet
	Configure workload.Configure
	// Cluster and Workload are what the plan was made from, and Dead are the killed drains that have left something in it.
	Cluster  *fleet.Cluster
	Workload *workload.Snapshot
	API      kubernetes.Interface
	Dead     sets.Set[types.UID]

	// Undo is closed to cancel it.
	Undo <-chan struct{}
	// Show is given each version of the removal, only to be read. Tell is given what no status says.
	Show func(*v1.NodeRemoval)
	Tell func(sentence string)
}

// process is a Drain that runs.
type process struct {
	Drain
	owner fleet.Owner
}

// Run returns the removal once it has ended. If ctx ends first, what it has changed is left for a second run, or doctor, to clean up.
func (d Drain) Run(ctx context.Context) (*v1.NodeRemoval, error) {
	r := d.Removal.DeepCopy()
	r.Name, r.UID, r.CreationTimestamp, r.Generation, r.ResourceVersion = r.GenerateName+rand.String(5), fleet.NewProcessUID(), metav1.Now(), 1, "1"
	r.Spec.ExpireAfter = nil
	p := &process{Drain: d, owner: fleet.Owner{Name: r.Name, UID: r.UID}}

	ctx, stop := context.WithCancelCause(log.IntoContext(ctx, logr.Discard()))
	defer stop(nil)
	err := p.acquire(ctx)
	if err == nil {
		var beating sync.WaitGroup
		beating.Go(func() { stop(p.beat(ctx)) })
		r, err = p.reconcile(ctx, r)
		stop(nil)
		if beating.Wait(); err != nil && !errors.Is(err, drain.ErrTakenOver) {
			return r, err
		}
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpWithin)
	defer cancel()
	if errors.Is(err, drain.ErrTakenOver) {
		// It may have written again between waking and finding out.
		return r, errors.Join(err, p.restore(last, p.owner, p.Nodes))
	}
	if left := p.release(last); left != nil && err == nil {
		err = fmt.Errorf("cleaning up: %w; `nodeshed doctor --fix` does the rest", left)
	}
	return r, err
}

// reconcile is a controller's loop for one removal.
func (p *process) reconcile(ctx context.Context, r *v1.NodeRemoval) (*v1.NodeRemoval, error) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, 5*time.Second))
	defer queue.ShutDown()
	defer context.AfterFunc(ctx, queue.ShutDown)()

	kept := &record{removal: r, version: 1, announced: func(e *corev1.Event) {
		if e.Reason == removal.ReasonBudgetOverridden {
			p.Tell("Overriding a budget: " + e.Message + ".")
		}
	}}
	reconciler := removal.New(ctx, removal.Options{
		Store: store.New(kept, kept, clock.RealClock{}), Live: kept, Cached: kept, Clock: clock.RealClock{},
		Fleet: fleet.Fleet{&inventory{Remover: p.Cluster.Driver, source: p.Fleet, cluster: p.Cluster}},
		Shard: shard.Shard{Selector: labels.Everything()}, Configure: p.Configure, OwnRights: workload.Limited,
	}, queue)
	kept.changed = func(before, after *v1.NodeRemoval) {
		reconciler.OnRemoval().Update(ctx, event.TypedUpdateEvent[*v1.NodeRemoval]{ObjectOld: before, ObjectNew: after}, queue)
		p.Show(after)
	}
	go func() {
		select {
		case <-p.Undo:
			kept.cancel()
		case <-ctx.Done():
		}
	}()

	queue.Add(ctrl.Request{NamespacedName: client.ObjectKeyFromObject(r)})
	for !kept.current().Status.Phase.Finished() {
		request, closed := queue.Get()
		if closed || ctx.Err() != nil {
			return kept.current(), context.Cause(ctx)
		}
		// The status tells of an error.
		if result, err := reconciler.Reconcile(ctx, request); err != nil {
			queue.AddRateLimited(request)
		} else if queue.Forget(request); result.RequeueAfter > 0 {
			queue.AddAfter(request, result.RequeueAfter)
		}
		queue.Done(request)
		if b := forbidden(kept.current()); b != nil {
			p.Tell("Undoing the drain, since a permission is missing: " + b.Message + ".")
			kept.cancel()
		}
	}
	return kept.current(), nil
}

// forbidden returns a blocker that only a change of RBAC would end. An operator waits for that, and a command must not.
func forbidden(r *v1.NodeRemoval) *v1.Blocker {
	for _, m := range r.Status.Machines {
		for _, b := range m.Blockers {
			if b.Forbidden && !r.Spec.Cancel {
				return &b
			}
		}
	}
	return nil
}
