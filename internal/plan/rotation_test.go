package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

// paced takes the two limits as typed, with - for one that is unset.
func paced(limits string) *v1.NodeRotationSpec {
	var given []*intstr.IntOrString
	for limit := range strings.FieldsSeq(limits) {
		if given = append(given, nil); limit != "-" {
			given[len(given)-1] = new(intstr.Parse(limit))
		}
	}
	return &v1.NodeRotationSpec{Pace: v1.Pace{MaxSurge: given[0], MaxUnavailable: given[1]}}
}

// order has a | between batches, and a ! after each machine that is deleted first.
func order(p *v1.Plan) (words string) {
	for i, m := range p.Machines {
		if i > 0 {
			words += map[bool]string{true: " ", false: " | "}[m.Batch == p.Machines[i-1].Batch]
		}
		words += m.Node + map[bool]string{true: "!"}[m.DeletedFirst]
	}
	return words
}

func governed(spec v1.PoolPolicySpec) func(*fixture) {
	return func(s *fixture) { s.Policies = []v1.PoolPolicy{build.Policy("p", spec)} }
}

func TestTheBatchesOfARotation(t *testing.T) {
	const workers = "w-1 w-2 w-3 w-4"
	zoned := objects{build.Node("w-1", build.InZone("a")), build.Node("w-2", build.InZone("b")), build.Node("w-3", build.InZone("a")), build.Node("w-4", build.InZone("b"))}
	checked := governed(v1.PoolPolicySpec{Checks: []v1.Check{{Name: "c", APIVersion: "v1", Kind: "Node", Expression: "true"}}})
	for name, c := range map[string]struct {
		pace, want string
		objects    objects
		change     func(*fixture)
		refusal    v1.Guard
	}{
		"the default":                     {pace: "- -", want: "w-1 | w-2 | w-3 | w-4"},
		"a surge is rounded up":           {pace: "30% -", want: "w-1 w-2 | w-3 w-4"},
		"unavailable is rounded down":     {pace: "1 49%", want: "w-1 w-2! | w-3 w-4!"},
		"fixed hardware":                  {pace: "0 -", want: "w-1! | w-2! | w-3! | w-4!"},
		"a percentage never stops it":     {pace: "0 10%", want: "w-1! | w-2! | w-3! | w-4!"},
		"zone after zone":                 {pace: "3 -", objects: zoned, want: "w-1 w-3 | w-2 w-4"},
		"the unhealthy first":             {pace: "2 -", objects: objects{build.Node("w-3", build.Unreachable)}, want: "w-3 | w-1 w-2 | w-4"},
		"the policy's pace":               {pace: "- -", change: governed(v1.PoolPolicySpec{Pace: paced("4 -").Pace}), want: workers},
		"the pool's maximum":              {pace: "3 -", change: governed(v1.PoolPolicySpec{MaxSize: new(int32(6))}), want: "w-1 w-2 | w-3 w-4"},
		"checks take one at a time":       {pace: "4 -", change: checked, want: "w-1 | w-2 | w-3 | w-4"},
		"a pool at its maximum":           {pace: "- -", change: governed(v1.PoolPolicySpec{MaxSize: new(int32(4))}), refusal: v1.GuardPoolMaximum},
		"both limits are 0":               {pace: "0 0", refusal: v1.GuardInvalid},
		"the platform is rolling it out":  {pace: "- -", change: func(s *fixture) { s.Cluster.Pool("w").RollingOut = true }, refusal: v1.GuardRollout},
		"a machine is in another removal": {pace: "- -", change: inFlight(v1.ActionDrain, "w-2"), refusal: v1.GuardInProgress},
	} {
		t.Run(name, func(t *testing.T) {
			p := Rotate(newFixture(workers, workers, c.objects, c.change).Input, paced(c.pace), nil)
			if expectRefusal(t, p, c.refusal, ""); c.refusal == "" && order(p) != c.want {
				t.Errorf("got %s, want %s", order(p), c.want)
			}
		})
	}
}

func TestAClusterRotatesItsControlPlaneFirstAndOneAtATime(t *testing.T) {
	const all = "w-1 w-2 cp-1 cp-2 cp-3"
	p := Rotate(newFixture(all, all, nil, nil).Input, paced("2 -"), nil)
	if expectRefusal(t, p, "", ""); order(p) != "cp-1 | cp-2 | cp-3 | w-1 w-2" {
		t.Errorf("got %s", order(p))
	}
}

func TestARotationsForecastCountsTheNewNodes(t *testing.T) {
	full := func(n int) *corev1.Pod {
		return web(n, build.Requests(corev1.ResourceCPU, build.Node("w-1").Status.Allocatable.Cpu().String()))
	}
	in := newFixture("w-1 w-2", "w-1 w-2", append(build.Deployment("web", 2), full(1), full(2)), nil).Input
	expectRefusal(t, Rotate(in, paced("1 0"), nil), "", "")
	expectRefusal(t, Rotate(in, paced("0 1"), nil), v1.GuardCapacity, "")
}

func TestWhichMachinesARotationTakes(t *testing.T) {
	s := newFixture("w-1 w-2 w-3 x-1", "", objects{build.Node("w-2", build.InZone("b"))}, inFlight(v1.ActionRemove, "w-3"))
	s.Now = time.Unix(1e6, 0)
	for _, m := range s.Cluster.Machines {
		m.Created = s.Now.Add(-time.Hour)
	}
	s.machine("w-1").Outdated, s.machine("x-1").Created = true, s.Now.Add(-48*time.Hour)
	for want, spec := range map[string]v1.NodeRotationSpec{
		"[w-1 w-2 x-1]": {},
		"[w-1 w-2]":     {Pools: []string{"W"}},
		"[w-1]":         {Outdated: true},
		"[x-1]":         {OlderThan: &metav1.Duration{Duration: 24 * time.Hour}},
		"[w-2]":         {NodeSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelTopologyZone: "b"}}},
	} {
		machines, err := RotationTargets(s.Input, &spec)
		var nodes []string
		for _, m := range machines {
			nodes = append(nodes, m.Node)
		}
		if fmt.Sprint(nodes) != want || err != nil {
			t.Errorf("got %v and %v, want %s", nodes, err, want)
		}
	}
}
