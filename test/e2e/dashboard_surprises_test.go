package e2e

import (
	"flag"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

var screenshots = flag.String("screenshots", "", "a folder in which to save each view of the dashboard, in both themes and at two widths")

// look checks that a view fits a laptop and a phone: no sideways scroll, and no badge or label that spills out of its place.
func look(page *rig.Page, view string) {
	page.T.Helper()
	const spills = `[...document.querySelectorAll(".badge, .gauge > *, button, .name strong")].filter(e => e.checkVisibility() && !e.closest("thead") &&
		(e.scrollWidth > e.clientWidth + 1 && e.clientWidth > 0 || e.getBoundingClientRect().right > e.parentElement.getBoundingClientRect().right + 1)).map(e => e.textContent.trim())`
	for _, width := range []int64{390, 1280} {
		page.Resize(width, 900)
		rig.Equal(page.T, fmt.Sprint("what spills in ", view, " at ", width), page.Eval(`[document.documentElement.scrollWidth > innerWidth, ...`+spills+`]`), false)
		for _, theme := range []string{"dark", "light"} {
			if *screenshots != "" {
				page.Eval(`document.documentElement.dataset.theme = "` + theme + `"`)
				page.Screenshot(filepath.Join(*screenshots, fmt.Sprintf("%s-%s-%d.png", view, theme, width)))
			}
		}
	}
}

func (b board) nothingGoesUnseen(t *testing.T) {
	a := blocked(t, b.Cluster)
	card, page := "#pool-"+a.Name, b.open(t)
	closeDialog := func() { page.Click("dialog [data-close]") }
	a.Run("policy", a.Name, "--max", "2", "--drain", "--adopt=false").Want(t, 0)
	a.PatchNode(a.M[0], `{"spec":{"unschedulable":true}}`)

	// A pod arrives while the plan is open.
	page.Resize(390, 900)
	page.Click(rowOf(a.M[0]) + " [data-menu]")
	page.See("#menu", "Gone for good")
	look(page, "menu")
	page.Load(b.path)
	page.Click(rowOf(a.M[0]) + " [data-menu]")
	page.Click("#menu" + named("Scale down"))
	page.See("#plan", "Can never be evicted", "Pool: on")
	page.See(`#plan [name=drain-timeout][placeholder="Pool: no limit"]`)
	rig.Equal(t, "a flag in the dialog", strings.Contains(page.Eval("dialog.textContent"), "--"), false)
	look(page, "plan")
	a.Pod("scratch", func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeName = a.M[0].Node })
	page.Until(rig.Find(rowOf(a.M[0])+" .pods") + `.textContent.trim() === "2"`)
	page.Click("#confirm")
	page.See("#plan-problem", "things have changed", "it loses Pod "+a.NS+"/scratch")
	rig.Equal(t, "removals", removalsOf(t, b.Cluster, a.Name), "[]")
	confirm(page, "Is lost")
	page.See(rowOf(a.M[0])+" .trail", "blocked")

	// The maximum holds, since the removal can still be cancelled.
	page.See(card+":has(.plus[aria-disabled=true])", "from 2 to 3, above its maximum of 2")
	a.Run("policy", a.Name, "--max", "3").Want(t, 0)
	page.Click(card + " .plus:not([aria-disabled])")
	page.See("#plan", "2 → 3", "removals that are running will take 1 machine off the new size")
	look(page, "grow")
	closeDialog()
	look(page, "cluster")

	// The settings name the removal, and neither Enter nor a plain click saves them.
	page.Click(card + " .settings")
	page.Choose("#settings [name=drain]", "false")
	page.See("#settings-effects", a.M[0].Node+", in removal", "is deleted at once")
	page.Until(`dialog.ariaBusy === "false" && document.getElementById("confirm").ariaDisabled === "true"`)
	page.See("#confirm.destroy", "Save, and force "+a.M[0].Node)
	look(page, "settings")
	// Someone else's change costs nothing that was typed.
	page.Choose("#settings [name=drain]", "true")
	page.Type("#settings [name=max-parallel]", "7")
	a.Run("policy", a.Name, "--min", "1").Want(t, 0)
	page.Click("#confirm.primary")
	page.See("#dialog-problem", "someone else has set", "minSize=1")
	rig.Equal(t, "what was typed", page.Eval(rig.Find("[name=max-parallel]")+".value"), 7)
	closeDialog()

	page.Click(rowOf(a.M[0]) + " .trail a")
	page.Click(".blocker" + named("Cancel removal"))
	page.See("#edit", "It stays cordoned, as it was before")
	look(page, "cancel")
	closeDialog()
	for view, button := range map[string]string{"surge": "Surge", "delete-pods": "Delete the pods"} {
		page.Click(".blocker" + named(button))
		page.See("#edit #confirm", button)
		look(page, view)
		closeDialog()
	}
	r := b.Removal(t, page.Eval(`location.pathname.split("/").pop()`))
	page.Click(".blocker" + named("Set a timeout"))
	page.Choose("#edit [name=on-timeout]", "proceed")
	page.Type("#edit [name=drain-timeout]", "1ms")
	page.See("#confirm.destroy", "Delete 1 machine after 1ms")
	page.See("#edit", "The timeout has passed already, so right away the machine is deleted")
	page.Until(`dialog.ariaBusy === "false"`)
	page.Press(kb.Enter)
	look(page, "timeout")
	rig.Equal(t, "the edits after Enter", fmt.Sprint(r.Get().Generation, page.Eval("dialog.open")), "1true")
	closeDialog()

	setTimeout := func(typed string, parts ...string) {
		page.Click(".blocker" + named("Set a timeout"))
		page.Until(rig.Find("#edit [name=drain-timeout]") + `?.select() ?? !!` + rig.Find("#edit"))
		page.Eval(rig.Find("#edit [name=drain-timeout]") + `.value = ""`)
		page.Type("#edit [name=drain-timeout]", typed)
		confirm(page, parts...)
	}
	setTimeout("2h", "the removal is cancelled")
	page.See(".deadline", "Times out at", "then the removal is cancelled")
	look(page, "removal")
	setTimeout("0s", "Its drain has no time limit", "Wait with no limit")
	page.Until("!" + rig.Find(".deadline"))
	setTimeout("1ms", "The timeout has passed already, so right away the removal is cancelled")
	r.End(v1.PhaseCancelled, "timed out")
	page.See("#record", "asked for it", "set drain.timeout=1ms", "lost "+a.NS+"/scratch")
	page.Go(b.path)
	page.See("#troubled", "Remove "+a.M[0].Node, "timed out")

	// + is off while the pool is being deleted.
	deleting := a.Begin("delete-pool", a.Name, "--allow", "pool-minimum,capacity")
	page.See(card+":has(.plus[aria-disabled=true])", "removal "+deleting.Name+" is deleting pool")
	a.Run("edit", deleting.Name, "--drain=false").Want(t, 0)
	page.Go("/removals/" + b.Namespace + "/" + deleting.Name)
	page.See("#title", "Succeeded, forced")
	page.See("#content", "1 pod forced off", "took down "+a.NS+"/web-", "waived")
	look(page, "forced")
}

