package web

import (
	"context"
	"sync"
	"time"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/workload"
)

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
	_, world, err := session.Workload(ctx, c)
	return world, err
}
