package placement

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"

	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/workload"
)

func drawRule(t *rapid.T) func(*corev1.Pod) {
	key := rapid.SampledFrom([]string{corev1.LabelHostname, corev1.LabelTopologyZone}).Draw(t, "topology")
	of := &metav1.LabelSelector{MatchLabels: map[string]string{"app": fmt.Sprint("app", rapid.IntRange(0, 2).Draw(t, "of"))}}
	terms := []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: of}}
	return rapid.SampledFrom([]func(*corev1.Pod){
		func(*corev1.Pod) {}, func(*corev1.Pod) {},
		func(p *corev1.Pod) {
			p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
		},
		func(p *corev1.Pod) {
			p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
		},
		func(p *corev1.Pod) {
			p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: of}}
		},
	}).Draw(t, "rule")
}

func TestTheShortcutIsTakenOnlyWhereEveryRunPlacesEveryPod(t *testing.T) {
	taken := map[bool]int{}
	build.Check(t, 2000, func(t *rapid.T) {
		var objects []runtime.Object
		nodes := rapid.IntRange(2, 6).Draw(t, "nodes")
		for i := range nodes {
			objects = append(objects, build.Node(fmt.Sprint("n-", i), build.InZone(fmt.Sprint(i%2))))
		}
		s := Scenario{Batches: [][]Target{{{Node: "n-0", Deleted: rapid.Bool().Draw(t, "deleted")}}}}
		for app := range 3 {
			rule, cpu := drawRule(t), rapid.SampledFrom([]string{"100m", "1", "2"}).Draw(t, "cpu")
			var budget *Budget
			if rapid.Bool().Draw(t, "budget") {
				budget = &Budget{Allowed: 1}
			}
			for i := range rapid.IntRange(0, 4).Draw(t, "replicas") {
				pod := build.Pod(fmt.Sprint("app", app, "-", i), fmt.Sprint("n-", rapid.IntRange(0, nodes-1).Draw(t, "node")), rule, build.Requests("cpu", cpu))
				if objects = append(objects, pod); pod.Spec.NodeName == "n-0" {
					s.Moves = append(s.Moves, Move{Pod: pod, Recreated: true, Budget: budget})
				}
			}
		}
		if s.Index = NewIndex(workload.NewSnapshot(objects...)); len(s.Moves) == 0 {
			return
		}
		ample, played := newModel(s).ample(), make([]Outlook, len(s.Moves))
		taken[ample]++
		newModel(s).playAll(played)
		for i, o := range played {
			if o.Tied = false; ample && o != (Outlook{}) {
				t.Fatalf("the runs give %s the outlook %+v", s.Moves[i].Pod.Name, o)
			}
		}
	})
	if taken[true] < 100 || taken[false] < 100 {
		t.Errorf("the shortcut was taken %d times, and not taken %d times", taken[true], taken[false])
	}
}
