package verdict

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/workload"
)

type (
	objects = []runtime.Object
	budget  = policyv1.PodDisruptionBudget
)

func web(options ...func(*corev1.Pod)) *corev1.Pod { return build.Pod("web-1", "w-1", options...) }

func forApp(app string, rule fleet.DrainRule) fleet.DrainRule {
	rule.Matches = func(pod, _ labels.Set) bool { return pod["app"] == app }
	return rule
}

func judge(all objects) (*workload.Snapshot, []Pod) {
	snapshot := workload.NewSnapshot(append(objects{build.Node("w-1")}, all...)...)
	return snapshot, Node{Node: snapshot.Nodes["w-1"]}.Judge(snapshot, snapshot.PodsOn("w-1"))
}

func TestHandling(t *testing.T) {
	cordon := time.Unix(100, 5e8)
	created := func(second int64) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.CreationTimestamp = metav1.Unix(second, 0) }
	}
	daemon, stoppable := build.OwnedBy("DaemonSet"), build.Annotated(stopDaemon, "true")
	going := Node{CordonedAt: cordon, Options: Options{MachineGoes: true}}
	skip, await := forApp("web", fleet.DrainRule{Skip: true}), forApp("web", fleet.DrainRule{Await: true})
	for name, c := range map[string]struct {
		pod  *corev1.Pod
		node Node
		want Handling
	}{
		"an ordinary pod":             {web(), Node{}, Evict},
		"a static pod":                {web(build.Annotated("kubernetes.io/config.mirror", "")), Node{}, Leave},
		"a DaemonSet's pod":           {web(build.OwnedBy("DaemonSet")), Node{Rules: []fleet.DrainRule{await}}, Leave},
		"skipped":                     {web(), Node{Rules: []fleet.DrainRule{skip}}, Leave},
		"the first rule applies":      {web(), Node{Rules: []fleet.DrainRule{await, skip}}, Await},
		"another pod's rule":          {build.Pod("db-1", "w-1"), Node{Rules: []fleet.DrainRule{skip}}, Evict},
		"awaited and finished":        {web(build.InPhase(corev1.PodSucceeded)), Node{Rules: []fleet.DrainRule{await}}, Evict},
		"terminating":                 {web(build.Terminating), Node{}, Evict},
		"terminating, kubelet silent": {web(build.Terminating), Node{Node: build.Node("w-1", build.Unreachable)}, Leave},
		"running, kubelet silent":     {web(), Node{Node: build.Node("w-1", build.Unreachable)}, Evict},
		"pinned":                      {web(build.Pinned), Node{}, Returns},
		"pinned without a controller": {web(build.Pinned, build.Bare), Node{}, Evict},
		"back in the cordon's second": {web(build.ToleratesAll, created(100)), Node{CordonedAt: cordon}, Returns},
		"tolerant, from before":       {web(build.ToleratesAll, created(99)), Node{CordonedAt: cordon}, Evict},
		"pinned by an operator":       {web(build.Pinned, build.OperatorsOwn), Node{CordonedAt: cordon}, Evict},
		"and started again":           {web(build.Pinned, build.OperatorsOwn, created(100)), Node{CordonedAt: cordon}, Returns},
		"asks to be stopped":          {web(daemon, stoppable), going, Stop},
		"but its machine stays":       {web(daemon, stoppable), Node{}, Leave},
		"and was started again":       {web(daemon, stoppable, build.ToleratesAll, created(100)), going, Leave},
		"raced the cordon":            {web(created(101)), Node{CordonedAt: cordon}, Evict},
	} {
		t.Run(name, func(t *testing.T) {
			if c.node.Node == nil {
				c.node.Node = build.Node("w-1")
			}
			got := c.node.Judge(workload.NewSnapshot(), []*corev1.Pod{c.pod})[0]
			if got.Handling != c.want {
				t.Errorf("got %d (%s), want %d", got.Handling, got.Why, c.want)
			}
		})
	}
}

