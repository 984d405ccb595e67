package e2e

import (
	"fmt"
	"testing"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func TestTheVMOutlivesItsLastVolumeAttachment(t *testing.T) {
	a, target, spare := scene(t)
	var volumes []rig.Option
	for i := range 10 {
		volumes = append(volumes, a.Volume(fmt.Sprint("data", i), map[string]string{"sandbox.nodeshed.io/detach-seconds": fmt.Sprint(i + 1)}))
	}
	a.StatefulSet("db", 1, volumes...)
	a.AwaitAttached(target, 10)
	a.Open(spare)
	a.Run("remove", target.Node, "--yes").Want(t, 0)
	a.Expect(rig.Removed(target))
}

func TestADaemonSetsVolumeIsNotWaitedFor(t *testing.T) {
	a, target, _ := scene(t)
	a.DaemonSet("agent", 1, a.Volume("logs", nil))
	a.AwaitAttached(target, 1)
	a.Run("remove", target.Node, "--yes").Want(t, 0)
	rig.Equal(t, "volumes on the destroyed VM", len(a.Events("destroyed")[0].Volumes), 1)
}

func TestAStuckVolumeIsNamedAndWaitedForUntilTheTimeout(t *testing.T) {
	a, target, spare := scene(t)
	a.StatefulSet("db", 1, a.Volume("data", map[string]string{"sandbox.nodeshed.io/stuck": "true"}))
	a.AwaitAttached(target, 1)
	a.Open(spare)
	r := a.Begin("remove", target.Node)
	b := r.Blocked(v1.CauseVolume, "claim "+a.NS+"/data")
	rig.Contains(t, b.Remedy, "--volume-timeout")
	// The drain's own timeout must not end this wait.
	a.Run("edit", r.Name, "--drain-timeout", "1s", "--on-timeout", "proceed").Want(t, 0)
	r.Await("the edit to be seen", func(n *v1.NodeRemoval) bool { return n.Status.ObservedGeneration == n.Generation })
	r.Event("Blocked", b.Object)
	r.Blocked(v1.CauseVolume, b.Object)
	rig.Equal(t, "VMs destroyed", len(a.Events("destroyed")), 0)

	a.Run("edit", r.Name, "--volume-timeout", "8s").Want(t, 0)
	m := r.End(v1.PhaseSucceeded).Status.Machines[0]
	r.Event("VolumeTimeout", b.Object)
	destroyed := a.Events("destroyed")[0]
	rig.Equal(t, "volumes on the destroyed VM", destroyed.Volumes, []string{b.Object})
	rig.Equal(t, "it waited out the timeout", destroyed.Time.Sub(m.Since(v1.StateDetaching)) >= 8*time.Second, true)
}
