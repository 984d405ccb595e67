package web

import (
	"context"
	"errors"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/request"
)

// hub tells the open pages when something that they show may have changed.
type hub struct {
	mu sync.Mutex
	// pages are by their signal, with the namespace that they show, if only one.
	pages map[chan struct{}]string
	// away is set while the management cluster does not answer, when the caches would just go quiet.
	away atomic.Bool
}

func (h *hub) subscribe(namespace string) (changes <-chan struct{}, leave func()) {
	signal := make(chan struct{}, 1)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pages == nil {
		h.pages = map[chan struct{}]string{}
	}
	h.pages[signal] = namespace
	return signal, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.pages, signal)
	}
}

func (h *hub) changed(key fleet.Key) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for signal, namespace := range h.pages {
		if namespace == "" || key.Namespace == "" || namespace == key.Namespace {
			select {
			case signal <- struct{}{}:
			default:
			}
		}
	}
}

func (h *hub) probe(ctx context.Context, s *request.Session) {
	const every = 5 * time.Second
	for tick := time.Tick(every); ctx.Err() == nil; <-tick {
		asking, cancel := context.WithTimeout(ctx, every)
		err := s.List(asking, &v1.PoolPolicyList{}, client.InNamespace(s.Namespace), client.Limit(1))
		cancel()
		_, network := errors.AsType[*url.Error](err)
		if away := network || apierrors.IsUnauthorized(err) || apierrors.IsServiceUnavailable(err); h.away.Swap(away) != away {
			h.changed(fleet.Key{})
		}
	}
}
