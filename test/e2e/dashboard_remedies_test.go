package e2e

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp/kb"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// remedies gets one removal past a check, a pod that is slow to stop, and a stuck volume.
func (b board) remedies(t *testing.T) {
	p := b.NewPool(t, 2)
	a := p.Apps(p.M[0])
	a.StatefulSet("db", 1, a.Volume("data", map[string]string{"sandbox.nodeshed.io/stuck": "true"}), rig.Sandboxed("stop-seconds", "3600"), graceOf(3600))
	a.AwaitAttached(p.M[0], 1)
	a.Open(p.M[1])
	a.Kubectl(fmt.Sprintf(`{apiVersion: nodeshed.io/v1, kind: PoolPolicy, metadata: {name: %s, namespace: %s}, spec: {cluster: %s, pools: [%[1]s],
		checks: [{name: agreed, apiVersion: v1, kind: Pod, namespace: %[4]s, expression: "object.metadata.name != 'db-0'"}]}}`, p.Name, b.Namespace, b.Name, a.NS), "apply", "-f", "-").Want(t, 0)
	r := a.Begin("remove", p.M[0].Node)
	page := b.open(t)
	page.Click(rowOf(p.M[0]) + " .trail a")

	page.Click(".blocker" + named("Skip the checks"))
	page.Until(rig.Find("#edit .reason") + `?.textContent.startsWith("check agreed fails")`)
	page.See("#confirm.destroy", "Skip the checks")
	look(page, "skip-checks")
	confirm(page)

	page.Click(".blocker" + named("Shorten the grace period"))
	page.See("#edit", "has 1h to stop")
	page.Type("#edit [name=grace-period]", "2s")
	look(page, "grace-period")
	confirm(page)

	page.Click(".blocker" + named("Set a volume timeout"))
	page.Type("#edit [name=volume-timeout]", "1ms")
	page.See("#confirm.destroy", "Delete 1 machine after 1ms")
	page.Until(`dialog.ariaBusy === "false"`)
	before := r.Get().Generation
	page.Press(kb.Enter)
	look(page, "volume-timeout")
	rig.Equal(t, "the edits after Enter", fmt.Sprint(r.Get().Generation-before, page.Eval("dialog.open")), "0true")
	confirm(page, "claim "+a.NS+"/data")

	r.End(v1.PhaseSucceeded)
	page.See("#title", "Succeeded, forced")
	page.See("#record", "checks", "gracePeriod=2s", "volumeTimeout=1ms")
	look(page, "lost-volume")
	rig.Equal(t, "volumes on the destroyed VM", len(a.Events("destroyed")[0].Volumes), 1)
}
