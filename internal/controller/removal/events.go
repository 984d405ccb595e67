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
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

// Events are written directly. client-go's recorders merge and drop those that
// look alike, and a record of an overridden budget must not be lost that way.

// note is an Event to be. Notes with the same id are one Event, across restarts too.
type note struct{ id, kind, reason, message string }

func (p *pass) note(kind, reason, message string) { p.noteOnce(message, kind, reason, message) }

func (p *pass) noteOnce(id, kind, reason, message string) {
	if id = reason + id; !p.memory.announced.Has(id) {
		p.events = append(p.events, note{id, kind, reason, message})
	}
}

// flushEvents sends the notes in the background, as nothing should wait for them.
func (p *pass) flushEvents(ctx context.Context) {
	var events []*corev1.Event
	logger := log.FromContext(ctx)
	for _, n := range p.events {
		logger.Info(n.reason, "detail", n.message)
		p.memory.announced.Insert(n.id)
		events = append(events, p.event(n))
	}
	p.events = nil
	if len(events) == 0 {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(p.life, 30*time.Second)
		defer cancel()
		for _, e := range events {
			if err := p.createEvent(ctx, e); err != nil {
				logger.Error(err, "Could not record an Event", "reason", e.Reason)
			}
		}
	}()
}

// announceOverride names the pods that are about to go past their budgets. It comes first: no Event, no override.
func (p *pass) announceOverride(ctx context.Context, t *target, how string, pods []verdict.Pod) error {
	const podsPerEvent, reason = 10, "BudgetOverridden"
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod verdict.Pod) bool { return p.memory.announced.Has(string(pod.UID)) })
	for chunk := range slices.Chunk(pods, podsPerEvent) {
		var names, ids []string
		for _, pod := range chunk {
			names = append(names, fmt.Sprintf("%s (budget %s)", pod.ID(), text.List(pod.BudgetNames())))
			ids = append(ids, string(pod.UID))
		}
		message := fmt.Sprintf("%s: %s, as the drain settings ask: %s", t.label(), how, strings.Join(names, ", "))
		if err := p.createEvent(ctx, p.event(note{fmt.Sprint(ids), corev1.EventTypeWarning, reason, message})); err != nil {
			return fmt.Errorf("recording the override of a budget: %w", err)
		}
		log.FromContext(ctx).Info(reason, "detail", message)
		p.memory.announced.Insert(ids...)
	}
	return nil
}

func (p *pass) event(n note) *corev1.Event {
	sum := sha256.Sum256([]byte(string(p.UID) + n.id))
	now := metav1.NewTime(p.clock.Now())
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: fmt.Sprintf("removal.%x", sum[:12])},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: v1.GroupVersion.String(), Kind: "NodeRemoval", Namespace: p.Namespace, Name: p.Name, UID: p.UID,
		},
		Type: n.kind, Reason: n.reason, Message: n.message,
		Source: corev1.EventSource{Component: "nodeshed"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}

func (r *Reconciler) createEvent(ctx context.Context, e *corev1.Event) error {
	err := r.live.Create(ctx, e)
	if apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}
