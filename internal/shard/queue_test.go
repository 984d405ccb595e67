package shard

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestThoseAtTheFrontOfAQueueAlwaysKnowIt(t *testing.T) {
	testobjects.Check(t, 200, func(t *rapid.T) {
		knows := map[types.NamespacedName]bool{}
		front := rapid.IntRange(1, 3).Draw(t, "front")
		l := NewFairQueue(front, func(request types.NamespacedName) { knows[request] = true })
		var arrived []types.NamespacedName
		for range 40 {
			request := types.NamespacedName{Namespace: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "cluster"), Name: rapid.SampledFrom([]string{"1", "2", "3", "4"}).Draw(t, "request")}
			if rapid.Bool().Draw(t, "joins") {
				knows[request] = l.Join(fleet.Key{Name: request.Namespace}, request)
				if !slices.Contains(arrived, request) {
					arrived = append(arrived, request)
				}
			} else {
				l.Leave(request)
				delete(knows, request)
				arrived = slices.DeleteFunc(arrived, func(r types.NamespacedName) bool { return r == request })
			}
			seen := map[string]int{}
			for _, r := range arrived {
				if knows[r] != (seen[r.Namespace] < front) {
					t.Fatalf("%v takes itself to be at the front: %v, in %v", r, knows[r], arrived)
				}
				if l.Waiting(r) == knows[r] {
					t.Fatalf("%v is at the front and waiting, or neither, in %v", r, arrived)
				}
				seen[r.Namespace]++
			}
			if len(l.of) != len(seen) {
				t.Fatalf("%d queues for %v", len(l.of), arrived)
			}
		}
	})
}
