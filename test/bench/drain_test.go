package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodeshed/nodeshed/test/rig"
)

var readyInOneSecond = rig.Sandboxed("start-seconds", "1")

// loaded returns a new pool at rest, whose first machines carry a workload and whose last has room for it.
func loaded(b *testing.B, targets int, deploy func(*rig.Apps)) (*rig.Apps, []rig.Machine) {
	b.Helper()
	p := cluster.NewPool(b, targets+1)
	a := p.Apps(p.M[:targets]...)
	deploy(a)
	a.Open(p.M[targets])
	p.AwaitRest()
	return a, p.M[:targets]
}

func BenchmarkTenPodsUnderABudget(b *testing.B) {
	const pods = 10
	deploy := func(a *rig.Apps) {
		a.Deployment("web", pods, readyInOneSecond)
		a.Budget("web", "web", "max 1")
	}
	var ours, floors []time.Duration
	var overFloor []float64
	for range runs {
		a, targets := loaded(b, 1, deploy)
		fewest := a.WatchReady("web")
		t := timeEmptying(b, a, targets, nodeshedRemove(targets...))
		rig.Equal(b, "the fewest ready pods", fewest(), pods-1)
		var floor time.Duration
		for _, d := range t.startUps[:pods-1] {
			floor += d
		}
		ours, floors, overFloor = append(ours, t.empty), append(floors, floor), append(overFloor, ratio(t.empty, floor))
	}
	a, targets := loaded(b, 1, deploy)
	byKubectl := timeEmptying(b, a, targets, kubectlDrain(targets...)).empty
	a, targets = loaded(b, 1, deploy)
	byClusterAPI := timeEmptying(b, a, targets, clusterAPIDrain(targets[0])).empty

	b.Logf("nodeshed %v (median of %v), floor %v, kubectl %v, Cluster API %v", median(ours), ours, median(floors), byKubectl, byClusterAPI)
	atLeast(b, "x-faster-than-kubectl", ratio(byKubectl, median(ours)), 4.5)
	atLeast(b, "x-faster-than-cluster-api", ratio(byClusterAPI, median(ours)), 15)
	atMost(b, "x-the-floor", median(overFloor), 1.15)
}

func BenchmarkHundredPodsWithoutABudget(b *testing.B) {
	deploy := func(a *rig.Apps) { a.Deployment("web", 100, readyInOneSecond) }
	var ours []time.Duration
	for range runs {
		a, targets := loaded(b, 1, deploy)
		ours = append(ours, timeEmptying(b, a, targets, nodeshedRemove(targets...)).empty)
	}
	a, targets := loaded(b, 1, deploy)
	byKubectl := timeEmptying(b, a, targets, kubectlDrain(targets...)).empty
	a, targets = loaded(b, 1, deploy)
	byClusterAPI := timeEmptying(b, a, targets, clusterAPIDrain(targets[0])).empty

	b.Logf("nodeshed %v (median of %v), kubectl %v, Cluster API %v", median(ours), ours, byKubectl, byClusterAPI)
	atLeast(b, "x-faster-than-kubectl", ratio(byKubectl, median(ours)), 7)
}

func BenchmarkFiveNodesThatShareWorkloads(b *testing.B) {
	const workloads, replicas = 4, 10
	deploy := func(a *rig.Apps) {
		for i := range workloads {
			name := fmt.Sprint("app", i)
			a.Deployment(name, replicas, readyInOneSecond)
			a.Budget(name, name, "max 2")
		}
	}
	var ours []time.Duration
	evictions := 0
	for range runs {
		a, targets := loaded(b, 5, deploy)
		ours = append(ours, timeEmptying(b, a, targets, nodeshedRemove(targets...)).empty)
		evictions += len(a.Evicted())
		a.Expect(rig.Removed(targets...))
	}
	a, targets := loaded(b, 5, deploy)
	byKubectl := timeEmptying(b, a, targets, kubectlDrain(targets...)).empty

	b.Logf("nodeshed %v (median of %v), kubectl %v", median(ours), ours, byKubectl)
	b.ReportMetric(ratio(byKubectl, median(ours)), "x-faster-than-kubectl")
	// Every pod left its node, so one eviction for each means none was evicted twice.
	atMost(b, "evictions-per-pod", float64(evictions)/(runs*workloads*replicas), 1)
}
