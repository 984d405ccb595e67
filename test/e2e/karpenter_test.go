package e2e

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

var (
	// karpenterProxy is in front of the operator of the cluster that startKarpenter returns.
	karpenterProxy    *rig.Proxy
	karpenterOperator *rig.Operator
)

// startKarpenter waits until a scenario needs it, since it costs an API server.
var startKarpenter = sync.OnceValues(func() (rig.Cluster, error) {
	c, err := sandbox.StartStandalone("Karpenter")
	if err != nil {
		return c, err
	}
	if installed := c.Nodeshed("install", "--crds-only"); installed.Code != 0 {
		return c, fmt.Errorf("installing: %s", installed.Output())
	}
	// No scenario's pool is then the cluster's last.
	if err := c.TryApply("pools: [{name: karpenter-base, replicas: 1}]"); err != nil {
		return c, err
	}
	if karpenterProxy, err = c.NewProxy(); err == nil {
		karpenterOperator, err = c.StartOperator(karpenterProxy.Kubeconfig, "-n", c.Namespace, "--lease-namespace", c.Namespace, "--leader-elect=false")
	}
	return c, err
})

func karpenter(t *testing.T) rig.Cluster {
	t.Helper()
	return rig.Must(startKarpenter())(t)
}

func TestKarpenterGetsItsOwnersLimitBack(t *testing.T) {
	t.Parallel()
	p := karpenter(t).NewPool(t, 3)
	p.Patch(t, rig.DeploymentKind, p.Name, `{"spec":{"limits":{"nodes":4}}}`)
	p.Run("scale", p.Name, "--by", "2", "--yes").Want(t, 3, "maximum")
	p.Run("remove", p.M[1].Node, "--yes").Want(t, 0)
	p.Expect(rig.Outcome{Gone: p.M[1:2], Size: -1, Kept: []string{"spec.limits.nodes=4"}})

	p.TakeStock()
	p.Run("scale", p.Name, "--by", "1", "--yes", "--wait").Want(t, 0)
	p.Run("replace", p.M[0].Node, "--yes").Want(t, 0, "replaced")
	p.Expect(rig.Outcome{Gone: p.M[:1], Created: 2, Size: 1, Kept: []string{"spec.limits.nodes=4"}})
	p.Run("delete-pool", p.Name, "--yes").Want(t, 3, "kubectl delete nodepool")
}

// onDynamic makes a dynamic pool, whose one node Karpenter adds for a pod.
func onDynamic(t *testing.T, c rig.Cluster) *rig.Apps {
	t.Helper()
	p := c.NewPool(t, 0, "dynamic: true")
	a := p.Apps()
	a.Deployment("web", 1, inPool(p), func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: rig.PoolLabel, Value: p.Name}}
	})
	p.Await("its node", func(m rig.Machine) bool { return m.Node != "" })
	p.AwaitRest()
	p.TakeStock()
	return a
}

func TestKarpenterAddsANodeToADynamicPool(t *testing.T) {
	t.Parallel()
	a := onDynamic(t, karpenter(t))
	a.Run("scale", a.Name, "--by", "1", "--yes").Want(t, 3, "has no fixed size")
	a.Run("remove", a.M[0].Node, "--yes").Want(t, 0, "Karpenter may add a node", "until Karpenter adds a node to pool "+a.Name)
	a.AwaitRunning("web", 1)
	a.Expect(rig.Outcome{Gone: a.M, Created: 1})
}

func TestKarpenterLeavesANodeInMaintenance(t *testing.T) {
	t.Parallel()
	c := karpenter(t)
	drained, other := onDynamic(t, c), onDynamic(t, c)
	drained.Run("drain", drained.M[0].Node, "--yes").Want(t, 0)
	drained.AwaitRunning("web", 1)
	// Once Karpenter has taken a node that became empty later, it has passed over the first.
	other.Kubectl("", "delete", "deployment", "web", "-n", other.NS).Want(t, 0)
	gone := func(a *rig.Apps) error { return rig.Unless(len(a.Events("destroyed")) == 1, "it is there") }
	rig.Eventually(t, "the other empty node to go", func() error { return gone(other) })
	drained.Expect(rig.Outcome{Created: 1, Cordoned: drained.M})

	drained.Run("uncordon", drained.M[0].Node).Want(t, 0)
	rig.Eventually(t, "a node to be consolidated", func() error { return gone(drained) })
}

