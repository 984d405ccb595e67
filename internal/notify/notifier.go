// Package notify posts the notices that records hold to a webhook. It runs beside the controllers, so no receiver can hold one up.
package notify

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/retry"
)

// requestTimeout is for one post, and for each request to the API server.
const requestTimeout = 10 * time.Second

// Notifier sends each notice at least once, the oldest first.
type Notifier struct {
	Client client.Client
	// Secret has the keys url and format. It is read for each attempt, so a new address needs no restart.
	Secret client.ObjectKey
	// Serves reports whether a record is this operator's to speak of.
	Serves func(context.Context, client.Object) bool
	Log    logr.Logger

	mu      sync.Mutex
	pending []letter
	// taken has the notices that are pending, and those that are sent while a cache may still show them as unsent.
	taken map[string]time.Time
	more  chan struct{}
}

type letter struct {
	message
	record client.Object
}

func trailOf(record client.Object) (*v1.Trail, func() audit.Entry) {
	switch r := record.(type) {
	case *v1.NodeRemoval:
		return &r.Status.Trail, func() audit.Entry { return audit.OfRemoval(r) }
	case *v1.NodeRotation:
		return &r.Status.Trail, func() audit.Entry { return audit.OfRotation(r) }
	}
	return &v1.Trail{}, nil
}

func (n *Notifier) wakeUp() chan struct{} {
	if n.more == nil {
		n.more, n.taken = make(chan struct{}, 1), map[string]time.Time{}
	}
	return n.more
}

// Observe takes each version of a record. It keeps the unsent notices, so deleting the record does not lose them.
func (n *Notifier) Observe(record client.Object) {
	trail, entry := trailOf(record)
	n.mu.Lock()
	defer n.mu.Unlock()
	more := n.wakeUp()
	for _, notice := range trail.Notices {
		if _, taken := n.taken[notice.ID]; taken || notice.Sent {
			continue
		}
		n.taken[notice.ID], n.pending = time.Time{}, append(n.pending, letter{messageOf(entry(), notice), record})
		select {
		case more <- struct{}{}:
		default:
		}
	}
}

// next waits for the oldest letter.
func (n *Notifier) next(ctx context.Context) (l letter, ok bool) {
	for ctx.Err() == nil {
		n.mu.Lock()
		more := n.wakeUp()
		ok = len(n.pending) > 0
		if ok {
			slices.SortStableFunc(n.pending, func(a, b letter) int { return a.Time.Compare(b.Time) })
			l, n.pending = n.pending[0], n.pending[1:]
		}
		n.mu.Unlock()
		if ok {
			return l, true
		}
		select {
		case <-more:
		case <-ctx.Done():
		}
	}
	return l, false
}

// Run works until ctx ends.
func (n *Notifier) Run(ctx context.Context) {
	for l, ok := n.next(ctx); ok; l, ok = n.next(ctx) {
		if n.Serves(ctx, l.record) {
			n.persist(ctx, l, "Could not notify, and will try again", n.send)
			n.persist(ctx, l, "Could not record a notification as sent, and will try again", n.markSent)
		}
		n.mu.Lock()
		n.taken[l.ID] = time.Now()
		for id, at := range n.taken {
			if !at.IsZero() && time.Since(at) > time.Hour {
				delete(n.taken, id)
			}
		}
		n.mu.Unlock()
	}
}

func (n *Notifier) persist(ctx context.Context, l letter, complaint string, do func(context.Context, letter) error) {
	backoff := wait.Backoff{Duration: time.Second, Factor: 2, Cap: 30 * time.Second, Steps: math.MaxInt32}
	for ctx.Err() == nil {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		err := do(attempt, l)
		cancel()
		rejected, _ := errors.AsType[*rejection](err)
		if err == nil || ctx.Err() != nil {
			return
		}
		if rejected != nil && rejected.final() {
			n.Log.Error(err, "A notification was rejected, and is dropped", "id", l.ID, "record", l.Namespace+"/"+l.Name, "event", l.Event)
			return
		}
		pause := backoff.Step()
		if rejected != nil {
			pause = max(pause, rejected.pause)
		}
		n.Log.Error(err, complaint, "id", l.ID, "record", l.Namespace+"/"+l.Name, "event", l.Event, "in", pause.String())
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

func (n *Notifier) send(ctx context.Context, l letter) error {
	var secret corev1.Secret
	if err := n.Client.Get(ctx, n.Secret, &secret); err != nil {
		return fmt.Errorf("reading the webhook's Secret: %w", err)
	}
	to, err := webhookOf(&secret)
	if err != nil {
		return err
	}
	return to.post(ctx, l.message)
}

func (n *Notifier) markSent(ctx context.Context, l letter) error {
	return client.IgnoreNotFound(retry.OnConflict(func() error {
		var latest client.Object = &v1.NodeRemoval{}
		if l.Kind == audit.KindRotation {
			latest = &v1.NodeRotation{}
		}
		if err := n.Client.Get(ctx, client.ObjectKeyFromObject(l.record), latest); err != nil {
			return err
		}
		trail, _ := trailOf(latest)
		i := slices.IndexFunc(trail.Notices, func(notice v1.Notice) bool { return notice.ID == l.ID })
		if i < 0 {
			return nil // it is another record of that name
		}
		trail.Notices[i].Sent, trail.Notices[i].Message, trail.Notices[i].Remedy = true, "", ""
		return n.Client.Status().Update(ctx, latest)
	}))
}
