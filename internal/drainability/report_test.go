package drainability

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/workload"
)

type objects = []runtime.Object

func input(machines string, more objects) plan.Input {
	in := plan.Input{Cluster: build.Cluster(machines)}
	var all objects
	for _, m := range in.Cluster.Machines {
		all = append(all, build.Node(m.Node))
	}
	in.Workload = workload.NewSnapshot(append(all, more...)...)
	return in
}

func apart(p *corev1.Pod) {
	p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
		TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: p.Labels}}}}}
}

var (
	emptyDir = build.WithVolume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	traits   = []func(*corev1.Pod){func(*corev1.Pod) {}, build.Bare, build.Unready, emptyDir, apart, build.OwnedBy("StatefulSet"), build.OwnedBy("DaemonSet")}
)

func drawCluster(t *rapid.T) plan.Input {
	var nodes []string
	for i := range rapid.IntRange(1, 6).Draw(t, "nodes") {
		nodes = append(nodes, fmt.Sprint(rapid.SampledFrom([]string{"a", "b"}).Draw(t, "pool"), "-", i))
	}
	var all objects
	for i := range rapid.IntRange(1, 6).Draw(t, "apps") {
		app, replicas := fmt.Sprint("app", i), rapid.Int32Range(1, 4).Draw(t, "replicas")
		trait, cpu := rapid.SampledFrom(traits).Draw(t, "trait"), rapid.SampledFrom([]string{"100m", "1", "2"}).Draw(t, "cpu")
		all = append(all, build.Deployment(app, replicas)...)
		for n := range replicas {
			all = append(all, build.Pod(fmt.Sprint(app, "-", n), rapid.SampledFrom(append([]string{""}, nodes...)).Draw(t, "node"), trait, build.Requests("cpu", cpu)))
		}
		if least := rapid.Int32Range(-2, replicas).Draw(t, "minAvailable"); least > 0 {
			all = append(all, build.Budget(app, least, replicas, replicas))
		}
	}
	in := input(strings.Join(nodes, " "), all)
	if rapid.IntRange(0, 3).Draw(t, "another removal") == 0 {
		in.Removals = []v1.NodeRemoval{build.Running("other", v1.ActionRemove, v1.StateDraining, nodes[0])}
	}
	if rapid.IntRange(0, 3).Draw(t, "protected") == 0 {
		in.Policies = []v1.PoolPolicy{build.Policy("all", v1.PoolPolicySpec{Protect: []v1.Protection{v1.ProtectDowntime}})}
	}
	return in
}

func TestCheckAgreesWithThePlanOfEachNode(t *testing.T) {
	seen := sets.New[string]()
	build.Check(t, 400, func(t *rapid.T) {
		in := drawCluster(t)
		report := Check(in)
		for _, m := range in.Cluster.Machines {
			in.Spec, in.Targets = &v1.NodeRemovalSpec{Action: v1.ActionDrain}, []*fleet.Machine{m}
			p := plan.Make(in)
			at := slices.IndexFunc(report.Nodes, func(n Node) bool { return n.Name == m.Node })
			if going := len(p.Refusals) > 0 && p.Refusals[0].Guard == v1.GuardInProgress; going != (at < 0) {
				t.Fatalf("%s is going: %t, and is in the report: %t", m.Node, going, at >= 0)
			} else if going {
				continue
			}
			if passes := !p.Blocked && len(p.Refusals) == 0; report.Nodes[at].Drainable != passes {
				t.Fatalf("the report has %+v, and the plan is %+v", report.Nodes[at], p)
			}
			seen.Insert(fmt.Sprint("drainable=", report.Nodes[at].Drainable))
			// A plan shows a pod's gravest verdict, and the report all of them.
			for _, w := range p.Workloads {
				for _, pod := range w.Pods {
					var problems []Problem
					for _, f := range report.Findings {
						if slices.Contains(f.Pods, pod) {
							problems = append(problems, f.Problem)
						}
					}
					want, troubled := problemOf[w.Verdict]
					if troubled != (len(problems) > 0) || (troubled && !slices.Contains(problems, want)) {
						t.Fatalf("the plan says that %s %s, and the report has %v", pod, w.Verdict, problems)
					}
					seen.Insert(string(want))
				}
			}
		}
	})
	if want := sets.New("drainable=true", "drainable=false", "blocks", "nowhere-to-go", "goes-down", "loses-data"); !seen.IsSuperset(want) {
		t.Errorf("no case had %v", sets.List(want.Difference(seen)))
	}
}

