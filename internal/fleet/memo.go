package fleet

import (
	"context"
	"sync"
)

// Memoized has a platform build each cached answer once for each change. Every removal
// of a cluster looks at it after every change, and a large one takes milliseconds to build.
func Memoized(p Platform) Platform { return &memo{Platform: p, driver: DriverOf(p)} }

type memo struct {
	Platform
	driver Driver

	mu sync.Mutex
	// answers is nil unless Watch is there to drop those that are out of date.
	answers map[Query]*answer
}

type answer struct {
	// building is a lock. With a channel, a reader can give up on a build that hangs.
	building chan struct{}
	built    bool
	clusters []*Cluster
}

func (m *memo) Clusters(ctx context.Context, q Query) ([]*Cluster, error) {
	a := &answer{building: make(chan struct{}, 1)}
	m.mu.Lock()
	if known := m.answers[q]; known != nil {
		a = known
	} else if q.Cached && m.answers != nil {
		m.answers[q] = a
	}
	m.mu.Unlock()

	select {
	case a.building <- struct{}{}:
		defer func() { <-a.building }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if a.built {
		return a.clusters, nil
	}
	clusters, err := m.Platform.Clusters(ctx, q)
	for _, c := range clusters {
		c.Driver = m.driver
	}
	a.clusters, a.built = clusters, err == nil
	if len(clusters) == 0 {
		m.drop(func(other Query) bool { return other == q }) // names that match nothing must not pile up
	}
	return clusters, err
}

func (m *memo) Watch(ctx context.Context, namespaces []string, changed func(Key)) error {
	m.mu.Lock()
	m.answers = map[Query]*answer{}
	m.mu.Unlock()
	return m.Platform.Watch(ctx, namespaces, func(key Key) {
		m.drop(func(q Query) bool {
			return (q.Namespace == "" || q.Namespace == key.Namespace) && (q.Cluster == "" || key.Name == "" || q.Cluster == key.Name)
		})
		changed(key)
	})
}

func (m *memo) drop(outdated func(Query) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for q := range m.answers {
		if outdated(q) {
			delete(m.answers, q)
		}
	}
}
