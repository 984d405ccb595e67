package bench

import (
	"testing"
	"time"

	"github.com/nodeshed/nodeshed/test/rig"
)

// BenchmarkAgainstKarpenter takes turns with the real Karpenter, which drains a node when its NodeClaim is deleted.
func BenchmarkAgainstKarpenter(b *testing.B) {
	c := rig.Must(cluster.StartStandalone("Karpenter"))(b)
	c.Nodeshed("install", "--crds-only").Want(b, 0)
	operator := rig.Must(c.StartOperator(c.Kubeconfig(), "--lease-namespace=nodeshed"))(b)
	b.Cleanup(operator.Kill)
	operator.AwaitLog(b, "Starting workers")

	once := func(b *testing.B, deploy func(*rig.Apps), program string, args func(rig.Machine) []string) time.Duration {
		p := c.NewPool(b, 2)
		a := p.Apps(p.M[0])
		deploy(a)
		a.Open(p.M[1])
		p.AwaitRest()
		took := timeEmptying(b, a, p.M[:1], func() *rig.Running { return c.Launch(c.Kubeconfig(), "", program, args(p.M[0])...) }).empty
		// What is left would weigh on the next turn.
		c.Kubectl("", "delete", "deployment", "web", "-n", a.NS, "--cascade=foreground").Want(b, 0)
		return took
	}
	compare := func(b *testing.B, turns int, deploy func(*rig.Apps)) float64 {
		var ours, theirs []time.Duration
		for range turns {
			ours = append(ours, once(b, deploy, "nodeshed", func(m rig.Machine) []string { return []string{"remove", m.Node, "--yes"} }))
			theirs = append(theirs, once(b, deploy, "kubectl", func(m rig.Machine) []string { return []string{"delete", "nodeclaim", m.Name, "--wait=false"} }))
		}
		b.Logf("nodeshed %v (median of %v), Karpenter %v (median of %v)", median(ours), ours, median(theirs), theirs)
		return ratio(median(theirs), median(ours))
	}
	b.Run("ten pods under a budget", func(b *testing.B) {
		atLeast(b, "x-faster-than-karpenter", compare(b, runs, func(a *rig.Apps) {
			a.Deployment("web", 10, readyInOneSecond)
			a.Budget("web", "web", "max 1")
		}), 5)
	})
	b.Run("a hundred pods without one", func(b *testing.B) {
		// Single runs of either vary by half, so it takes more of them to tell the two apart.
		atLeast(b, "x-faster-than-karpenter", compare(b, 3*runs, func(a *rig.Apps) { a.Deployment("web", 100, readyInOneSecond) }), 1)
	})
}
