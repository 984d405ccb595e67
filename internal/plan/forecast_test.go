package plan

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestForecast(t *testing.T) {
	web := func(options ...func(*corev1.Pod)) *corev1.Pod { return build.Pod("web-1", "w-1", options...) }
	// peer keeps the workload up.
	peer := build.Pod("web-9", "w-3")
	single := append(build.Deployment("web", 1), web(), build.Budget("web", 1, 1, 1))
	emptyDir := func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}
	for _, c := range []struct {
		name              string
		objects           objects
		drain             v1.DrainSettings
		change            func(*fixture)
		want, says, warns string
		blocked           bool
	}{
		{name: "grouped by Deployment", objects: append(build.Deployment("web", 3), web(), build.Pod("web-2", "w-2"), build.Pod("web-3", "w-3")), want: "Moves 2 web"},
		{name: "a DaemonSet", objects: objects{web(build.OwnedBy("DaemonSet"))}, want: "Stays 1 web"},
		{name: "no controller", objects: objects{web(build.Bare)}, want: "Lost 1 web-1", says: "no controller"},
		{name: "a finished pod loses nothing", objects: objects{web(build.Bare, build.InPhase(corev1.PodSucceeded))}, want: "Moves 1 web-1"},
		{name: "emptyDir", objects: objects{web(emptyDir)}, want: "Lost 1 web-rs", says: "emptyDir"},
		{name: "a local volume", objects: append(build.Volume("data", build.Only(corev1.LabelHostname, "w-1")), web(build.Mounts("data"))), want: "Lost 1 web-rs", says: "local volume data"},
		{name: "a network volume", objects: append(build.Volume("data"), web(build.Mounts("data")), peer), want: "Moves 1 web-rs"},
		{name: "a budget is counted across targets", objects: objects{web(), build.Pod("web-2", "w-2"), build.Budget("web", 2, 3, 3)},
			want: "Waits 1 web-rs, Moves 1 web-rs", says: "budget shop/web allows 1 at a time"},
		{name: "a budget with room for both", objects: objects{web(), build.Pod("web-2", "w-2"), build.Budget("web", 1, 3, 3)}, want: "Moves 2 web-rs"},
		{name: "replaced pods use a budget first", objects: objects{web(build.Bare), build.Pod("web-2", "w-2"), build.Budget("web", 2, 3, 3)}, want: "Lost 1 web-1, Moves 1 web-rs"},
		{name: "a budget short of healthy pods", objects: objects{web(), build.Budget("web", 2, 2, 3)}, want: "Blocked 1 web-rs", says: "needs 2 healthy and has 2 of 3", blocked: true},
		{name: "one replica under minAvailable 1", objects: single, want: "Never 1 web", says: "budget shop/web will never allow this", blocked: true},
		{name: "surge is offered", objects: single, want: "Never 1 web", says: "--surge", blocked: true},
		{name: "surge moves it", objects: single, drain: v1.DrainSettings{Surge: new(true)}, want: "Moves 1 web", says: "surge of 1 replica"},
		{name: "surge is declined", objects: objects{web(build.OwnedBy("StatefulSet")), build.Budget("web", 1, 1, 1)}, drain: v1.DrainSettings{Surge: new(true)},
			want: "Never 1 web", says: "no surge", blocked: true},
		{name: "a timeout ends the block", objects: single, drain: v1.DrainSettings{Timeout: &metav1.Duration{Duration: time.Minute}, OnTimeout: v1.OnTimeoutDeletePods},
			want: "Never 1 web", says: "after 1m: delete-pods", blocked: true},
		{name: "eviction disabled", objects: single, drain: v1.DrainSettings{DisableEviction: new(true)}, want: "GoesDown 1 web", says: "past budget shop/web", warns: "override budget shop/web"},
		{name: "drain off", objects: single, drain: v1.DrainSettings{Enabled: new(false)}, want: "GoesDown 1 web", says: "goes down with the machine, past budget shop/web", warns: "override budget shop/web"},
		{name: "two budgets", objects: objects{web(), build.Budget("web", 0, 1, 1), build.Budget("", 0, 1, 1, build.ForAll)}, want: "Never 1 web-rs", says: "shop/all and shop/web", blocked: true},
		{name: "all replicas crash", objects: objects{web(build.Unready), build.Budget("web", 1, 0, 2)}, want: "Blocked 1 web-rs", says: "unhealthyPodEvictionPolicy", blocked: true},
		{name: "pinned by nodeName", objects: objects{web(build.Pinned), peer}, want: "Stays 1 web-rs", warns: "pinned to this node"},
		{name: "not safe to evict", objects: objects{web(build.Annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")), peer}, want: "Moves 1 web-rs", warns: "safe-to-evict=false"},
		{name: "tolerates the cordon", objects: objects{web(build.ToleratesAll), peer}, want: "Moves 1 web-rs", warns: "tolerates the cordon"},
		{name: "budgets hold on an unreachable node", objects: append(objects{build.Node("w-1", build.Unreachable)}, single...), want: "Never 1 web", warns: "w-1 is unreachable", blocked: true},
		{name: "left to complete", objects: objects{web()}, want: "Waits 1 web-rs", says: "rule jobs", change: func(s *fixture) {
			s.machine("w-1").DrainRules = []fleet.DrainRule{{Name: "rule jobs", Await: true, Matches: func(_, _ labels.Set) bool { return true }}}
		}},
		{name: "the gravest comes first", blocked: true, want: "Never 1 web, Lost 1 c-1, GoesDown 1 b-rs, Stays 1 a",
			objects: append(objects{build.Pod("a-1", "w-1", build.OwnedBy("DaemonSet")), build.Pod("b-1", "w-1"), build.Pod("c-1", "w-1", build.Bare)}, single...)},
		{name: "the cluster cannot be read", objects: single, change: func(s *fixture) { s.Workload = nil }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newFixture("w-1 w-2 w-3 w-4", "w-1 w-2", c.objects, c.change)
			s.Spec.Drain = c.drain
			p := Make(s.Input)
			var rows []string
			said := ""
			for _, w := range p.Workloads {
				rows, said = append(rows, fmt.Sprint(w.Verdict, " ", w.Count, " ", w.Name)), said+w.Reason+"\n"+w.Remedy+"\n"
			}
			if got := strings.Join(rows, ", "); got != c.want || !strings.Contains(said, c.says) {
				t.Errorf("got %q saying %q, want %q saying %q", got, said, c.want, c.says)
			}
			if p.Blocked != c.blocked || p.PodsChecked != (s.Workload != nil) {
				t.Errorf("blocked is %t and podsChecked %t", p.Blocked, p.PodsChecked)
			}
			expectWarning(t, p, c.warns)
			expectRefusal(t, p, "", "")
		})
	}
}

func TestBoundedPlanDoesNotGrowWithThePods(t *testing.T) {
	const pods, mostBytes = 10_000, 64 << 10
	for name, apps := range map[string]int{"one workload": 1, "many workloads": 1000} {
		t.Run(name, func(t *testing.T) {
			var all objects
			for i := range pods {
				all = append(all, build.Pod(fmt.Sprintf("app%d-%d", i%apps, i), "w-1", build.ToleratesAll))
			}
			// The node that stays takes no pod, so that all of a workload's have one verdict.
			all = append(all, build.Node("w-2", func(n *corev1.Node) { delete(n.Status.Allocatable, "pods") }))
			full := Make(newFixture("w-1 w-2", "w-1", all, nil).Input)
			p := Bounded(full)
			if data, err := json.Marshal(p); err != nil || len(data) > mostBytes {
				t.Errorf("the plan takes %d bytes (%v)", len(data), err)
			}
			if len(p.Workloads)+int(p.MoreWorkloads) != apps || int(p.Workloads[0].Count) != pods/apps || len(p.Downtime)+int(p.MoreDowntime) != apps || p.Machines[0].Pods != pods || len(p.Refusals) == 0 {
				t.Errorf("the counts or the refusal were lost: %d workloads and %d more, the first %+v", len(p.Workloads), p.MoreWorkloads, p.Workloads[0])
			}
			if len(full.Workloads) != apps || len(full.Workloads[0].Pods) != pods/apps {
				t.Error("the full plan was cut too")
			}
		})
	}
}
