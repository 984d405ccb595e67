package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// board is a Rancher cluster in a namespace of its own, with an operator and a dashboard.
type board struct {
	rig.Cluster
	rig.Dashboard
	browser rig.Browser
	path    string
}

func rowOf(m rig.Machine) string { return fmt.Sprintf(`tr[data-name=%q]`, m.Node) }

func named(label string) string { return fmt.Sprintf(` [aria-label=%q]`, label) }

func (b board) open(t *testing.T) *rig.Page {
	t.Helper()
	page := b.browser.Open(t, b.Link)
	page.Click(fmt.Sprintf(`a.tile[href=%q]`, b.path))
	// No scenario touches this pool's node.
	page.See("#pool-base td.node", "Ready")
	return page
}

// confirm waits until the dialog shows a plan with these parts, and confirms it.
func confirm(page *rig.Page, parts ...string) {
	page.T.Helper()
	page.See("dialog form", parts...)
	page.Click("#confirm")
	page.Until(`!document.querySelector("dialog").open`)
}

func TestDashboard(t *testing.T) {
	t.Parallel()
	b := board{browser: rig.NewBrowser(t), Cluster: isolated()}
	// On the quieter API server, since every change of any pod there is a reason to draw the page.
	b.Kind, b.Server, b.path = "Rancher", "other", "/clusters/"+b.Namespace+"/"+b.Name
	b.Apply(t, "pools: [{name: servers, roles: [etcd, control-plane], replicas: 1}, {name: base, replicas: 1}]")
	operate(t, b.Cluster, b.Kubeconfig())
	b.Dashboard = sandbox.StartDashboard(t, "-n", b.Namespace)

	for name, scenario := range map[string]func(*testing.T){
		"scaling down":         b.scalingDown,
		"a pool's whole life":  b.poolLife,
		"a blocked drain":      b.blockedDrain,
		"the remedies":         b.remedies,
		"a cancelled rotation": b.cancelledRotation,
		"what is not on offer": b.notOnOffer,
		"a rotation":           b.rotation,
		"nothing goes unseen":  b.nothingGoesUnseen,
		"finding things":       b.findingThings,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t)
		})
	}
}

func (b board) scalingDown(t *testing.T) {
	p, q := b.NewPool(t, 4), b.NewPool(t, 1)
	page := b.open(t)
	page.Eval("window.sameDocument = true")

	// One node, from its row's menu. The policy holds it at Cordoned, so that the row can be seen there.
	a := p.Apps(p.M[1])
	a.Deployment("web", 1)
	a.Open(p.M[0])
	p.Run("policy", p.Name, "--load-balancer-wait", "1h").Want(t, 0)
	page.Click(rowOf(p.M[1]) + " [data-menu]")
	page.See("#menu", "Gone for good", "A new machine comes back")
	page.Click("#menu" + named("Scale down"))
	page.See("#plan-capacity", "before", "after", "cores")
	page.See(`[data-verdict=GoesDown]`, a.NS+"/web")
	page.See("#plan-cost", "This takes down Deployment "+a.NS+"/web")
	confirm(page, p.M[1].Name, "4 → 3", "Remove 1 machine for good")
	page.See(rowOf(p.M[1])+"[data-state=Cordoned] .trail", "Removing → Cordoned")
	page.See(rowOf(p.M[1])+" td.node", "Cordoned")
	p.Run("policy", p.Name, "--delete").Want(t, 0)
	page.See(rowOf(p.M[1])+"[data-state=Deleted] .trail", "Removing → Cordoned → Draining → Detaching → Deleting → Deleted")
	rig.Equal(t, "the same document", page.Eval("window.sameDocument"), true)

	// Several, across pools and across a change of the filter.
	page.Click(rowOf(p.M[2]) + " input")
	page.Press("/")
	page.Until(`document.activeElement.name === "q"`)
	page.Type("[name=q]", q.Name)
	page.See("#bulk", "1 selected, 1 of them hidden")
	page.Click(rowOf(q.M[0]) + " input")
	page.Until(`location.search === "?q=` + q.Name + `"`)
	page.See("#bulk", "2 selected")
	page.Click("#bulk" + named("Scale down"))
	page.See("#plan-machines", p.M[2].Node, q.M[0].Node)
	page.Type("[name=drain-timeout]", "5")
	page.See("#dialog-footer", "give a unit")
	page.Press("m")
	confirm(page, "3 → 2", "1 → 0", "timeout 5m (chosen here)")
	page.See(rowOf(q.M[0]) + "[data-state=Deleted]")
	page.Until(`document.getElementById("bulk").hidden`)
	page.Go(b.path)
	page.See(rowOf(p.M[2]) + "[data-state=Deleted]")
	p.Expect(rig.Removed(p.M[1], p.M[2]))
	q.Expect(rig.Removed(q.M[0]))

	b.staysPut(page, p, p.M[0], p.M[3])
}

