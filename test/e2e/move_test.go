package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func TestClusterctlMovesAClusterAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := isolated()
	a, held := blocked(t, c), c.NewPool(t, 2)
	via := rig.Must(sandbox.NewProxy())(t)
	operate(t, c, via.Kubeconfig)
	for _, p := range []*rig.Pool{a.Pool, held} {
		p.Run("policy", p.Name, "--drain").Want(t, 0)
		awaitAnnotations(p, map[string]bool{adoptHook: true})
	}
	draining := a.Begin("remove", a.M[0].Node)
	draining.Blocked(v1.CauseBudget, "never")
	// Another removal has its pool paused, and is about to delete.
	reached, resume := stallVia(t, via, func(r rig.Request) bool {
		return r.Method == http.MethodDelete && strings.HasSuffix(r.Path, held.M[1].Name)
	})
	committing := held.Begin("remove", held.M[1].Node)
	await(t, reached)
	rig.Equal(t, "what blocks a move", held.Top().GetAnnotations()["clusterctl.cluster.x-k8s.io/block-move"], "nodeshed")

	move := sandbox.Launch(sandbox.Kubeconfig(), "", "nodeshed-sandbox", "--dir", sandbox.Dir, "move", c.Namespace, older.Kubeconfig())
	committing.Await("it to stop for the paused cluster", func(n *v1.NodeRemoval) bool { return n.Status.Phase.Finished() })
	resume()
	move.Result().Want(t, 0)
	draining.End(v1.PhaseCancelled, "has moved to another management cluster", "undid its changes")
	rig.Equal(t, "adoptions", removalsOf(t, c, "adopt"), "[]")

	for _, before := range []*rig.Pool{a.Pool, held} {
		there := c
		there.Sandbox = older
		after := &rig.Pool{Cluster: there, T: t, Name: before.Name, API: before.API}
		rig.Check(t, older.Management.Get(t.Context(), client.ObjectKey{Namespace: c.Namespace, Name: c.Name + "-" + before.Name}, &v1.PoolPolicy{}))
		for _, m := range before.M {
			after.Await(m.Name+" to have its node again", func(now rig.Machine) bool { return now.Name == m.Name && now.Node == m.Node && !now.Deleting })
			rig.Equal(t, m.Node+" is cordoned", before.Node(m).Spec.Unschedulable, false)
		}
		rig.Equal(t, "machines after the move", len(after.Machines()), len(before.M))
		rig.Equal(t, "what nodeshed has left", after.Leftovers(rig.Outcome{Policy: true}), "[]")
		rig.Equal(t, "machines left behind", len(before.Machines()), 0)
	}
	rig.Equal(t, "a VM was destroyed", slices.ContainsFunc(c.Ledger(t), func(e rig.Entry) bool { return e.Cluster == c.Name && e.Event == "destroyed" }), false)
}
