package plan

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func avoids(app, topologyKey string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: topologyKey, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
		}}}}
	}
}

// In each case w-1 goes, and w-2 is the only node that stays.
func TestCapacity(t *testing.T) {
	const host, zone, fits = corev1.LabelHostname, corev1.LabelTopologyZone, ""
	web := func(options ...func(*corev1.Pod)) *corev1.Pod { return build.Pod("web-1", "w-1", options...) }
	db := func(options ...func(*corev1.Pod)) *corev1.Pod { return build.Pod("db-1", "w-2", options...) }
	cpu := func(amount string) func(*corev1.Pod) { return build.Requests("cpu", amount) }
	tainted := func(effect corev1.TaintEffect) *corev1.Node {
		return build.Node("w-2", func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: effect}} })
	}
	selects := func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{zone: "a"} }
	requires := func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: build.NodesWith(zone, "a")}}
	}
	labelled := func(v *corev1.PersistentVolume) { v.Labels = map[string]string{zone: "a__c"} }
	inA, inB := build.Node("w-2", build.InZone("a")), build.Node("w-2", build.InZone("b"))

	for name, c := range map[string]struct {
		objects objects
		short   string
	}{
		"an exact fit":                {objects{web(cpu("1")), db(cpu("3"))}, fits},
		"a millicore short":           {objects{web(cpu("1001m")), db(cpu("3"))}, "1 node short of cpu"},
		"memory":                      {objects{web(build.Requests("memory", "9Gi"))}, "short of memory"},
		"an extended resource":        {objects{web(build.Requests("example.com/gpu", "1"))}, "short of example.com/gpu"},
		"pods add up":                 {objects{web(cpu("3")), build.Pod("web-2", "w-1", cpu("3"))}, "1 pod of ReplicaSet shop/web-rs"},
		"pod count":                   {objects{web(), db(), build.Node("w-2", func(n *corev1.Node) { n.Status.Allocatable["pods"] = resource.MustParse("1") })}, "short of pods"},
		"a finished pod takes none":   {objects{web(cpu("4")), db(cpu("4"), build.InPhase(corev1.PodSucceeded))}, fits},
		"a DaemonSet needs none":      {objects{web(cpu("9"), build.OwnedBy("DaemonSet"))}, fits},
		"a bare pod needs none":       {objects{web(cpu("9"), build.Bare)}, fits},
		"a cordoned node":             {objects{web(), build.Node("w-2", func(n *corev1.Node) { n.Spec.Unschedulable = true })}, "no schedulable node"},
		"a taint":                     {objects{web(), tainted(corev1.TaintEffectNoSchedule)}, "taint"},
		"a tolerated taint":           {objects{web(build.ToleratesAll), tainted(corev1.TaintEffectNoExecute)}, fits},
		"a soft taint":                {objects{web(), tainted(corev1.TaintEffectPreferNoSchedule)}, fits},
		"a selector that matches":     {objects{web(selects), inA}, fits},
		"a selector that does not":    {objects{web(selects), inB}, "node selector"},
		"affinity that matches":       {objects{web(requires), inA}, fits},
		"affinity that does not":      {objects{web(requires), inB}, "affinity"},
		"it avoids a resident":        {objects{web(avoids("db", host)), db()}, "anti-affinity"},
		"a resident avoids it":        {objects{web(), db(avoids("web", host))}, "anti-affinity"},
		"movers avoid each other":     {objects{web(avoids("web", host)), build.Pod("web-2", "w-1", avoids("web", host))}, "anti-affinity"},
		"it does not avoid itself":    {objects{web(avoids("web", zone)), build.Node("w-1", build.InZone("a")), inA}, fits},
		"another namespace's pod":     {objects{web(avoids("db", host)), db(func(p *corev1.Pod) { p.Namespace = "other" })}, fits},
		"in its volume's zone":        {append(build.Volume("data", build.Only(zone, "a")), web(build.Mounts("data")), inA), fits},
		"outside its volume's zone":   {append(build.Volume("data", build.Only(zone, "a")), web(build.Mounts("data")), inB), "volume's zone"},
		"in a labelled volume's zone": {append(build.Volume("data", labelled), web(build.Mounts("data")), inA), fits},
		"outside a labelled volume's": {append(build.Volume("data", labelled), web(build.Mounts("data")), inB), "volume's zone"},
	} {
		t.Run(name, func(t *testing.T) {
			guard := v1.GuardCapacity
			if c.short == fits {
				guard = ""
			}
			expectRefusal(t, Make(newScene("w-1 w-2", "w-1", c.objects, nil).Input), guard, c.short)
		})
	}
}