// staysPut checks that updates, and a lost connection, disturb nothing, and that a cluster's text stays text.
func (b board) staysPut(page *rig.Page, p *rig.Pool, picked, other rig.Machine) {
	t := p.T
	page.Resize(1280, 400)
	page.Click(rowOf(picked) + " input")
	page.Press(kb.Tab + kb.Enter)
	page.Until(`document.activeElement.ariaLabel === "Scale down" && document.activeElement.closest("#menu")`)
	page.Press(kb.ArrowDown + kb.ArrowDown + kb.Enter)
	page.See("#plan", "Drain "+picked.Node, "The machines stay")
	page.Type("[name=reason]", "half typed")
	// Other scenarios add rows above this one, so the scroll is judged by what is in sight.
	inSight := "(box => box.bottom > 0 && box.top < innerHeight)(" + rig.Find(rowOf(picked)) + ".getBoundingClientRect())"
	state := `[document.activeElement.name, document.activeElement.value, dialog.open, ` + rig.Find(rowOf(picked)+" input") + `.checked, scrollY > 0, ` + inSight + `]`
	before := page.Eval(state)
	rig.Contains(t, before, "reason,half typed,true,true,true,true")
	p.PatchNode(other, `{"spec":{"unschedulable":true}}`)
	page.See(rowOf(other)+" td.node", "Cordoned")
	rig.Equal(t, "the page after an update", page.Eval(state), before)
	page.Press(kb.Escape)
	page.Until(`document.activeElement.dataset.menu === "` + string(picked.UID) + `"`)
	page.Resize(1280, 900)

	// An update that moves the row with the focus.
	page.Click("#pool-" + p.Name + " th.node button")
	page.Until(`location.search === "?sort=node"`)
	page.Eval(rig.Find(rowOf(picked)+" input") + ".focus()")
	first := rig.Find("#pool-"+p.Name+" tbody tr:has(input)") + ".dataset.name"
	for _, cordoned := range []rig.Machine{other, picked, other} {
		for _, m := range []rig.Machine{picked, other} {
			p.PatchNode(m, fmt.Sprintf(`{"spec":{"unschedulable":%t}}`, m.UID == cordoned.UID))
		}
		page.Until(fmt.Sprintf("%s === %q && %s.textContent === 'Cordoned'", first, cordoned.Node, rig.Find(rowOf(cordoned)+" td.node")))
		rig.Equal(t, "the focus", page.Eval("document.activeElement.value"), picked.UID)
	}
	page.Type("[name=q]", rig.PoolLabel+"="+p.Name)
	page.Until(`document.querySelectorAll("tbody tr").length === 2`)

	page.Click(rowOf(other) + " [data-menu]")
	page.Click("#menu" + named("Uncordon"))
	confirm(page, "Uncordon "+other.Node)
	rig.Equal(t, "cordoned", p.Node(other).Spec.Unschedulable, false)

	// The API server allows no markup in a label, so there it can only come by the filter.
	const markup = `<img src=x onerror="window.ran=1"><b id=injected>`
	p.PatchNode(other, fmt.Sprintf(`{"metadata":{"annotations":{"cluster-autoscaler.kubernetes.io/note":%q,"example.com/args":"--token=s3cret"}}}`, markup))
	rig.Must(p.API.CoreV1().Nodes().Patch(t.Context(), other.Node, types.StrategicMergePatchType,
		fmt.Appendf(nil, `{"status":{"nodeInfo":{"kubeletVersion":%q},"conditions":[{"type":"Marked","status":"False","message":%[1]q}]}}`, markup), metav1.PatchOptions{}, "status"))(t)
	page.See(rowOf(other)+" .version", markup)
	page.Click(rowOf(other) + " [data-menu]")
	page.Click("#menu" + named("Details"))
	page.See("#details", "note="+markup, "Marked: False"+markup, rig.PoolLabel+"="+p.Name)
	harm := `[window.ran, document.querySelectorAll("#injected, img[src=x]").length, document.body.textContent.includes("s3cret")]`
	rig.Equal(t, "what the markup did", page.Eval(harm), ",0,false")
	page.Go(b.path + "?q=" + url.QueryEscape("label="+markup))
	page.See("#nothing", "No machine matches", markup)
	rig.Equal(t, "what the markup did", page.Eval(harm), ",0,false")

	relay := rig.NewRelay(t, b.Origin)
	page = b.browser.Open(t, strings.Replace(b.Link, b.Origin, relay.Origin, 1))
	page.Go(b.path)
	page.Click(rowOf(picked) + " input")
	relay.Cut(true)
	page.See("#lost", "connection to the dashboard is lost")
	p.PatchNode(other, `{"spec":{"unschedulable":true}}`)
	relay.Cut(false)
	page.See(rowOf(other)+" td.node", "Cordoned")
	page.Until(`lost.hidden && ` + rig.Find(rowOf(picked)+" input") + `.checked`)
}

