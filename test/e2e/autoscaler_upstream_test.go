package e2e

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

var impatient = []string{"--v=1", "--scan-interval=2s", "--scale-down-unneeded-time=4s", "--scale-down-delay-after-add=0s",
	"--scale-down-delay-after-failure=0s", "--node-delete-delay-after-taint=1s", "--unremovable-node-recheck-timeout=2s"}

// filling makes a pod take a whole node of a pool. Without a controller, it also keeps the autoscaler off that node.
func filling(p *rig.Pool) rig.Option {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.NodeSelector = map[string]string{rig.PoolLabel: p.Name}
		t.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("5")}
	}
}

func TestUpstreamAutoscaler(t *testing.T) {
	binary := os.Getenv("NODESHED_AUTOSCALER")
	if binary == "" {
		t.Skip("set NODESHED_AUTOSCALER to the path of a cluster-autoscaler binary that has the externalgrpc provider")
	}
	t.Parallel()
	for _, kind := range []string{"ClusterAPI", "Gardener"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := &scaled{Cluster: isolatedOf(kind), proxy: rig.Must(sandbox.NewProxy())(t)}
			s.Server = s.Name // the autoscaler must see no other test's nodes
			s.Apply(t)
			s.other = s.NewPool(t, 1)
			s.pool, s.stock = emptyPool(t, s.Cluster), emptyPool(t, s.Cluster, "outOfStock: true")
			s.rpc = s.Serve(t, s.proxy.Kubeconfig, rig.NewAuthority(t))
			s.rpc.Offer(s.pool, 0, 4)
			s.rpc.Offer(s.stock, 0, 1)
			u := &upstream{scaled: s, apps: s.pool.Apps()}
			u.start = func() { u.ca = s.rpc.StartAutoscaler(t, binary, s.Cluster, impatient...) }
			u.start()

			do := func(name string, run func(*testing.T)) { row(t, name, run, s.pool, s.other, s.stock) }
			do("pending pods grow a pool, first from zero", u.grow)
			do("idle nodes go, though it is killed twice", u.killed)
			do("the pool goes back to zero", u.toZero)
			do("it takes back a machine that is out of stock", u.outOfStock)
			s.other.Expect(rig.Outcome{})
		})
	}
}

type upstream struct {
	*scaled
	apps  *rig.Apps
	ca    rig.Autoscaler
	start func()
}

func (u *upstream) grow(t *testing.T) {
	for _, pods := range [][]string{{"a"}, {"b", "c", "d"}} {
		for _, name := range pods {
			u.apps.Pod(name, filling(u.pool))
		}
		for _, name := range pods {
			u.apps.AwaitRunning(name, 1)
		}
	}
	u.pool.Expect(rig.Outcome{Created: 4, Size: 4})
	rig.Equal(t, "the nodes that it chose", u.ca.Chosen(t), "[]")
	u.pool.TakeStock()
}

// idle ends the pods on some machines, and returns their nodes in order of name.
func (u *upstream) idle(t *testing.T, machines ...rig.Machine) (nodes []string) {
	for _, m := range machines {
		rig.Check(t, u.pool.API.CoreV1().Pods(u.apps.NS).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "spec.nodeName=" + m.Node}))
		nodes = append(nodes, m.Node)
	}
	slices.Sort(nodes)
	return nodes
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// await waits for the one removal of each machine, which the autoscaler may have asked for together or apart.
func (u *upstream) await(t *testing.T, machines ...rig.Machine) (removals []*rig.Removal) {
	t.Helper()
	for _, m := range machines {
		rig.Eventually(t, "a removal of "+m.Node, func() error { return rig.Unless(len(u.removals(t, m)) > 0, "there is none") })
		removals = append(removals, u.removal(t, m))
	}
	return removals
}

// judge has the ledger show exactly the nodes that the autoscaler chose.
func (u *upstream) judge(t *testing.T, chosen []string, idle ...rig.Machine) {
	t.Helper()
	for _, r := range u.await(t, idle...) {
		r.End(v1.PhaseSucceeded)
	}
	u.pool.Expect(rig.Removed(idle...))
	var destroyed []string
	for _, e := range u.pool.Events("destroyed") {
		destroyed = append(destroyed, e.Node)
	}
	slices.Sort(destroyed)
	rig.Equal(t, "the destroyed nodes", destroyed, distinct(chosen))
	t.Logf("it chose %v, and the ledger has %v", chosen, destroyed)
}

func (u *upstream) killed(t *testing.T) {
	p, idle := u.pool, []rig.Machine{u.pool.M[1], u.pool.M[3]}
	// Any slip would take this one.
	p.Mark(p.M[0])

	// First, between its taint and the record of its request.
	var asked atomic.Bool
	mend := u.proxy.Inject(func(r rig.Request) bool {
		if recordsRemoval(r) {
			asked.Store(true)
			r.Fail(errInjected)
		}
		return recordsRemoval(r)
	})
	nodes := u.idle(t, idle...)
	rig.Eventually(t, "it to ask for a deletion", func() error { return rig.Unless(asked.Load(), "it logged:\n%s", u.ca.Log(t)) })
	u.ca.Kill()
	u.rpc.Operator.AwaitLog(t, "recording the removal")
	u.unchanged(t, p)
	mend()

	// Then, with the removals recorded and no machine deleted yet.
	mend = u.proxy.Inject(func(r rig.Request) bool {
		hit := r.Method == http.MethodDelete && strings.Contains(r.Path, "/machines/")
		if hit {
			r.Fail(errInjected)
		}
		return hit
	})
	u.start()
	u.await(t, idle...)
	awaitClosed(p, idle[0])
	awaitClosed(p, idle[1])
	steady := u.watchSize(p, 2)
	u.ca.Kill()
	chosen := u.ca.Chosen(t)
	rig.Equal(t, "the nodes that it chose", distinct(chosen), nodes)
	u.start()
	for _, m := range idle {
		u.ca.AwaitLog(t, "Successfully released "+toBeDeleted+" on node "+m.Node)
		awaitClosed(p, m)
	}
	mend()
	for _, r := range u.await(t, idle...) {
		r.End(v1.PhaseSucceeded)
	}
	u.judge(t, append(chosen, u.ca.Chosen(t)...), idle...)
	steady()
}

func (u *upstream) toZero(t *testing.T) {
	p, earlier := u.pool, len(u.ca.Chosen(t))
	p.TakeStock()
	u.idle(t, p.M...)
	u.await(t, p.M...)
	u.judge(t, u.ca.Chosen(t)[earlier:], p.M...)
}

func (u *upstream) outOfStock(t *testing.T) {
	p := u.stock
	u.apps.Pod("e", filling(p))
	u.ca.AwaitLog(t, "Deleting 1 from "+p.Name+" node group because of create errors")
	rig.Contains(t, u.ca.Log(t), "errorClass=OutOfResource")
	p.Expect(rig.Outcome{})
}
