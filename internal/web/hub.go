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
	"github.com/nodeshed/nodeshed/internal/workload"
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

// worlds watches the workload clusters that pages show, and goes on for a while after, for the next page.
type worlds struct {
	connections *workload.Connections
	mu          sync.Mutex
	idle        map[fleet.Key]*time.Timer
}

func newWorlds(life context.Context, s *request.Session, h *hub) *worlds {
	return &worlds{connections: workload.NewConnections(life, s.WorkloadConfig, h.changed), idle: map[fleet.Key]*time.Timer{}}
}

// use is workload.Connections.Use, with the cluster as its own user.
func (w *worlds) use(c *fleet.Cluster) (*workload.Conn, error) {
	const linger = 2 * time.Minute
	w.mu.Lock()
	defer w.mu.Unlock()
	if key := c.Key; w.idle[key] == nil {
		w.idle[key] = time.AfterFunc(linger, func() { w.connections.Leave(key) })
	}
	w.idle[c.Key].Reset(linger)
	return w.connections.Use(c.Key, c)
}

func (w *worlds) watched(c *fleet.Cluster) *workload.Conn {
	conn, _ := w.use(c) // without one, the session reads the cluster itself and learns why not
	return conn
}

// firstConnection is how long a page waits for its nodes. That is quicker than drawing every row twice.
const firstConnection = 600 * time.Millisecond

// world returns a cluster's nodes and pods. Both results are nil while it is first connecting.
func (s *server) world(ctx context.Context, session *request.Session, c *fleet.Cluster) (*workload.Snapshot, error) {
	changes, leave := s.hub.subscribe(c.Namespace)
	defer leave()
	conn, err := s.worlds.use(c)
	for patience := time.After(firstConnection); conn == nil && err == nil; conn, err = s.worlds.use(c) {
		select {
		case <-changes:
		case <-patience:
			return nil, nil
		}
	}
	if conn == nil {
		return nil, err
	}
	_, world, err := session.World(ctx, c)
	return world, err
}
