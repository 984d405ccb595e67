package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func TestASelectorSplitsTheFleet(t *testing.T) {
	t.Parallel()
	c := isolated()
	a := blocked(t, c)
	moveTo := func(share string) {
		c.Patch(t, rig.ClusterKind, c.Name, fmt.Sprintf(`{"metadata":{"labels":{"share":%q}}}`, share))
	}
	dryRun := func() *rig.Removal {
		return c.ApplyRemoval(t, "action: Drain", "dryRun: true", "allow: [capacity]", rig.Targets(a.M[1]))
	}

	// Blue has seen all of this once it has reported on the policy, and refused a later request for nobody's cluster.
	moveTo("red")
	r := c.ApplyRemoval(t, rig.Targets(a.M[0]))
	c.Kubectl("{apiVersion: nodeshed.io/v1, kind: PoolPolicy, metadata: {name: all}, spec: {drain: {enabled: true}}}", "apply", "-n", c.Namespace, "-f", "-").Want(t, 0)
	blue := operateWith(t, c, sandbox.Kubeconfig(), "-l", "share=blue")
	c.Kubectl("", "wait", "poolpolicy/all", "-n", c.Namespace, "--for=condition=Ready", "--timeout=5m").Want(t, 0)
	nowhere := c
	nowhere.Name = "nowhere"
	nowhere.ApplyRemoval(t, "targets: [{name: none}]").End(v1.PhaseRefused, "has no cluster named")
	rig.Equal(t, "the phase of red's removal", r.Get().Status.Phase, "")
	rig.Equal(t, "red's machines are hooked", slices.ContainsFunc(a.Machines(), hooked), false)

	// Both lead at once.
	red := operateWith(t, c, sandbox.Kubeconfig(), "-l", "share=red")
	r.Blocked(v1.CauseBudget, "never")
	a.Await("the policy's hook", hooked)

	// The cluster stays with red while red has a removal in it.
	moveTo("blue")
	meanwhile := dryRun()
	meanwhile.Await("its end", func(n *v1.NodeRemoval) bool { return n.Status.Phase.Finished() })
	// Either may label a finished record, but only the one that runs a removal reports on it.
	reported := "/" + meanwhile.Name + `","detail":`
	red.AwaitLog(t, reported)
	rig.Equal(t, "blue works on them", strings.Contains(blue.Log(t), r.Name) || strings.Contains(blue.Log(t), reported), false)
	red.AwaitMetric(t, 1, "nodeshed_blockers", "cause=Budget")
	blue.AwaitMetric(t, 0, "nodeshed_blockers")

	// Once red has gone, nothing is stranded.
	rig.Check(t, red.Process.Signal(syscall.SIGTERM))
	blue.AwaitLog(t, "Took the removal over")
	a.DropBudget("web")
	r.End(v1.PhaseSucceeded)

	// A policy outlasts its marks, whoever has to take them off.
	moveTo("green")
	unserved := dryRun()
	nowhere.ApplyRemoval(t, "targets: [{name: none}]").End(v1.PhaseRefused)
	c.Kubectl("", "delete", "poolpolicy/all", "-n", c.Namespace, "--wait=false").Want(t, 0)
	a.AwaitRest()
	rig.Check(t, c.Management.Get(t.Context(), client.ObjectKey{Namespace: c.Namespace, Name: "all"}, &v1.PoolPolicy{}))
	rig.Equal(t, "the phase of green's removal", unserved.Get().Status.Phase, "")
	moveTo("blue")
	unserved.Await("its end", func(n *v1.NodeRemoval) bool { return n.Status.Phase.Finished() })
	c.Kubectl("", "wait", "poolpolicy/all", "-n", c.Namespace, "--for=delete", "--timeout=5m").Want(t, 0)
	a.Expect(rig.Removed(a.M[0]))
}