func TestCapacityCountsPodsThatOthersAreMoving(t *testing.T) {
	pods := objects{build.Pod("web-1", "w-1", build.Requests("cpu", "3")), build.Pod("db-1", "w-3", build.Requests("cpu", "3"))}
	expectRefusal(t, Make(newScene("w-1 w-2 w-3", "w-1", pods, nil).Input), "", "")
	for name, change := range map[string]func(*scene){
		"a removal":          inFlight(v1.ActionRemove, "w-3"),
		"a drain":            inFlight(v1.ActionDrain, "w-3"),
		"another's deletion": func(s *scene) { s.machine("w-3").Deleting = true },
	} {
		t.Run(name, func(t *testing.T) {
			expectRefusal(t, Make(newScene("w-1 w-2 w-3", "w-1", pods, change).Input), v1.GuardCapacity, "shop/web-rs")
		})
	}
}

func TestEqualPodsFitExactlyWhenThereAreSlotsForThem(t *testing.T) {
	build.Check(t, 200, func(t *rapid.T) {
		size, movers := rapid.IntRange(300, 2500).Draw(t, "size"), rapid.IntRange(1, 12).Draw(t, "movers")
		millis := func(n int) func(*corev1.Pod) { return build.Requests("cpu", fmt.Sprint(n, "m")) }
		var pods objects
		slots := 0
		for _, node := range []string{"w-2", "w-3"} {
			used := rapid.IntRange(0, 4000).Draw(t, "used")
			pods, slots = append(pods, build.Pod("db-"+node, node, millis(used))), slots+(4000-used)/size
		}
		for i := range movers {
			pods = append(pods, build.Pod(fmt.Sprint("web-", i), "w-1", millis(size)))
		}
		if refusals := Make(newScene("w-1 w-2 w-3", "w-1", pods, nil).Input).Refusals; (len(refusals) == 0) != (movers <= slots) {
			t.Fatalf("%d pods for %d slots: refusals %v", movers, slots, refusals)
		}
	})
}

func TestLargeGapsAreKeptForThePodsThatNeedThem(t *testing.T) {
	cpu := func(amount string) func(*corev1.Pod) { return build.Requests("cpu", amount) }
	s := newScene("w-1 w-2 w-3", "w-1", objects{
		build.Pod("web-1", "w-1", cpu("3")), build.Pod("web-2", "w-1", cpu("2")), build.Pod("web-3", "w-1", cpu("2")), build.Pod("db-1", "w-3", cpu("1")),
	}, nil)
	if refusals := Make(s.Input).Refusals; len(refusals) > 0 {
		t.Errorf("3, 2 and 2 cpu fit into 4 and 3: %v", refusals)
	}
}

func TestAPodThatHasNoNodeYetTakesRoomFirst(t *testing.T) {
	s := newScene("w-1 w-2", "w-1", objects{build.Pod("web-1", "w-1", build.Requests("cpu", "3")), build.Pod("db-1", "", build.Requests("cpu", "3"))}, nil)
	expectRefusal(t, Make(s.Input), v1.GuardCapacity, "short of cpu")
}

func TestBarePodsWaitForAnUnhealthyOneToRecover(t *testing.T) {
	s := newScene("w-1 w-2", "w-1", objects{
		build.Pod("web-1", "w-1", build.Bare), build.Pod("web-2", "w-1", build.Bare), build.Pod("web-3", "w-2", build.Bare, build.Unready), build.Budget("web", 1, 2, 3),
	}, nil)
	if gravest := Make(s.Input).Workloads[0]; gravest.Verdict != v1.VerdictBlocked {
		t.Errorf("the second pod: %+v, want it blocked until the third is ready", gravest)
	}
}
