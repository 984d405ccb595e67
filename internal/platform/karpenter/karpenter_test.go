package karpenter

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/plain"
)

func read[T any](t *testing.T, text string) *T {
	t.Helper()
	var value T
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return &value
}

func TestBudgets(t *testing.T) {
	monday := time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)
	const office = `{nodes: "0", schedule: "0 9 * * mon-fri", duration: 8h}`
	for budgets, want := range map[string]string{
		`[{nodes: 10%}]`:                                       "2 00:00",
		`[{nodes: "5"}, {nodes: 20%}]`:                         "3 00:00",
		`[{nodes: "5"}, ` + office + `]`:                       "0 17:00",
		`[{nodes: "0", reasons: [Drifted]}]`:                   "none",
		`[{nodes: "1", schedule: "every day"}]`:                "0 00:00",
		`[{nodes: "0", schedule: "0 22 * * *", duration: 8h}]`: fmt.Sprint(math.MaxInt32, " 00:00"),
	} {
		got := "none"
		if budget := nodeBudget(*read[[]Budget](t, budgets)); budget != nil {
			// The schedule is in UTC, wherever nodeshed runs.
			allowed, until := budget(monday.In(time.FixedZone("far", 13*3600)), 11)
			got = fmt.Sprint(allowed, " ", until.UTC().Format("15:04"))
		}
		if got != want {
			t.Errorf("%s allows %s, want %s", budgets, got, want)
		}
	}
}

func TestWhichPodsADynamicPoolMayAddANodeFor(t *testing.T) {
	const pool = `{metadata: {name: web}, status: {resources: {cpu: "8"}}, spec: {limits: {cpu: %s, example.com/gpu: 0}, template: {metadata: {labels: {team: shop}},
		spec: {taints: [{key: web, effect: NoSchedule}], requirements: [{key: topology.kubernetes.io/zone, operator: In, values: [a, b]}]}}}}`
	const tolerates = `tolerations: [{key: web, operator: Exists}], `
	affinity := func(term string) string {
		return tolerates + `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [` + term + `]}]}}}`
	}
	for spec, want := range map[string]bool{
		``:                                       false,
		tolerates:                                true,
		tolerates + `nodeSelector: {team: shop}`: true,
		tolerates + `nodeSelector: {team: data}`: false,
		tolerates + `nodeSelector: {disk: ssd}`:  false,
		tolerates + `nodeSelector: {karpenter.sh/nodepool: other}`:                false,
		tolerates + `nodeSelector: {kubernetes.io/arch: arm64}`:                   true,
		tolerates + `nodeSelector: {kubernetes.io/hostname: n1}`:                  false,
		affinity(`{key: topology.kubernetes.io/zone, operator: In, values: [b]}`): true,
		affinity(`{key: topology.kubernetes.io/zone, operator: In, values: [c]}`): false,
		affinity(`{key: team, operator: DoesNotExist}`):                           false,
	} {
		pod := read[corev1.Pod](t, "{spec: {"+spec+"}}")
		if got := mayAddNodeFor(read[NodePool](t, fmt.Sprintf(pool, "100")), pod, nil); got != want {
			t.Errorf("%s: got %t", spec, got)
		}
		if mayAddNodeFor(read[NodePool](t, fmt.Sprintf(pool, `"8"`)), pod, nil) {
			t.Errorf("%s: a pool at its limit adds a node", spec)
		}
	}
}

func claim(name, status string) NodeClaim {
	c := NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{plain.KarpenterPoolLabel: "web"}}}
	if status != "unlaunched" {
		c.Status.ProviderID = "vm://" + name
	}
	if status == "deleting" {
		c.DeletionTimestamp = new(metav1.Unix(1, 0))
	}
	if status == "disrupted" {
		c.Status.Conditions = []metav1.Condition{{Type: "DisruptionReason", Status: metav1.ConditionTrue}}
	}
	return c
}

