package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeshed/nodeshed/test/rig"
)

func BenchmarkRotation(b *testing.B) {
	const nodes, workloads, replicas, atOnce = 12, 6, 20, 2
	// run times the replacement of a new pool's machines, until the last old VM is destroyed.
	run := func(start func(*rig.Pool)) (took time.Duration, evictions float64) {
		p := cluster.NewPool(b, nodes)
		p.Patch(b, rig.DeploymentKind, p.Name, fmt.Sprintf(`{"spec":{"rollout":{"strategy":{"rollingUpdate":{"maxSurge":%d,"maxUnavailable":0}}}}}`, atOnce))
		a := p.Apps()
		var fewest []func() int
		for i := range workloads {
			name := fmt.Sprint("app", i)
			a.Deployment(name, replicas, readyInOneSecond, func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeSelector = map[string]string{rig.PoolLabel: p.Name} })
			a.Budget(name, name, "max 1")
			fewest = append(fewest, a.WatchReady(name))
		}
		p.AwaitRest()
		usable, began := p.WatchUsable(), time.Now()
		start(p)
		for gone := 0; gone < nodes; gone++ {
			rig.Eventually(b, "the next machine to go", func() error { return rig.Unless(len(p.Events("destroyed")) > gone, "%d are gone", gone) })
		}
		took = slices.MaxFunc(p.Events("destroyed"), func(x, y rig.Entry) int { return x.Time.Compare(y.Time) }).Time.Sub(began)
		p.Expect(rig.Outcome{Gone: p.M, Created: nodes})
		rig.Equal(b, "the fewest usable nodes", usable(), nodes)
		for _, ready := range fewest {
			rig.Equal(b, "the fewest ready pods", ready(), replicas-1)
		}
		for _, w := range a.Writes(b, a.Server, a.NS) {
			if w.ObjectRef.Subresource == "eviction" && w.ResponseStatus.Code < 300 {
				evictions++
			}
		}
		return took, evictions / (workloads * replicas)
	}
	ours, evictions := run(func(p *rig.Pool) {
		p.BeginRotation("rotate", p.Name, fmt.Sprint("--max-surge=", atOnce), "--max-unavailable=0")
	})
	theirs, theirEvictions := run(func(p *rig.Pool) {
		p.Patch(b, rig.DeploymentKind, p.Name, fmt.Sprintf(`{"spec":{"rollout":{"after":%q}}}`, time.Now().UTC().Format(time.RFC3339)))
	})
	b.Logf("nodeshed %v, Cluster API %v with %.2f evictions for each pod", ours, theirs, theirEvictions)
	atLeast(b, "x-faster-than-cluster-api", ratio(theirs, ours), 3)
	atMost(b, "evictions-per-pod", evictions, 1.2)
}
