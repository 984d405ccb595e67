package removal

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestTheFirstInLineAlwaysKnowsIt(t *testing.T) {
	testobjects.Check(t, 200, func(t *rapid.T) {
		knows := map[types.NamespacedName]bool{}
		l := lines{wake: func(request types.NamespacedName) { knows[request] = true }, of: map[fleet.Key][]types.NamespacedName{}}
		var arrived []types.NamespacedName
		for range 40 {
			request := types.NamespacedName{Namespace: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "cluster"), Name: rapid.SampledFrom([]string{"1", "2", "3", "4"}).Draw(t, "request")}
			if rapid.Bool().Draw(t, "joins") {
				knows[request] = l.join(fleet.Key{Name: request.Namespace}, request)
				if !slices.Contains(arrived, request) {
					arrived = append(arrived, request)
				}
			} else {
				l.leave(request)
				delete(knows, request)
				arrived = slices.DeleteFunc(arrived, func(r types.NamespacedName) bool { return r == request })
			}
			seen := map[string]bool{}
			for _, r := range arrived {
				if knows[r] == seen[r.Namespace] {
					t.Fatalf("%v takes itself for first: %v, in %v", r, knows[r], arrived)
				}
				seen[r.Namespace] = true
			}
			if len(l.of) != len(seen) {
				t.Fatalf("%d lines for %v", len(l.of), arrived)
			}
		}
	})
}