func TestWhatACommitWaitsForAndLowers(t *testing.T) {
	fenced := note{UID: "r", Fence: new(int32(2)), Deleting: []types.UID{"c"}}
	lowered, replacing := fenced, fenced
	lowered.Lowered, replacing.Fence = 1, nil
	for name, c := range map[string]struct {
		size, counted int32
		third         string
		note          note
		want          string
	}{
		"a steady pool":               {3, 3, "running", note{}, "steady, 0 due"},
		"a count that is behind":      {3, 2, "running", note{}, "unsteady, 0 due"},
		"a scale-down on its way":     {2, 3, "running", note{}, "unsteady, 0 due"},
		"a scale-up on its way":       {4, 3, "running", note{}, "unsteady, 0 due"},
		"a claim without a VM":        {3, 3, "unlaunched", note{}, "unsteady, 0 due"},
		"a disruption":                {3, 3, "disrupted", note{}, "unsteady, 0 due"},
		"noted and not deleted":       {3, 3, "running", fenced, "steady, 0 due"},
		"deleted":                     {3, 3, "deleting", fenced, "begun, 1 due, uncounted"},
		"deleted and counted":         {3, 2, "deleting", fenced, "begun, 1 due"},
		"gone":                        {3, 2, "", fenced, "begun, 1 due"},
		"lowered, and raised by some": {3, 2, "", lowered, "begun, 0 due"},
		"lowered by someone else":     {2, 2, "", fenced, "begun, 0 due"},
		"replaced":                    {3, 2, "", replacing, "begun, 0 due"},
	} {
		stored, _ := json.Marshal(c.note)
		pool := &livePool{pool: &NodePool{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{commitAnnotation: string(stored)}},
			Spec: PoolSpec{Replicas: &c.size}, Status: PoolStatus{Nodes: c.counted}}, claims: []*NodeClaim{new(claim("a", "")), new(claim("b", ""))}}
		if c.third != "" {
			pool.claims = append(pool.claims, new(claim("c", c.third)))
		}
		commit := newCommit(&fleet.Commit{Removal: fleet.Owner{UID: "r"}, Shrink: true}, pool)
		got := map[bool]string{true: "unsteady", false: "steady"}[commit.unsteady().Waiting()]
		if commit.begun() {
			got = "begun"
		}
		got += fmt.Sprintf(", %d due", commit.due())
		if wait, _ := commit.awaitCounted(t.Context()); wait.Waiting() {
			got += ", uncounted"
		}
		if got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestTheOwnersLimitShowsBehindAFence(t *testing.T) {
	const fence = `metadata: {annotations: {nodeshed.io/commit: '{"uid":"r","fence":2,"limit":10}'}}, `
	for pool, want := range map[string]string{
		`spec: {}`:                             "",
		`spec: {limits: {nodes: "5"}}`:         `"5"`,
		fence + `spec: {limits: {nodes: "2"}}`: `10`,
		fence + `spec: {limits: {nodes: 7}}`:   `7`,
		fence + `spec: {}`:                     "",
	} {
		if got := string(ownersLimit(read[NodePool](t, "{"+pool+"}"))); got != want {
			t.Errorf("%s has the limit %q, want %q", pool, got, want)
		}
	}
}

func TestKarpentersNodesStandBesideOthers(t *testing.T) {
	node := func(name, label string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{label: "web"}}, Spec: corev1.NodeSpec{ProviderID: "vm://" + name}}
	}
	c := plain.ClusterOf(fleet.Key{}, []*corev1.Node{node("system", "eks.amazonaws.com/nodegroup")})
	addTo(c, []NodePool{*read[NodePool](t, "{metadata: {name: web}}")}, []NodeClaim{claim("a", "unlaunched")})
	var got []string
	for _, m := range c.Machines {
		got = append(got, fmt.Sprint(m.Name, " ", m.Pool, " ", c.Pool(m.Pool).Change.Supported()))
	}
	if want := "[a web true system nodegroup.web false]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestWhatKeepsAStaticPoolFromShrinking(t *testing.T) {
	stray := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "stray", Labels: map[string]string{plain.KarpenterPoolLabel: "web"}}}
	for want, c := range map[string]struct {
		spec, claim string
		nodes       []*corev1.Node
	}{
		"":                      {spec: "replicas: 1, limits: {nodes: 1}"},
		"has not launched":      {spec: "replicas: 1", claim: "unlaunched"},
		"below its size of 2":   {spec: "replicas: 2, limits: {nodes: 1}"},
		"counts node stray":     {spec: "replicas: 1", nodes: []*corev1.Node{stray}},
		"is already disrupting": {spec: "replicas: 1", claim: "disrupted"},
	} {
		cluster := plain.ClusterOf(fleet.Key{}, c.nodes)
		addTo(cluster, []NodePool{*read[NodePool](t, "{metadata: {name: web}, spec: {"+c.spec+"}}")}, []NodeClaim{claim("a", c.claim)})
		m := cluster.MachinesOf("web")[0]
		got := m.DisruptionReason
		for _, o := range m.Objections {
			got += o.Message
		}
		if !strings.Contains(got, want) || (want == "" && got != "") || len(cluster.Machines) != 1+len(c.nodes) {
			t.Errorf("%+v: %d machines and %q, want %q", c, len(cluster.Machines), got, want)
		}
	}
}

func TestAFenceThatWasPutBackIsSeenBeforeTheDecrement(t *testing.T) {
	for seen, waits := range map[int]bool{4: true, 5: false} {
		pool := read[NodePool](t, fmt.Sprintf(`{metadata: {generation: 5, annotations: {nodeshed.io/commit: '{"uid":"r","fence":1,"stripped":true,"deleting":["b"]}'}},
			spec: {replicas: 2}, status: {conditions: [{observedGeneration: %d}]}}`, seen))
		commit := newCommit(&fleet.Commit{Removal: fleet.Owner{UID: "r"}, Shrink: true}, &livePool{pool: pool, claims: []*NodeClaim{new(claim("a", ""))}})
		if wait, _ := commit.awaitFence(t.Context()); wait.Waiting() != waits {
			t.Errorf("Karpenter has seen generation %d of 5, and the wait is %q", seen, wait.For)
		}
	}
}
