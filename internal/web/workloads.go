package web

import (
	"context"
	"sync"
	"time"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// workloadWatches watches the workload clusters that pages show, and goes on for a while after, for the next page.
type workloadWatches struct {
	connections *workload.Connections
	mu          sync.Mutex
	idle        map[fleet.Key]*time.Timer
	// failing are the watched clusters that did not answer when they were last asked for.
	failing sync.Map
}

func newWorkloadWatches(life context.Context, s *request.Session, h *hub) *workloadWatches {
	return &workloadWatches{connections: workload.NewConnections(life, s.WorkloadConfig, workload.Limited, h.changed), idle: map[fleet.Key]*time.Timer{}}
}

// use is workload.Connections.Use, with the cluster as its own user.
func (w *workloadWatches) use(c *fleet.Cluster) (*workload.Conn, error) {
	const linger = 2 * time.Minute
	w.mu.Lock()
	defer w.mu.Unlock()
	if key := c.Key; w.idle[key] == nil {
		w.idle[key] = time.AfterFunc(linger, func() {
			w.connections.Leave(key)
			w.failing.Delete(key)
		})
	}
	w.idle[c.Key].Reset(linger)
	return w.connections.Use(c.Key, c)
}

func (w *workloadWatches) watched(c *fleet.Cluster) *workload.Conn {
	conn, _ := w.use(c) // without one, the session reads the cluster itself and learns why not
	return conn
}

// firstConnectTimeout is how long a page waits for its nodes. That is quicker than drawing every row twice.
const firstConnectTimeout = 600 * time.Millisecond

// snapshot returns a cluster's nodes and pods. Both results are nil while it is first connecting.
func (s *server) snapshot(ctx context.Context, session *request.Session, c *fleet.Cluster) (snapshot *workload.Snapshot, err error) {
	// Someone who may not read its kubeconfig learns nothing of its health from that.
	defer func() { s.workloads.failing.Store(c.Key, err != nil && !request.LacksRights(err)) }()
	changes, leave := s.hub.subscribe(c.Namespace)
	defer leave()
	conn, err := s.workloads.use(c)
	for patience := time.After(firstConnectTimeout); conn == nil && err == nil; conn, err = s.workloads.use(c) {
		select {
		case <-changes:
		case <-patience:
			return nil, nil
		}
	}
	if conn == nil {
		return nil, err
	}
	_, snapshot, err = session.Workload(ctx, c)
	return snapshot, err
}

// outOfReach reports whether a cluster, or the management cluster that tells of its health, is known not to answer.
func (s *server) outOfReach(cluster fleet.Key) bool {
	failing, _ := s.workloads.failing.Load(cluster)
	return failing == true || s.hub.away.Load()
}