func (b board) findingThings(t *testing.T) {
	stem := rig.Unique("a-name-so-long-that-only-its-end-tells-its-nodes-apart-")
	b.Apply(t, "pools: [{name: "+stem+", replicas: 3}]")
	p, page := b.Pool(t, stem), b.open(t)
	p.PatchNode(p.M[0], `{"metadata":{"labels":{"`+stem[30:]+`":""}}}`)
	p.PatchNode(p.M[1], `{"metadata":{"labels":{"`+stem[30:]+`":"a100"}}}`)
	shown := `[...document.querySelectorAll("#pool-` + stem + ` tbody tr")].map(row => row.dataset.name).join()`
	for filter, want := range map[string]string{"%3D": p.M[0].Node, "%3D%3Da100": p.M[1].Node, "!%3Da100": min(p.M[0].Node, p.M[2].Node) + "," + max(p.M[0].Node, p.M[2].Node)} {
		page.Go(b.path + "?q=" + stem[30:] + filter)
		page.Until(fmt.Sprintf("%s === %q", shown, want))
	}
	page.Go(b.path + "?q=" + stem)
	look(page, "long-names")

	p.Run("drain", p.M[2].Node, "--yes", "--reason", "a new <b>disk</b>", "--for", "2h").Want(t, 0)
	page.See(rowOf(p.M[2])+"[data-state=Drained] .trail", "a new <b>disk</b>", "until")
	page.Click(rowOf(p.M[2]) + " [data-menu]")
	page.Click("#menu" + named("Details"))
	page.See("#details", p.M[2].Node)
	look(page, "details")

	// The refusals are enough for a second page.
	var manifests []string
	for i := range 55 {
		manifests = append(manifests, fmt.Sprintf("{apiVersion: nodeshed.io/v1, kind: NodeRemoval, metadata: {name: old-%d}, spec: {cluster: gone, targets: [{name: lost-%[1]d}]}}", i))
	}
	b.Kubectl(strings.Join(manifests, "\n---\n"), "create", "-n", b.Namespace, "-f", "-").Want(t, 0)
	page.Go("/")
	look(page, "fleet")
	page.Click("#to-history")
	page.Type("#search [name=cluster]", "Gone")
	page.Choose("#search [name=outcome]", "refused")
	page.Click("#find")
	page.See("#title", "55 records")
	page.Click("#older")
	page.Until(`document.querySelectorAll("#entries li").length === 5`)
	page.Go("/history?node=" + p.M[2].Node + "&since=1d")
	page.See("#entries", "Drain "+p.M[2].Node, "Reason: a new <b>disk</b>", "admin")
	look(page, "history")
	rig.Contains(t, page.Eval(`(() => { const r = new XMLHttpRequest(); r.open("GET", csv.href, false); r.send(); return r.responseText })()`), "requestedBy", ",a new <b>disk</b>,Succeeded")
	page.Click("#entries a")
	page.See(".timeline", "Starting", "Drained")
	page.Go("/history?since=soon")
	page.See("#content", `From: "soon" is no time`)
	page.Go(b.path + "/check")
	look(page, "check")

	// A refresh that fails can be tried again, and costs nothing that was typed.
	relay := rig.NewRelay(t, b.Origin)
	page = b.browser.Open(t, strings.Replace(b.Link, b.Origin, relay.Origin, 1))
	page.Go(b.path)
	page.Click(rowOf(p.M[0]) + " [data-menu]")
	page.Click("#menu" + named("Scale down"))
	page.See("#plan", "3 → 2")
	relay.Cut(true)
	page.Type("#plan [name=drain-timeout]", "7m")
	page.See("#plan-problem", "did not answer")
	relay.Cut(false)
	page.Click("#plan [data-retry]")
	page.See("#plan-settings", "timeout 7m (chosen here)")
	page.Until(`document.getElementById("confirm").ariaDisabled === "false"`)
}