func (b board) poolLife(t *testing.T) {
	name := rig.Unique("a-pool-with-a-very-long-name-that-rancher-has-to-shorten-")
	b.Apply(t, "pools: [{name: "+name+", replicas: 1}]")
	p, card := b.Pool(t, name), "#pool-"+name
	page := b.open(t)

	page.See(card+" .drain", "drain off")
	page.Click(card + " .settings")
	page.Choose("#settings [name=drain]", "true")
	page.Type("#settings [name=drain-timeout]", "10m")
	confirm(page, "They apply at once")
	page.See(card+" .drain", "drain on, timeout 10m")
	p.Await("the policy's hook", func(m rig.Machine) bool { return strings.Contains(fmt.Sprint(m.Annotations), "nodeshed-policy") })

	page.Click(card + " .plus")
	confirm(page, "1 → 2", "Add 1 machine")
	page.See(card, "2 of 2 ready")
	p.Expect(rig.Outcome{Created: 1, Size: 1, Policy: true})
	for _, width := range []int64{390, 1280} {
		page.Resize(width, 900)
		rig.Equal(t, "the page's width", page.Eval("document.documentElement.scrollWidth <= innerWidth"), true)
	}

	// Minus picks the machine without pods, and says so.
	p.TakeStock()
	a := p.Apps(p.M[0])
	a.Deployment("web", 1)
	page.Until(rig.Find(rowOf(p.M[0])+" .pods") + `.textContent.trim() === "1"`)
	page.Click(card + " .minus")
	confirm(page, p.M[1].Name, "Picked: 0 pods to move", "2 → 1")
	page.See(rowOf(p.M[1]) + "[data-state=Deleted]")
	p.Expect(rig.Outcome{Gone: p.M[1:], Size: -1, Policy: true})

	page.Click(card + named("Delete pool"))
	page.See("#plan-notes", "Refused by capacity")
	page.Until(`document.getElementById("plan-options").compareDocumentPosition(document.getElementById("plan-waivers")) === Node.DOCUMENT_POSITION_FOLLOWING`)
	page.Click("[name=allow]")
	page.See("#plan-notes", "capacity is waived")
	look(page, "delete-pool")
	page.Until(`dialog.ariaBusy === "false" && document.getElementById("confirm").ariaDisabled === "true"`)
	form := url.Values{"action": {"delete-pool"}, "pool": {name}, "pool-uid": {string(p.Top().GetUID())}, "allow": {"capacity"}, "machine": {string(p.M[0].UID)}}
	status, body := b.Confirm(t, b.path, form)
	rig.Contains(t, fmt.Sprint(status, body), "400", "type "+name+" to go ahead")
	// A policy that changes under an open dialog is not confirmed with it.
	form.Set("confirm", name)
	p.Run("policy", name, "--disable-eviction").Want(t, 0)
	status, body = b.Post(t, b.path+"/run", form)
	rig.Contains(t, fmt.Sprint(status, body), "409", "changed since this plan was shown")
	page.Type("[name=confirm]", name)
	page.Click("#confirm")
	page.See("#plan-problem", "changed since this plan was shown")
	confirm(page, "Delete the pool and 1 machine", "budgets overridden")
	page.Until("!" + rig.Find(card))
	rig.Equal(t, "the pool's size, and its VMs destroyed", []int{p.Size(), len(p.Events("destroyed"))}, "[-1 2]")
}