func TestKarpentersBudgetsAndMarksHold(t *testing.T) {
	t.Parallel()
	p := karpenter(t).NewPool(t, 3, `nodeBudget: "0"`)
	p.PatchNode(p.M[0], `{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":"true"}}}`)
	p.Run("replace", p.M[0].Node, "--yes").Want(t, 3, "scale-down-disabled", rig.DoNotDisrupt)

	a := p.Apps(p.M[1])
	a.Deployment("train", 1, func(pod *corev1.PodTemplateSpec) { pod.Annotations[rig.DoNotDisrupt] = "true" })
	a.Open(p.M[2])
	p.Run("plan", p.M[1].Node).Want(t, 4, "lets no node go", "--allow node-budget")
	p.Run("plan", p.M[1].Node, "--action", "drain").Want(t, 4, "marked do-not-disrupt=true", "--wait-for-do-not-disrupt=false")
	r := p.Begin("remove", p.M[1].Node)
	rig.Contains(t, r.Blocked(v1.CauseNodeBudget, "lets 0 nodes go").Remedy, "--allow node-budget")
	rig.Equal(t, "cordoned while the budget is closed", p.Node(p.M[1]).Spec.Unschedulable, false)

	p.Patch(t, rig.DeploymentKind, p.Name, `{"spec":{"disruption":{"budgets":[{"nodes":"1"}]}}}`)
	r.Await("the marked pod", func(n *v1.NodeRemoval) bool {
		return slices.ContainsFunc(n.Status.Machines[0].Blockers, func(b v1.Blocker) bool { return b.Cause != v1.CauseNodeBudget })
	})
	rig.Equal(t, "evicted", a.Evicted(), "[]")
	p.Kubectl("", "annotate", "pods", "--all", "-n", a.NS, rig.DoNotDisrupt+"-").Want(t, 0)
	r.End(v1.PhaseSucceeded)
	rig.Equal(t, "the user's own mark", p.Node(p.M[0]).Annotations[rig.DoNotDisrupt], "true")
	p.PatchNode(p.M[0], `{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":null}}}`)
	p.Expect(rig.Removed(p.M[1]))
}

// The lag is the whole sandbox's, so nothing else runs beside this.
func TestKarpenterUnderLag(t *testing.T) {
	c := karpenter(t)
	for _, resources := range []string{"nodeclaims", "nodepools", "nodeclaims nodepools"} {
		p := c.NewPool(t, 4)
		p.AwaitRest()
		c.Order(t, "lag", fmt.Sprint(3*time.Second, " ", resources))
		results := []rig.Result{p.Run("remove", p.M[0].Node, "--yes"), p.Run("remove", p.M[1].Node, p.M[3].Node, "--yes")}
		c.Order(t, "lag", "0s")
		for _, r := range results {
			r.Want(t, 0)
		}
		p.Expect(rig.Removed(p.M[0], p.M[1], p.M[3]))
	}
}

// driftOnItsWay is Karpenter's stalled rollout: it has begun to replace one node, by a machine that never joins.
func driftOnItsWay(t *testing.T, c rig.Cluster) {
	p := c.NewPool(t, 2)
	old, broken := stall(p)
	disrupted, other := old[0], old[1]
	if len(p.Node(disrupted).Spec.Taints) == 0 {
		disrupted, other = other, disrupted
	}
	p.Run("remove", disrupted.Node, "--yes").Want(t, 3, "Karpenter is already disrupting")
	r := p.Begin("remove", other.Node, "--allow", "node-budget")
	r.Blocked(v1.CausePool, "is having "+disrupted.Name+" replaced")
	p.Run("cancel", r.Name).Want(t, 0, "cancelled")
	rig.Equal(t, "the size, and the machines", []int{p.Size(), len(p.Machines()), len(p.Events("destroyed"))}, "[2 3 0]")
	rig.Equal(t, "left on the pool beside "+broken.Name, p.Leftovers(rig.Outcome{}), "[]")
}