func TestWavesGoByOrderThenOrdinaryBeforeCritical(t *testing.T) {
	critical := func(p *corev1.Pod) { p.Spec.Priority = new(int32(2_000_000_000)) }
	node := Node{Node: build.Node("w-1"), Rules: []fleet.DrainRule{forApp("late", fleet.DrainRule{Order: 1}), forApp("early", fleet.DrainRule{Order: -1})}}
	pods := node.Judge(workload.NewSnapshot(), []*corev1.Pod{build.Pod("early-1", "w-1", critical), web(), build.Pod("dns-1", "w-1", critical), build.Pod("late-1", "w-1")})
	for i, pod := range pods[1:] {
		if pods[i].Wave.Compare(pod.Wave) >= 0 {
			t.Errorf("%s does not go before %s", pods[i].Name, pod.Name)
		}
	}
}

func TestTally(t *testing.T) {
	spent := build.Budget("web", 1, 1, 1)
	second := func(options ...func(*corev1.Pod)) *corev1.Pod { return build.Pod("web-2", "w-1", options...) }
	alwaysAllow := func(b *budget) { b.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow) }
	for name, c := range map[string]struct {
		objects objects
		want    []Answer
	}{
		"no budget":                     {objects{web()}, []Answer{Free}},
		"pending":                       {objects{web(build.InPhase(corev1.PodPending)), spent}, []Answer{Free}},
		"finished":                      {objects{web(build.InPhase(corev1.PodFailed)), spent}, []Answer{Free}},
		"terminating":                   {objects{web(build.Terminating), spent}, []Answer{Free}},
		"counted across pods":           {objects{web(), second(), build.Budget("web", 1, 2, 2)}, []Answer{Charged, Later}},
		"each budget on its own":        {objects{web(), build.Pod("db-1", "w-1"), build.Budget("web", 1, 2, 2), build.Budget("db", 1, 2, 2)}, []Answer{Charged, Charged}},
		"spent for good":                {objects{web(build.Bare), second(build.Bare), build.Budget("web", 1, 2, 2)}, []Answer{Charged, Never}},
		"all healthy and none to spare": {objects{web(), spent}, []Answer{Never}},
		"others are unhealthy":          {objects{web(), build.Budget("web", 1, 1, 2)}, []Answer{Short}},
		"a replica is being recreated":  {append(build.Deployment("web", 2), web(), spent), []Answer{Short}},
		"not yet observed":              {objects{web(), build.Budget("web", 1, 3, 3, func(b *budget) { b.Generation = 1 })}, []Answer{Later}},
		"two generous budgets":          {objects{web(), build.Budget("web", 0, 3, 3), build.Budget("", 0, 3, 3, build.ForAll)}, []Answer{Never}},
		"an empty selector":             {objects{web(), build.Budget("", 1, 1, 1, build.ForAll)}, []Answer{Never}},
		"a missing selector":            {objects{web(), build.Budget("web", 1, 1, 1, func(b *budget) { b.Spec.Selector = nil })}, []Answer{Free}},
		"another namespace's budget":    {objects{web(), build.Budget("web", 1, 1, 1, func(b *budget) { b.Namespace = "other" })}, []Answer{Free}},
		"unready, budget met":           {objects{web(build.Unready), build.Budget("web", 1, 1, 2)}, []Answer{Free}},
		"unready, budget short":         {objects{web(build.Unready), build.Budget("web", 1, 0, 2)}, []Answer{Short}},
		"unready, none desired":         {objects{web(build.Unready), build.Budget("web", 0, 0, 1)}, []Answer{Short}},
		"unready, AlwaysAllow":          {objects{web(build.Unready), build.Budget("web", 1, 0, 2, alwaysAllow)}, []Answer{Free}},
		"ready, AlwaysAllow":            {objects{web(), build.Budget("web", 1, 1, 1, alwaysAllow)}, []Answer{Never}},
		"cannot be counted": {objects{web(), build.Budget("web", 1, 1, 2, func(b *budget) {
			b.Status.Conditions = []metav1.Condition{{Type: "DisruptionAllowed", Reason: "SyncFailed"}}
		})}, []Answer{Never}},
	} {
		t.Run(name, func(t *testing.T) {
			snapshot, pods := judge(c.objects)
			tally := NewTally(snapshot)
			var got []Answer
			for _, pod := range pods {
				ruling := tally.Ask(pod)
				got = append(got, ruling.Answer)
				if ruling.Answer >= Short && (ruling.Why == "" || ruling.Fix == "") {
					t.Errorf("a block without a reason or a way out: %+v", ruling)
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestSurgeFor(t *testing.T) {
	tight := build.Budget("web", 1, 1, 1)
	percent := func(p string) *budget {
		return build.Budget("web", 1, 1, 1, func(b *budget) { b.Spec.MinAvailable = new(intstr.FromString(p)) })
	}
	owned := func(kind string) func(*autoscalingv2.HorizontalPodAutoscaler) {
		return func(hpa *autoscalingv2.HorizontalPodAutoscaler) {
			hpa.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: "boss", Controller: new(true)}}
		}
	}
	changed := func(change func(*appsv1.Deployment)) runtime.Object {
		d := build.Deployment("web", 1)[0].(*appsv1.Deployment)
		change(d)
		return d
	}
	claimed := func(mode corev1.PersistentVolumeAccessMode) objects {
		volume := build.Volume("data")
		volume[1].(*corev1.PersistentVolumeClaim).Spec.AccessModes = []corev1.PersistentVolumeAccessMode{mode}
		return append(volume, web(build.Mounts("data")))
	}
	noneUnavailable := func(b *budget) { b.Spec.MinAvailable, b.Spec.MaxUnavailable = nil, new(intstr.FromInt32(0)) }
	for name, c := range map[string]struct {
		objects  objects
		by       int32
		declined string
	}{
		"one under minAvailable 1":      {objects{web(), tight}, 1, ""},
		"one under minAvailable 2":      {objects{web(), build.Budget("web", 2, 1, 1)}, 2, ""},
		"a percentage rounds up":        {objects{web(), percent("60%")}, 2, ""},
		"all of them":                   {objects{web(), percent("100%")}, 0, "more replicas either"},
		"maxUnavailable 0":              {objects{web(), build.Budget("web", 1, 1, 1, noneUnavailable)}, 0, "more replicas either"},
		"a StatefulSet":                 {objects{web(build.OwnedBy("StatefulSet")), tight}, 0, "only Deployments"},
		"two budgets":                   {objects{web(), tight, build.Budget("", 1, 1, 1, build.ForAll)}, 0, "two budgets"},
		"pinned":                        {objects{web(build.Pinned), tight}, 0, "same node"},
		"unready by its own fault":      {objects{web(build.Unready), tight}, 0, "not ready"},
		"unready by its node's":         {objects{web(build.Unready), tight, build.Node("w-1", build.Unreachable)}, 1, ""},
		"no budget":                     {objects{web()}, 1, ""},
		"under an autoscaler":           {objects{web(), tight, build.Autoscaler("web", 2)}, 1, ""},
		"which is at its maximum":       {objects{web(), tight, build.Autoscaler("web", 1)}, 0, "HorizontalPodAutoscaler hpa allows at most 1"},
		"which is KEDA's":               {objects{web(), build.Autoscaler("web", 2, owned("ScaledObject"))}, 1, ""},
		"which is another operator's":   {objects{web(), build.Autoscaler("web", 2, owned("Widget"))}, 0, "Widget boss owns"},
		"another workload's autoscaler": {objects{web(), tight, build.Autoscaler("db", 1)}, 1, ""},
		"the strategy Recreate":         {objects{web(), changed(func(d *appsv1.Deployment) { d.Spec.Strategy.Type = "Recreate" })}, 0, "Recreate"},
		"maxSurge 0": {objects{web(), changed(func(d *appsv1.Deployment) {
			d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("0%"))}
		})}, 0, "maxSurge 0"},
		"an operator's Deployment": {objects{web(), changed(build.OperatorsOwn)}, 0, "Widget web owns the Deployment"},
		"a ReadWriteOnce volume":   {claimed(corev1.ReadWriteOnce), 0, "ReadWriteOnce"},
		"a ReadWriteMany volume":   {claimed(corev1.ReadWriteMany), 1, ""},
	} {
		t.Run(name, func(t *testing.T) {
			snapshot, pods := judge(append(build.Deployment("web", 1), c.objects...))
			got := SurgeFor(snapshot, pods[0])
			if got.By != c.by || !strings.Contains(got.Declined, c.declined) || (got.Deployment != nil) != (got.Declined == "") {
				t.Errorf("got %d, declined %q; want %d, declined %q", got.By, got.Declined, c.by, c.declined)
			}
		})
	}
}
