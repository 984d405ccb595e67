package removal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/lifecycle"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/workload"
)

const (
	// reportTimeout is for saying what went wrong, also in a reconcile that has timed out.
	reportTimeout = 10 * time.Second
	// reportEvery paces writes that only count pods, which would otherwise come with every pod.
	reportEvery = 200 * time.Millisecond
)

// run is one reconcile of one removal.
type run struct {
	*Reconciler
	state *state
	// saved is the removal as the API server has it, and savedStatus its status as it was sent, with exact times.
	saved       *v1.NodeRemoval
	savedStatus v1.NodeRemovalStatus

	observed lifecycle.Observation
	// conn is nil while the workload cluster is out of reach. narrowed is set once it wakes the removal only for what concerns it.
	conn     *workload.Conn
	narrowed bool
	// inspected has the requests that InspectDrain has found due, for Evict to send.
	inspected *drain.Pass
	// peersCurrent is set if nothing has been written or waited for since the peers were read.
	peersCurrent bool
	// events wait for the status that they describe to be saved.
	events []lifecycle.Event
	// unlock is set while the cluster's lock is held.
	unlock func()
}

// untilDone observes, and then decides, saves and executes until a decision has no action.
func (r *run) untilDone(ctx context.Context) (wakeAt time.Time, err error) {
	// A commit holds its pool, so it does not wait longer for a request that hung.
	committing := slices.ContainsFunc(r.saved.Status.Pools, func(pool v1.PoolStatus) bool { return pool.Commit != nil })
	ctx, hurry := r.state.deadlines.Bound(ctx, !committing && meta.IsStatusConditionTrue(r.saved.Status.Conditions, v1.ConditionBlocked))
	defer hurry()
	r.state.hurry.Store(&hurry)
	defer r.releaseLock()

	r.state.parked.Store(false)
	r.observe(ctx)
	for unsaved := false; ; {
		decision := r.decide(ctx)
		decision.Save = decision.Save || unsaved
		if decision.Action == nil {
			return r.report(ctx, decision)
		}
		// One write serves the changes that follow each other with no request in between. What was decided
		// under the lock is saved at once, and so is each state, since a watcher must see them all.
		unsaved = decision.Save && r.unlock == nil && sendsNothing(decision.Action) && sameStates(&r.saved.Status, &decision.Status)
		_, locks := decision.Action.(lifecycle.Lock)
		r.peersCurrent = r.narrowed && sendsNothing(decision.Action) && !locks && (unsaved || !decision.Save)
		if decision.Save && !unsaved {
			if err := r.save(ctx); err != nil {
				return wakeAt, errors.Join(decision.Err, err)
			}
		}
		if _, locked := decision.Action.(lifecycle.HandBack); !locked {
			r.releaseLock()
		}
		if err := r.execute(ctx, decision.Action); err != nil {
			return wakeAt, err
		}
	}
}

func (r *run) decide(ctx context.Context) lifecycle.Decision {
	o := &r.observed
	o.Now, o.Locked, o.Memory, o.Evicted = r.Clock.Now(), r.unlock != nil, r.state.memory, r.state.evictor.Departed()
	// A Review has read them itself, perhaps past the cache.
	if o.Removal.Status.Phase == v1.PhaseRunning && o.Err == nil && !r.peersCurrent {
		o.Peers, o.Err = r.Store.Peers(ctx, r.saved, false)
		r.narrow()
	}
	decision := lifecycle.Decide(*o)
	log.FromContext(ctx).V(2).Info("Decided", "next", nameOf(decision.Action), "save", decision.Save)
	o.Removal.Status, r.state.memory, r.events = decision.Status, decision.Memory, append(r.events, decision.Events...)
	if r.Notices != nil {
		decision.WakeAt = earliest(decision.WakeAt, r.Notices.OfRemoval(o.Removal, o.Now))
	}
	return decision
}

