package forecast

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

type calls = map[v1.Verdict]int

func TestEachRuleCanFail(t *testing.T) {
	web, pinned := &workload{Name: "web", Kind: deployment}, &workload{Name: "db", Kind: statefulSet, Volume: local}
	one := func(f fate) trial { return trial{scenario: &scenario{}, fates: []fate{f}} }
	stall := func(blocked bool, maxParallel int, emptied ...string) trial {
		return trial{scenario: &scenario{MaxParallel: maxParallel}, plan: v1.Plan{Blocked: blocked}, stalled: true, emptiedByKubectl: emptied,
			targets: []string{"a", "b"}, after: &view{pods: []corev1.Pod{{Spec: corev1.PodSpec{NodeName: "a"}}, {Spec: corev1.PodSpec{NodeName: "b"}}}}}
	}
	for name, c := range map[string]struct {
		trial
		broken string
	}{
		"moves":                     {one(fate{workload: web, called: calls{"Moves": 1}, onTargets: 1, placed: 1}), ""},
		"left out of the plan":      {one(fate{workload: web, onTargets: 1}), "0 in the plan"},
		"moves, and is Pending":     {one(fate{workload: web, called: calls{"Moves": 1, "Unschedulable": 1}, onTargets: 2, pending: 2}), "1 forecast to move"},
		"Pending as foreseen":       {one(fate{workload: web, called: calls{"Unknown": 1, "Unschedulable": 1}, onTargets: 2, pending: 2}), ""},
		"lost for its emptyDir":     {one(fate{workload: web, called: calls{"Lost": 1}, onTargets: 1, pending: 1}), "1 forecast to move"},
		"lost for its volume":       {one(fate{workload: pinned, called: calls{"Lost": 1}, onTargets: 1, pending: 1}), ""},
		"blocked, and left":         {one(fate{workload: web, called: calls{"Blocked": 1}, onTargets: 1, pending: 1}), ""},
		"blocked, beside a Pending": {one(fate{workload: web, called: calls{"Moves": 1, "Blocked": 1}, onTargets: 2, stayed: 1, pending: 1}), "1 forecast to move"},
		"down":                      {one(fate{workload: web, wentDown: true}), "no ready pod"},
		"down as foreseen":          {one(fate{workload: web, wentDown: true, calledDown: true}), ""},
		"a stall":                   {stall(false, 0), "not blocked"},
		"a stall as foreseen":       {stall(true, 0), ""},
		"kubectl empties one":       {stall(true, 0, "b"), "kubectl"},
		"one that awaits its turn":  {stall(true, 1, "b"), ""},
		"kubectl empties both":      {stall(true, 1, "a", "b"), "kubectl"},
	} {
		if got := strings.Join(c.mismatches(), "\n"); (got == "") != (c.broken == "") || !strings.Contains(got, c.broken) {
			t.Errorf("%s: got %q, want %q", name, got, c.broken)
		}
	}
}

func TestDoubtedPodsAreCountedByWhatBecameOfThem(t *testing.T) {
	f := fate{workload: &workload{}, called: calls{"Moves": 1, "Never": 1, "Unschedulable": 3, "Unknown": 1}, onTargets: 6, stayed: 2, pending: 1, placed: 3}
	unschedulable, unknown := f.doubted()
	rig.Equal(t, "Unschedulable", unschedulable, outcome{pending: 1, stayed: 1, placed: 1})
	rig.Equal(t, "Unknown", unknown, outcome{placed: 1})
}

func TestGapsAreInOrderOfTime(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	rig.Equal(t, "gaps", gaps([]time.Time{at(7), at(0), at(6)}), "[6s 1s]")
}