func (b board) blockedDrain(t *testing.T) {
	a := blocked(t, b.Cluster)
	page := b.open(t)
	begin := func() {
		page.Go(b.path)
		page.Click(rowOf(a.M[0]) + " [data-menu]")
		page.Click("#menu" + named("Scale down"))
		confirm(page, "expected to block", "Can never be evicted", "Way out: turn on “Surge” below")
		page.See(rowOf(a.M[0])+" .trail", "blocked")
	}

	begin()
	page.Go("/")
	ours := `#running a[href*="` + a.M[0].Node + `-"]`
	page.See(ours, "Blocked", "will never allow this")
	page.See("#running li:first-child", "Blocked")
	page.Click(ours)
	page.See(".blocker", "will never allow this", a.NS+"/web")
	page.See(".blocker .remedies", "“Surge” moves it with no downtime", "“Delete the pods” takes them down")
	page.See("[aria-current=step]", "Draining")
	page.Click(".blocker" + named("Set a timeout"))
	page.Type("#edit [name=drain-timeout]", "2h")
	confirm(page)
	r := b.Removal(t, page.Eval(`location.pathname.split("/").pop()`))
	rig.Equal(t, "the timeout", fmt.Sprint(r.Get().Spec.Drain.Timeout.Duration, r.Get().Spec.Drain.OnTimeout), "2h0m0scancel")
	page.Click(".blocker" + named("Cancel removal"))
	confirm(page, "given back")
	page.See("#title", "Cancelled")
	r.End(v1.PhaseCancelled)
	a.Expect(rig.Outcome{})

	begin()
	fewest := a.WatchReady("web")
	page.Click(rowOf(a.M[0]) + " .trail a")
	page.Click(".blocker" + named("Surge"))
	confirm(page, "adds a replica")
	page.See("#title", "Succeeded")
	page.See("#history", "Cancelled")
	a.Expect(rig.Removed(a.M[0]))
	rig.Equal(t, "fewest ready pods", fewest(), 1)

	// The pod is now on the other machine, with nowhere to go but past its budget.
	page.Go(b.path)
	page.Click(rowOf(a.M[1]) + " [data-menu]")
	page.Click("#menu" + named("Replace"))
	page.Choose("#plan [name=disable-eviction]", "true")
	page.See("#plan-notes", "override budget "+a.NS+"/web")
	page.Choose("#plan [name=disable-eviction]", "")
	page.See("#plan-notes", "expected to block")
	page.Click("[name=allow]")
	confirm(page, "a new one comes back", "capacity is waived")
	page.Click(rowOf(a.M[1]) + " .trail a")
	page.Click(".blocker" + named("Delete the pods"))
	confirm(page, "past their budgets", a.NS+"/web")
	page.See("#outcome", "replaced "+a.M[1].Node)
	a.Expect(rig.Outcome{Gone: a.M, Created: 1, Size: -1})
}