// report saves the last decision's status, unless it is only news and the last write was a moment ago.
func (r *run) report(ctx context.Context, decision lifecycle.Decision) (wakeAt time.Time, err error) {
	r.releaseLock()
	ctx, cancel := context.WithTimeout(log.IntoContext(r.life, log.FromContext(ctx)), reportTimeout)
	defer cancel()
	now, next := r.Clock.Now(), r.state.savedAt.Add(reportEvery+2*crowdDelay(len(r.observed.Peers)))
	wakeAt = earliest(decision.WakeAt, now.Add(lifecycle.ResyncEvery))
	switch {
	case decision.Save, decision.Err == nil && (!r.changed() || !now.Before(next)):
		err = r.save(ctx)
	case decision.Err == nil:
		r.flushEvents(ctx)
		wakeAt = earliest(wakeAt, next)
	}
	r.state.parked.Store(decision.Parked && err == nil)
	r.state.departing.Store(int32(r.inspected.Departing()))
	r.state.committing.Store(lifecycle.CommitProgress(&decision.Status) != "")
	return wakeAt, errors.Join(decision.Err, err)
}

func (r *run) changed() bool {
	return !equality.Semantic.DeepEqual(&r.savedStatus, &r.observed.Removal.Status)
}

// save writes the status, unless someone has changed the removal since this reconcile read it.
func (r *run) save(ctx context.Context) error {
	status := &r.observed.Removal.Status
	if r.changed() {
		plan.FitRecord(r.observed.Removal)
	}
	if r.changed() {
		if status.Phase == v1.PhaseRunning && r.savedStatus.Phase != v1.PhaseRunning {
			if err := r.addFinalizer(ctx); err != nil {
				return err
			}
		}
		saved, err := r.Store.UpdateStatus(ctx, r.saved, status)
		if !apierrors.IsConflict(err) {
			r.state.answered = err == nil
		}
		if err != nil {
			return fmt.Errorf("recording the status: %w", err)
		}
		r.saved, r.savedStatus, r.state.savedAt = saved, *status, r.Clock.Now()
		if status.Phase.Finished() && !saved.Spec.DryRun {
			audit.OfRemoval(saved).Log(log.FromContext(ctx))
		}
	}
	if meta.FindStatusCondition(status.Conditions, v1.ConditionStopping) != nil {
		r.state.evictor.Stop()
	}
	r.flushEvents(ctx)
	return nil
}

func (r *run) addFinalizer(ctx context.Context) error {
	saved, err := r.Store.PatchMetadata(ctx, r.saved, func(m *metav1.ObjectMeta) {
		if !slices.Contains(m.Finalizers, finalizer) {
			m.Finalizers = append(m.Finalizers, finalizer)
		}
		// A manifest that was copied from an old record has it, and would be hidden from every plan.
		delete(m.Labels, v1.LabelFinished)
	})
	if err == nil {
		r.saved = saved
	}
	return err
}

// checkCurrent keeps an operator that has stalled from acting on a removal that another has since ended.
func (r *run) checkCurrent(ctx context.Context) error { return r.Store.CheckCurrent(ctx, r.saved) }

// fenceStatus is checkCurrent, and also makes a write of the status conflict that may still be on its way.
func (r *run) fenceStatus(ctx context.Context, doing string) error {
	if r.state.answered {
		return r.checkCurrent(ctx)
	}
	// Only a write that changes something moves the resourceVersion.
	if r.savedStatus.Message == doing {
		doing = "still " + doing
	}
	r.observed.Removal.Status.Message = doing
	return r.save(ctx)
}

func (r *run) releaseLock() {
	if r.unlock != nil {
		r.unlock()
		r.unlock = nil
		r.reviews.Leave(r.key())
	}
}

func sameStates(a, b *v1.NodeRemovalStatus) bool {
	return slices.EqualFunc(a.Machines, b.Machines, func(x, y v1.MachineStatus) bool { return x.State == y.State })
}