func TestTheDashboardOnAShootThatIsOutOfReach(t *testing.T) {
	t.Parallel()
	p := garden.NewPool(t, 2, "minSize: 1", "maxSize: 5")
	file := filepath.Join(t.TempDir(), "kubeconfig")
	closed := httptest.NewServer(nil)
	closed.Close()
	config := rig.Must(clientcmd.LoadFromFile(garden.Kubeconfig()))(t)
	config.Clusters["dead"], config.Contexts["dead"] = &clientcmdapi.Cluster{Server: closed.URL}, &clientcmdapi.Context{Cluster: "dead"}
	rig.Check(t, clientcmd.WriteToFile(*config, file))
	dashboard := sandbox.StartDashboard(t, "-n", garden.Namespace, "--kubeconfig", file, "--workload-context", garden.Name+"=dead")
	page := rig.NewBrowser(t).Open(t, dashboard.Link)
	page.Go("/clusters/" + garden.Namespace + "/" + garden.Name)
	page.See("#title .badge", "Unreachable")

	page.Click("#pool-" + p.Name + " .settings")
	page.Type("#settings [name=min]", "9")
	confirm(page, "bounds from the Shoot's worker pool")
	page.See("#toasts", "The minimum of 9 cannot be reached", "maximum of 5", "the Shoot's worker pool")
	page.See("#pool-"+p.Name, "bounds that disagree", "The minimum of 9 cannot be reached")
	look(page, "unreachable")
	p.Run("policy", p.Name, "--unset", "min", "--max", "20").Want(t, 0, "the maximum of 20 has no effect", "change that in the Shoot's worker pool")
	p.Run("policy", p.Name, "--delete").Want(t, 0)
}
