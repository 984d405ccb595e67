package bench

import (
	"testing"
	"time"

	"github.com/nodeshed/nodeshed/test/rig"
)

func BenchmarkAnEmptyNode(b *testing.B) {
	// Both are timed until the Machine is gone, which Cluster API allows only after its VM and its Node.
	timeRemoval := func(remove func(*rig.Pool, rig.Machine)) time.Duration {
		p := cluster.NewPool(b, 2)
		p.AwaitRest()
		return timeUntilGone(b, p, p.M[1:], func() { remove(p, p.M[1]) })
	}
	var ours, recipe []time.Duration
	for range runs {
		ours = append(ours, timeRemoval(func(_ *rig.Pool, m rig.Machine) { nodeshedRemove(m)().Result().Want(b, 0) }))
		// Straight to the API, without even kubectl's start-up.
		recipe = append(recipe, timeRemoval((*rig.Pool).Recipe))
	}
	b.Logf("nodeshed %v (median of %v), the recipe %v (median of %v)", median(ours), ours, median(recipe), recipe)
	atMost(b, "x-the-recipe", ratio(median(ours), median(recipe)), 1.6)
}
