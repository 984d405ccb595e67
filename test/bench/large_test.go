package bench

import (
	"flag"
	"testing"

	"github.com/nodeshed/nodeshed/test/rig"
)

var machines = flag.Int("machines", 1000, "the size of the large cluster: a multiple of 10, and at least 100")

const pools = 10

type large struct {
	rig.Cluster
	pools []*rig.Pool
}

// newLarge is on Gardener, whose machines are the cheapest to simulate.
// It has a sandbox of its own, so that they weigh on no other benchmark.
func newLarge(b *testing.B) large {
	l := large{Cluster: rig.Cluster{Name: "large", Namespace: "large", Server: "large", Kind: "Gardener", Sandbox: rig.Must(rig.Start("clusters: [{name: large, kind: Gardener}]"))(b)}}
	b.Cleanup(func() { l.Stop(b.Failed()) })
	l.Nodeshed("install", "--crds-only").Want(b, 0)
	for range pools {
		l.pools = append(l.pools, l.NewPool(b, *machines/pools))
	}
	l.pools[pools-1].AwaitRest()
	return l
}

func BenchmarkALargeCluster(b *testing.B) {
	l := newLarge(b)
	b.Run("dashboard", l.timeTheDashboard)
	b.Run("autoscaler", l.timeTheAutoscaler)
}
