package fleet_test

import (
	"context"
	"testing"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// counting is a stand-in for a platform, that counts its reads and hands over its signal of a change.
type counting struct {
	fleet.Platform
	reads   int
	changed func(fleet.Key)
}

func (c *counting) Clusters(context.Context, fleet.Query) ([]*fleet.Cluster, error) {
	c.reads++
	return []*fleet.Cluster{{}}, nil
}

func (c *counting) Watch(_ context.Context, _ []string, changed func(fleet.Key)) error {
	c.changed = changed
	return nil
}

func TestAnAnswerIsKeptOnlyUntilItsClusterChanges(t *testing.T) {
	inner := &counting{}
	p := fleet.Memoized(inner)
	prod := fleet.Query{Namespace: "a", Cluster: "prod", Cached: true}
	expect := func(when string, q fleet.Query, reads int) {
		t.Helper()
		inner.reads = 0
		for range 2 {
			if clusters, err := p.Clusters(t.Context(), q); err != nil || clusters[0].Driver.Remover != inner {
				t.Fatalf("got %v and %v", clusters, err)
			}
		}
		if inner.reads != reads {
			t.Errorf("%s: %d reads, want %d", when, inner.reads, reads)
		}
	}
	expect("with no watch", prod, 2)
	if err := p.Watch(t.Context(), nil, func(fleet.Key) {}); err != nil {
		t.Fatal(err)
	}
	expect("at first", prod, 1)
	expect("past the cache", fleet.Query{Namespace: "a", Cluster: "prod"}, 2)
	expect("everything", fleet.Query{Cached: true}, 1)
	inner.changed(fleet.Key{Namespace: "a", Name: "staging"})
	inner.changed(fleet.Key{Namespace: "b", Name: "prod"})
	expect("after changes elsewhere", prod, 0)
	expect("everything, after those", fleet.Query{Cached: true}, 1)
	for _, key := range []fleet.Key{{Namespace: "a", Name: "prod"}, {Namespace: "a"}} {
		inner.changed(key)
		expect("after a change of "+key.String(), prod, 1)
	}
}
