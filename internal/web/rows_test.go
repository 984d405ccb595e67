package web

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/plan"
)

func TestFilteringAndSorting(t *testing.T) {
	rows := []row{
		{label: "web-10", pool: "web", created: 1, state: badge{text: "Active"}, usage: plan.Usage{Pods: 2}},
		{label: "web-9", pool: "web", created: 3, state: badge{text: "Draining"}, usage: plan.Usage{Pods: 11}},
		{label: "db-1", pool: "db", created: 2, state: badge{text: "Active"}, usage: plan.Usage{Pods: 2}},
	}
	for _, c := range []struct{ filter, order, want string }{
		{"", "", "db-1 web-9 web-10"},
		{"", "nonsense", "db-1 web-9 web-10"},
		{"", "-pods", "web-9 db-1 web-10"},
		{"", "age", "web-9 db-1 web-10"},
		{"  WEB active ", "", "web-10"},
		{"zone=a", "", ""},
	} {
		var got []string
		for _, r := range sorted(filtered(&clusterView{}, slices.Clone(rows), c.filter), c.order) {
			got = append(got, r.label)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestBlockedRemovalsComeFirst(t *testing.T) {
	removal := func(name string, age, blockedFor time.Duration, phase v1.Phase) v1.NodeRemoval {
		r := v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(time.Now().Add(-age))}, Status: v1.NodeRemovalStatus{Phase: phase}}
		if blockedFor > 0 {
			r.Status.Machines = []v1.MachineStatus{{Blockers: []v1.Blocker{{Since: metav1.NewTime(time.Now().Add(-blockedFor))}}}}
		}
		return r
	}
	running, ended := byProgress([]v1.NodeRemoval{removal("older", 2*time.Hour, 0, v1.PhaseRunning), removal("newer", time.Hour, 0, v1.PhasePending),
		removal("blocked", 3*time.Hour, time.Hour, v1.PhaseRunning), removal("done", time.Minute, 0, v1.PhaseSucceeded)})
	if got := fmt.Sprint(running[0].Name, ",", running[1].Name, ",", running[2].Name, ",", ended[0].Name); got != "blocked,newer,older,done" {
		t.Errorf("got %s", got)
	}
}

func TestAFormKeepsItsFirstProblem(t *testing.T) {
	for query, says := range map[string]string{
		"drain=true&drain-timeout=+1H+30m+&on-timeout=proceed&allow=capacity": "",
		"drain-timeout=5&grace-period=x":                                      "Timeout: give a unit",
		"on-timeout=explode":                                                  "cannot follow a timeout",
		"allow=last-etcd":                                                     "cannot be waived",
		"surge=maybe":                                                         "true or false",
	} {
		values, _ := url.ParseQuery(query)
		f := &form{Values: values}
		drain := f.drain()
		if f.waivers(); says == "" && (f.problem != nil || drainFields(drain).Encode() != "drain=true&drain-timeout=1h30m&on-timeout=proceed") {
			t.Errorf("%s: got %v and %v", query, drainFields(drain), f.problem)
		} else if says != "" && !strings.Contains(fmt.Sprint(f.problem), says) {
			t.Errorf("%s: got %v, want %q", query, f.problem, says)
		}
	}
}