func TestEachFindingHasItsFix(t *testing.T) {
	one, two := append(build.Deployment("web", 1), build.Pod("web-0", "a-1")), append(build.Deployment("web", 2), build.Pod("web-0", "a-1"), build.Pod("web-1", "a-1"))
	two[0].(*appsv1.Deployment).Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	for name, c := range map[string]struct {
		objects objects
		want    string
	}{
		"one replica":     {one, `goes-down: run 2 replicas: kubectl patch deployment web -n shop -p '{"spec":{"replicas":2}}'`},
		"an autoscaler":   {append(slices.Clone(one), build.Autoscaler("web", 5)), `kubectl patch hpa hpa -n shop -p '{"spec":{"minReplicas":2}}'`},
		"all on one node": {two, `"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"ScheduleAnyway","labelSelector":{"matchLabels":{"app":"web"}}`},
		"a closed budget": {append(slices.Clone(two), build.Budget("web", 2, 2, 2)), `blocks: run 3 replicas: kubectl patch deployment web`},
		"no Deployment":   {objects{build.Pod("db-0", "a-1", build.OwnedBy("StatefulSet")), build.Budget("db", 1, 1, 1)}, `kubectl patch pdb db -n shop -p '{"spec":{"minAvailable":null,"maxUnavailable":1}}'`},
		"an unready pod":  {objects{build.Pod("web-0", "a-1", build.Unready), build.Budget("web", 1, 0, 2)}, `AlwaysAllow`},
		"a Job's budget":  {objects{build.Pod("job-0", "a-1", build.OwnedBy("Job")), build.Budget("job", 1, 1, 1)}, "or loosen the budget: \n"},
		"an unready twin": {append(build.Deployment("web", 2), build.Pod("web-0", "a-1"), build.Pod("web-1", "a-2", build.Unready)), "other replicas are not ready: \n"},
		"in a fleet":      {one, `}}' --context CONTEXT`},
		"no controller":   {objects{build.Pod("web-0", "a-1", build.Bare)}, `loses-data: run it under a Deployment`},
		"an emptyDir":     {objects{build.Pod("web-0", "a-1", emptyDir)}, `loses-data: keep what matters on a PersistentVolume`},
		"a pod too large": {objects{build.Pod("web-0", "a-1", build.Requests("cpu", "3")), build.Pod("big-0", "a-2", build.Requests("cpu", "3"))}, `nowhere-to-go: add a node`},
	} {
		var got string
		for _, f := range Check(input("a-1 a-2", c.objects)).Findings {
			got += fmt.Sprintf("%s: %s: %s\n", f.Problem, f.Fix, f.Command())
		}
		if !strings.Contains(got, strings.ReplaceAll(c.want, "-n shop", "-n "+build.Namespace)) {
			t.Errorf("%s: want %q in:\n%s", name, c.want, got)
		}
	}
}

func TestWhatAPoolCanSpare(t *testing.T) {
	each := func(options ...func(*corev1.Pod)) (pods objects) {
		for i := 1; i <= 4; i++ {
			pods = append(pods, build.Pod(fmt.Sprint("web-", i), fmt.Sprint("a-", i), options...))
		}
		return pods
	}
	for name, c := range map[string]struct {
		pods  objects
		least *int32
		want  int
	}{
		"no pods":           {nil, nil, 4},
		"small pods":        {each(build.Requests("cpu", "1")), nil, 3},
		"half-full nodes":   {each(build.Requests("cpu", "2")), nil, 2},
		"full nodes":        {each(build.Requests("cpu", "3")), nil, 0},
		"one on each node":  {each(apart), nil, 0},
		"a minimum of size": {nil, new(int32(3)), 1},
	} {
		in := input("a-1 a-2 a-3 a-4 cp-1", append(c.pods, build.Node("cp-1", func(n *corev1.Node) { n.Spec.Unschedulable = true })))
		in.Cluster.Pool("a").Min = c.least
		if pools := Check(in).Pools; *pools[0].Spare != c.want || pools[1].Spare != nil {
			t.Errorf("%s: the pools can spare %s and %s, want %d and no number", name, pools[0].SpareWords(), pools[1].SpareWords(), c.want)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	const formula, markup = `=HYPERLINK("http://example.com")`, "<img src=x> [a](b) `c` **d** | e\n# f www.example.com @all"
	report := Report{Clusters: []Cluster{
		{Name: "prod", Pools: []Pool{{Name: markup}}, Findings: []Finding{{Namespace: "shop", Kind: "+Kind", Name: formula, Problem: Blocks, Nodes: []string{"@node"},
			Reason: "\t-" + markup, Fix: markup, Patch: patchOf("shop", plan.Patch{Resource: "pdb", Name: "x'\n```\n<b>", Body: "{}"}, true)}}},
		Unreadable(&fleet.Cluster{Key: fleet.Key{Namespace: "=ns", Name: "down"}}, errors.New(markup)),
	}}
	var table, document bytes.Buffer
	if err := errors.Join(report.WriteCSV(&table), report.WriteMarkdown(&document)); err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(&table).ReadAll()
	if err != nil || len(rows) != 3 || rows[1][3] != "'"+formula {
		t.Fatalf("the table is %q: %v", rows, err)
	}
	for _, cell := range slices.Concat(rows...) {
		if start := strings.TrimSpace(cell) + " "; strings.ContainsAny(start[:1], "=+-@") || strings.ContainsAny(cell, "\r\n") {
			t.Errorf("a spreadsheet would obey %q", cell)
		}
	}
	prose, rest, _ := strings.Cut(document.String(), "```sh\n")
	command, rest, _ := strings.Cut(rest, "\n```\n")
	if want := `\<img src=x\> \[a\](b) \` + "`c\\`" + ` \*\*d\*\* \| e \# f www\.example.com \@all`; strings.Count(prose+rest, want) != 4 || !strings.Contains(prose, `http\://`) {
		t.Errorf("want %q four times, and no link, in:\n%s", want, &document)
	}
	if want := "kubectl patch pdb 'x'\\'' ``` <b>' -n shop -p '{}'"; command != want {
		t.Errorf("the command is %q, want %q", command, want)
	}
}

func TestAReportForOneTeamNamesNoOther(t *testing.T) {
	report := Report{[]Cluster{Check(input("a-1 a-2", objects{build.Pod("secret-0", "a-1"), build.Budget("secret", 1, 1, 1)}))}}
	if all, narrowed := fmt.Sprint(report), fmt.Sprint(report.Only([]string{"other"})); !strings.Contains(all, "secret") || strings.Contains(narrowed, "secret") {
		t.Errorf("the report is %s, and narrowed %s", all, narrowed)
	}
}
