package rotation

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/rotation"
	"github.com/nodeshed/nodeshed/internal/workload"
)

const (
	// reportTimeout is for saying what went wrong, also in a reconcile that has timed out.
	reportTimeout = 10 * time.Second
	// mostDecisions ends a reconcile that a bug keeps from ending, before it floods the API server.
	mostDecisions = 100
)

// run is one reconcile of one rotation.
type run struct {
	*Reconciler
	state *state
	// saved is the rotation as the API server has it.
	saved    *v1.NodeRotation
	observed rotation.Observation
	// conn is nil while the workload cluster is out of reach.
	conn *workload.Conn
	// unlock is set while the cluster's lock is held.
	unlock func()
}

// untilDone observes, and then decides, saves and executes until a decision has no action.
func (r *run) untilDone(ctx context.Context) (wakeAt time.Time, err error) {
	ctx, hurry := r.state.deadlines.Bound(ctx, len(r.saved.Status.Blockers) > 0)
	defer hurry()
	defer r.releaseLock()
	r.observe(ctx)
	for range mostDecisions {
		r.observed.Now, r.observed.Rotation = r.Clock.Now(), r.saved
		decision := rotation.Decide(r.observed)
		r.addNotices(&decision)
		if err := r.save(ctx, decision); err != nil {
			return wakeAt, errors.Join(decision.Err, err)
		}
		r.releaseLock()
		if decision.Action == nil {
			r.narrow()
			wakeAt = r.observed.Now.Add(resyncEvery)
			if !decision.WakeAt.IsZero() && decision.WakeAt.Before(wakeAt) {
				wakeAt = decision.WakeAt
			}
			return wakeAt, decision.Err
		}
		log.FromContext(ctx).V(2).Info("Decided", "next", decision.Action.Key())
		r.observed.Results[decision.Action.Key()] = r.execute(ctx, decision.Action)
	}
	return wakeAt, errors.New("a bug in nodeshed: the rotation's decisions do not end")
}

func (r *run) addNotices(decision *rotation.Decision) {
	if r.Notices == nil {
		return
	}
	next := &v1.NodeRotation{ObjectMeta: r.saved.ObjectMeta, Spec: r.saved.Spec, Status: decision.Status}
	if due := r.Notices.OfRotation(next, r.observed.Now); !due.IsZero() && (decision.WakeAt.IsZero() || due.Before(decision.WakeAt)) {
		decision.WakeAt = due
	}
	decision.Status = next.Status
}

// save writes the status, unless someone has changed the rotation since this reconcile read it.
func (r *run) save(ctx context.Context, decision rotation.Decision) error {
	if equality.Semantic.DeepEqual(&r.saved.Status, &decision.Status) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportTimeout)
	defer cancel()
	next, err := r.saved, error(nil)
	if decision.Status.Phase == v1.PhaseRunning && r.saved.Status.Phase != v1.PhaseRunning {
		if next, err = r.setFinalizer(ctx, next, controllerutil.AddFinalizer); err != nil {
			return fmt.Errorf("adding the finalizer: %w", err)
		}
	}
	next = &v1.NodeRotation{ObjectMeta: *next.ObjectMeta.DeepCopy(), Spec: *next.Spec.DeepCopy(), Status: *decision.Status.DeepCopy()}
	err = r.Live.Status().Update(ctx, next)
	if !apierrors.IsConflict(err) {
		r.state.answered = err == nil
	}
	if err != nil {
		return fmt.Errorf("recording the status: %w", err)
	}
	r.mu.Lock()
	r.saved, r.state.written = next, next
	r.mu.Unlock()
	if next.Status.Phase.Finished() && !next.Spec.DryRun {
		audit.OfRotation(next).Log(log.FromContext(ctx))
	}
	for _, e := range decision.Events {
		log.FromContext(ctx).Info(e.Reason, "detail", e.Message)
		if err := r.Live.Create(ctx, r.event(e)); client.IgnoreAlreadyExists(err) != nil {
			log.FromContext(ctx).Error(err, "Could not record an Event", "reason", e.Reason)
		}
	}
	return nil
}

// event has the same name for the same words, so that a blocker which comes and goes is one Event.
func (r *run) event(e rotation.Event) *corev1.Event {
	sum, now := sha256.Sum256(fmt.Append(nil, r.saved.UID, r.saved.Status.Batches, e)), metav1.NewTime(r.Clock.Now())
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.saved.Namespace, Name: fmt.Sprintf("rotation.%x", sum[:12])},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: v1.GroupVersion.String(), Kind: "NodeRotation", Namespace: r.saved.Namespace, Name: r.saved.Name, UID: r.saved.UID,
		},
		Type: e.Type, Reason: e.Reason, Message: e.Message,
		Source: corev1.EventSource{Component: "nodeshed"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}

// checkCurrent keeps an operator that has stalled, or whose cache lags, from acting on a rotation that has moved on.
func (r *run) checkCurrent(ctx context.Context) error {
	latest := &v1.NodeRotation{}
	if err := r.Live.Get(ctx, client.ObjectKeyFromObject(r.saved), latest); err != nil || latest.ResourceVersion == r.saved.ResourceVersion {
		return err
	}
	return apierrors.NewConflict(v1.GroupVersion.WithResource("noderotations").GroupResource(), r.saved.Name, errors.New("it has changed"))
}

// fenceStatus makes a write of the status conflict that may still be on its way.
func (r *run) fenceStatus(ctx context.Context) error {
	if r.state.answered {
		return nil
	}
	// Only a write that changes something moves the resourceVersion.
	status := r.saved.Status
	if status.Message = "picking up where it left off"; r.saved.Status.Message == status.Message {
		status.Message = "still " + status.Message
	}
	return r.save(ctx, rotation.Decision{Status: status})
}

func (r *run) releaseLock() {
	if r.unlock != nil {
		r.unlock()
		r.unlock = nil
	}
}
