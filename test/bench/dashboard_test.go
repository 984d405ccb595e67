package bench

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nodeshed/nodeshed/test/rig"
)

// painted is a script that waits until a condition holds and its frame is drawn, and then reads a clock in milliseconds.
func painted(condition, clock string) string {
	return fmt.Sprintf(`new Promise((done) => {
		const look = () => (%s) ? setTimeout(() => done(%s)) : requestAnimationFrame(look);
		requestAnimationFrame(look);
	})`, condition, clock)
}

func milliseconds(b *testing.B, s string) time.Duration {
	return time.Duration(rig.Must(strconv.ParseFloat(s, 64))(b) * float64(time.Millisecond))
}

func (l large) timeTheDashboard(b *testing.B) {
	page := rig.NewBrowser(b).Open(b, l.StartDashboard(b).Link)
	usable := painted(fmt.Sprintf(`connection.textContent === "Live" && document.querySelectorAll("td.cpu[data-fill]").length === %d`, *machines), "performance.now()")
	var visits, listings []time.Duration
	for range 1 + runs {
		began := time.Now()
		l.Kubectl("", "get", "machines.machine.sapcloud.io", "-n", l.Namespace).Want(b, 0)
		listings = append(listings, time.Since(began))
		page.Load("/clusters/" + l.Namespace + "/" + l.Name)
		visits = append(visits, milliseconds(b, page.Eval(usable)))
	}
	b.Logf("visits: %v, the first of which also connects to the workload cluster; kubectl get machines: %v", visits, median(listings))
	b.ReportMetric(ratio(median(visits), median(listings)), "visit/kubectl")
	atMost(b, "seconds-until-usable", slices.Max(visits).Seconds(), 1)

	// From before the write until the page has drawn it: a node's change, and then a pool's.
	var changes, writes []time.Duration
	change := func(shown string, write func()) {
		page.Eval("(window.seen = " + painted(shown, "Date.now()") + ", 0)")
		began := time.Now()
		write()
		writes = append(writes, time.Since(began))
		changes = append(changes, milliseconds(b, page.Eval("window.seen"))-time.Duration(began.UnixNano()))
	}
	for _, p := range l.pools {
		p = l.Pool(b, p.Name)
		m := p.M[len(p.M)-1]
		for state, cordoned := range []bool{true, false} {
			change(fmt.Sprintf("%s.textContent === %q", rig.Find(`tr[data-name="`+m.Node+`"] td.node`), []string{"Cordoned", "Ready"}[state]),
				func() { p.PatchNode(m, fmt.Sprintf(`{"spec":{"unschedulable":%t}}`, cordoned)) })
		}
		for _, paused := range []bool{true, false} {
			change(fmt.Sprintf(`(%s.ariaDisabled === "true") === %t`, rig.Find("#pool-"+p.Name+" .minus"), paused),
				func() { p.Patch(b, rig.DeploymentKind, p.Name, fmt.Sprintf(`{"spec":{"paused":%t}}`, paused)) })
		}
	}
	b.Logf("%d changes: median %v, slowest %v; the write alone: median %v", len(changes), median(changes), slices.Max(changes), median(writes))
	atMost(b, "ms-until-a-change-shows", float64(slices.Max(changes).Milliseconds()), 300)
}