func (b board) notOnOffer(t *testing.T) {
	custom := b.Cluster
	custom.Name, custom.Kind = rig.Unique("custom"), "RancherCustom"
	custom.Apply(t, "pools: [{name: "+custom.Name+", roles: [etcd, control-plane, worker], replicas: 1}]")
	servers, base := b.Pool(t, "servers"), b.Pool(t, "base")
	off := func(page *rig.Page, where, label, why string) {
		t.Helper()
		page.See(where+" .offer:has("+named(label)+"[aria-disabled=true]) .why", why)
	}
	removeForm := func(m rig.Machine) url.Values {
		return url.Values{"action": {"remove"}, "machine": {string(m.UID)}, "confirm": {b.Name}, "allow": {"single-etcd"}}
	}

	page := b.open(t)
	page.See("#pool-servers:has(.minus[aria-disabled=true]) .why", "Remove one machine", "destroys cluster")
	page.Click(rowOf(servers.M[0]) + " [data-menu]")
	off(page, "#menu", "Scale down", "destroys cluster")
	off(page, "#menu", "Replace", "destroys cluster")
	status, body := b.Confirm(t, b.path, removeForm(servers.M[0]))
	rig.Contains(t, fmt.Sprint(status, body), "409", "Refused by last-etcd")

	page.Go("/clusters/" + b.Namespace + "/" + custom.Name)
	page.See("#fixed", "custom cluster")
	page.Click("tbody input")
	off(page, "#bulk", "Scale down", "custom cluster")
	rig.Equal(t, "steppers", page.Eval(`document.querySelectorAll(".minus").length`), 0)
	page.Go("/clusters/" + b.Namespace + "/nowhere")
	page.See("#problem", `No cluster is named "nowhere"`)

	reader := rig.Unique("reader")
	sandbox.Kubectl(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader},
		rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]}`, "apply", "--validate=false", "-n", b.Namespace, "-f", "-").Want(t, 0)
	sandbox.Kubectl("", "create", "rolebinding", "reader", "-n", b.Namespace, "--role=reader", "--user="+reader).Want(t, 0)
	rig.Eventually(t, "the role", func() error {
		return rig.Unless(sandbox.Nodeshed("get", "pools", "-n", b.Namespace, "--as", reader).Code == 0, "it is not in force")
	})
	for why, flag := range map[string]string{"you may not create noderemovals": "--as=" + reader, "--read-only": "--read-only"} {
		limited := b
		limited.Dashboard = sandbox.StartDashboard(t, "-n", b.Namespace, flag)
		page := limited.open(t)
		page.See("#off", why)
		page.Click(rowOf(base.M[0]) + " input")
		for _, label := range []string{"Scale down", "Replace", "Drain"} {
			off(page, "#bulk", label, why)
		}
		off(page, "#bulk", "Uncordon", map[bool]string{true: why, false: "not cordoned"}[flag == why])
		rig.Equal(t, "buttons that are on", page.Eval(`document.querySelectorAll("[data-dialog]:not([aria-disabled=true])").length`), 0)
		form := removeForm(base.M[0])
		form.Set("action", "drain")
		status, _ := limited.Confirm(t, b.path, form)
		rig.Equal(t, "the status of a direct POST", status, http.StatusForbidden)
		limited.Stop()
	}
	rig.Equal(t, "removals", append(removalsOf(t, b.Cluster, "servers"), removalsOf(t, b.Cluster, "base")...), "[]")
	servers.Expect(rig.Outcome{})

	resp := rig.Must(http.Get(b.Origin + b.path))(t) //nolint:bodyclose // on the next line
	rig.Check(t, resp.Body.Close())
	rig.Equal(t, "the status without the cookie", resp.StatusCode, http.StatusUnauthorized)
}
