package removal

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/lifecycle"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

// ReasonBudgetOverridden is that of the Events which name the pods that go past their budgets.
const ReasonBudgetOverridden = "BudgetOverridden"

// Events are written directly. client-go's recorders merge and drop those that
// look alike, and a record of an overridden budget must not be lost that way.

// flushEvents sends the new Events in the background, as nothing should wait for them.
func (r *run) flushEvents(ctx context.Context) {
	var events []*corev1.Event
	logger := log.FromContext(ctx)
	for _, e := range r.events {
		if !r.state.announced.Has(e.ID) {
			logger.Info(e.Reason, "detail", e.Message)
			r.state.announced.Insert(e.ID)
			events = append(events, r.event(e))
		}
	}
	r.events = nil
	if len(events) == 0 {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(log.IntoContext(r.life, logger), 30*time.Second)
		defer cancel()
		for _, e := range events {
			if err := r.createEvent(ctx, e); err != nil {
				logger.Error(err, "Could not record an Event", "reason", e.Reason)
			}
		}
	}()
}

// announce records the Events that name the pods which are about to go past their PodDisruptionBudgets.
func (r *run) announce(ctx context.Context, overrides []lifecycle.Override) error {
	const podsPerEvent, reason = 10, ReasonBudgetOverridden
	for _, override := range overrides {
		pods := slices.DeleteFunc(slices.Clone(override.Pods), func(pod verdict.Pod) bool { return r.state.announced.Has(string(pod.UID)) })
		for chunk := range slices.Chunk(pods, podsPerEvent) {
			var names, ids []string
			for _, pod := range chunk {
				names = append(names, fmt.Sprintf("%s (budget %s)", pod.ID(), text.List(pod.BudgetNames())))
				ids = append(ids, string(pod.UID))
			}
			message := fmt.Sprintf("%s, as the drain settings ask: %s", override.What, strings.Join(names, ", "))
			if err := r.createEvent(ctx, r.event(lifecycle.Event{ID: fmt.Sprint(ids), Type: corev1.EventTypeWarning, Reason: reason, Message: message})); err != nil {
				return fmt.Errorf("recording the override of a budget: %w", err)
			}
			log.FromContext(ctx).Info(reason, "detail", message)
			r.state.announced.Insert(ids...)
		}
	}
	return nil
}

func (r *run) event(e lifecycle.Event) *corev1.Event {
	removal, now := r.saved, metav1.NewTime(r.Clock.Now())
	sum := sha256.Sum256([]byte(string(removal.UID) + e.ID))
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: removal.Namespace, Name: fmt.Sprintf("removal.%x", sum[:12])},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: v1.GroupVersion.String(), Kind: "NodeRemoval", Namespace: removal.Namespace, Name: removal.Name, UID: removal.UID,
		},
		Type: e.Type, Reason: e.Reason, Message: e.Message,
		Source: corev1.EventSource{Component: "nodeshed"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}

func (r *Reconciler) createEvent(ctx context.Context, e *corev1.Event) error {
	err := r.Live.Create(ctx, e)
	if apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}
