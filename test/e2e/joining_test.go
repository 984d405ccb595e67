package e2e

import (
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// A VM that waited for the commit could register its node meanwhile, and Cluster API would no longer drain that.
func TestAMachineWithoutANodeIsLeftToClusterAPIsDrainAndItsVMGoesAtOnce(t *testing.T) {
	t.Parallel()
	c := isolated()
	c.NewPool(t, 1)
	p := c.NewPool(t, 2, "neverJoins: true")
	p.AwaitRest()
	p.TakeStock()
	via := rig.Must(sandbox.NewProxy())(t)
	o := operate(t, c, via.Kubeconfig)
	reached, _ := stallVia(t, via, func(r rig.Request) bool { return countWrite(r, p) })
	r := p.Begin("remove", p.M[1].Name)
	await(t, reached)
	o.Kill()

	held := p.Await("the target", func(m rig.Machine) bool { return m.UID == p.M[1].UID })
	for _, key := range []string{"exclude-node-draining", "exclude-wait-for-node-volume-detach"} {
		rig.Equal(t, key, held.Annotations["machine.cluster.x-k8s.io/"+key], "")
	}
	p.Await("only nodeshed's finalizer to be left", func(m rig.Machine) bool {
		return m.UID == held.UID && len(m.Finalizers) == 1 && m.Finalizers[0] == "nodeshed.io/hold"
	})
	rig.Equal(t, "VMs destroyed", len(p.Events("destroyed")), 1)
	rig.Equal(t, "size", p.Size(), 2)

	operate(t, c, c.Kubeconfig())
	r.End(v1.PhaseSucceeded)
	p.Expect(rig.Removed(p.M[1]))
}

func TestANodeThatRegistersWhileItsMachineIsDeletingIsCordoned(t *testing.T) {
	t.Parallel()
	p := emptyPool(t, drains, "bootTime: 45s")
	p.Resize(1)
	rig.Eventually(t, "its VM", func() error { return rig.Unless(len(p.Events("created")) == 1, "there is none") })
	p.TakeStock()
	p.Hold(p.M[0])
	r := p.Begin("remove", p.M[0].Name)
	r.Blocked(v1.CauseHook, rig.TestHook)

	joined := p.Await("its node", func(m rig.Machine) bool { return m.Node != "" })
	awaitClosed(p, joined)
	p.Unhold(joined)
	rig.Equal(t, "states", rig.States(r.End(v1.PhaseSucceeded).Status.Machines[0]), "[Removing Deleting Deleted]")
	p.Expect(rig.Removed(joined))
}
