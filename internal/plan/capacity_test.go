package plan

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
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

func near(app string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		avoids(app, corev1.LabelHostname)(p)
		terms := p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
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
			expectRefusal(t, Make(newFixture("w-1 w-2", "w-1", c.objects, nil).Input), guard, c.short)
		})
	}
}

func TestCapacityCountsPodsThatOthersAreMoving(t *testing.T) {
	pods := objects{build.Pod("web-1", "w-1", build.Requests("cpu", "3")), build.Pod("db-1", "w-3", build.Requests("cpu", "3"))}
	expectRefusal(t, Make(newFixture("w-1 w-2 w-3", "w-1", pods, nil).Input), "", "")
	for name, change := range map[string]func(*fixture){
		"a removal":          inFlight(v1.ActionRemove, "w-3"),
		"a drain":            inFlight(v1.ActionDrain, "w-3"),
		"another's deletion": func(s *fixture) { s.machine("w-3").Deleting = true },
	} {
		t.Run(name, func(t *testing.T) {
			expectRefusal(t, Make(newFixture("w-1 w-2 w-3", "w-1", pods, change).Input), v1.GuardCapacity, "shop/web-rs")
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
		if refusals := Make(newFixture("w-1 w-2 w-3", "w-1", pods, nil).Input).Refusals; (len(refusals) == 0) != (movers <= slots) {
			t.Fatalf("%d pods for %d slots: refusals %v", movers, slots, refusals)
		}
	})
}

func TestLargeGapsAreKeptForThePodsThatNeedThem(t *testing.T) {
	cpu := func(amount string) func(*corev1.Pod) { return build.Requests("cpu", amount) }
	s := newFixture("w-1 w-2 w-3", "w-1", objects{
		build.Pod("web-1", "w-1", cpu("3")), build.Pod("web-2", "w-1", cpu("2")), build.Pod("web-3", "w-1", cpu("2")), build.Pod("db-1", "w-3", cpu("1")),
	}, nil)
	if refusals := Make(s.Input).Refusals; len(refusals) > 0 {
		t.Errorf("3, 2 and 2 cpu fit into 4 and 3: %v", refusals)
	}
}

func TestAPodThatHasNoNodeYetTakesRoomFirst(t *testing.T) {
	s := newFixture("w-1 w-2", "w-1", objects{build.Pod("web-1", "w-1", build.Requests("cpu", "3")), build.Pod("db-1", "", build.Requests("cpu", "3"))}, nil)
	expectRefusal(t, Make(s.Input), v1.GuardCapacity, "short of cpu")
}

func TestAPodThatTheSchedulerCouldStrandIsNotPromisedANode(t *testing.T) {
	cpu := func(amount string) func(*corev1.Pod) { return build.Requests("cpu", amount) }
	row{objects: objects{web(1, cpu("3")), web(2, cpu("2")), build.Pod("web-5", "w-2", cpu("2")), web(4, cpu("1"))}, want: "Unknown 1, Moves 2", says: "short of cpu"}.plan(t)
}

func TestAPodThatComesLateIsNotPromisedANode(t *testing.T) {
	cpu := func(amount string) func(*corev1.Pod) { return build.Requests("cpu", amount) }
	zoned := func(name string) *corev1.Node { return build.Node(name, build.InZone("a")) }
	apart := avoids("db", corev1.LabelTopologyZone)
	for name, c := range map[string]struct {
		late    string
		objects objects
	}{
		"a Job's successor, behind pods whose surge is given up": {"job", append(build.Deployment("web", 2),
			build.Pod("job-1", "w-1", build.OwnedBy("Job"), cpu("3")), build.Pod("web-1", "w-1", cpu("1"), near("web")), build.Pod("web-2", "w-1", cpu("1"), near("web")))},
		"a pending pod, from which the scheduler has backed off": {"db-rs", objects{
			zoned("w-1"), zoned("w-2"), build.Pod("db-1", "w-1", cpu("3"), apart), build.Pod("db-2", "", cpu("3"), apart),
			build.Pod("web-1", "w-1", cpu("1"), near("web")), build.Pod("web-2", "w-1", cpu("1"), near("web"))}},
	} {
		workloads := Make(newFixture("w-1 w-2", "w-1", c.objects, surging).Input).Workloads
		i := slices.IndexFunc(workloads, func(w v1.PlannedWorkload) bool { return w.Name == c.late })
		if i < 0 || workloads[i].Verdict != v1.VerdictUnknown && workloads[i].Verdict != v1.VerdictUnschedulable {
			t.Errorf("%s: got %+v", name, workloads)
		}
	}
}

func spreads(options ...func(*corev1.TopologySpreadConstraint)) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		c := corev1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}}
		for _, option := range options {
			option(&c)
		}
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{c}
	}
}

func TestTheSchedulersFilters(t *testing.T) {
	type constraint = corev1.TopologySpreadConstraint
	each := func(options ...func(*corev1.Pod)) objects {
		return objects{web(1, options...), web(2, options...), web(3, options...), web(4, options...)}
	}
	honor := func(c *constraint) { c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) }
	revision := func(c *constraint) { c.MatchLabelKeys = []string{"revision"} }
	old, drained := build.Labelled("revision", "1"), acting(v1.ActionDrain)
	port := func(ip string, protocol corev1.Protocol) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 443, HostIP: ip, Protocol: protocol}}
		}
	}
	limited := func(limit int32) objects {
		all := append(build.Volume("a"), build.Volume("b")...)
		for _, node := range []string{"w-3", "w-4"} {
			all = append(all, &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node},
				Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: "disk", Allocatable: &storagev1.VolumeNodeResources{Count: &limit}}}}})
		}
		return append(all, web(1, build.Mounts("a")), web(3, build.Mounts("b")), web(4, build.Mounts("b")))
	}
	ordered, stateful := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: build.Namespace, Name: "web"}}, build.OwnedBy("StatefulSet")
	oneInItsZone := append(build.Deployment("web", 1), build.Node("w-1", build.InZone("a")), build.Node("w-3", build.InZone("a")),
		web(1, avoids("web", corev1.LabelTopologyZone), func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: "a"} }))
	expectRows(t, map[string]row{
		"a spread counts a node until it is deleted": {objects: each(spreads()), want: "Waits 2", says: "until the Node is deleted"},
		"and a drained one for good":                 {objects: each(spreads()), change: drained, want: "Unschedulable 2", says: "topology spread"},
		"unless it honours taints":                   {objects: each(spreads(honor)), change: drained, want: "Moves 2"},
		"or allows the skew":                         {objects: each(spreads(func(c *constraint) { c.MaxSkew = 2 })), change: drained, want: "Moves 2"},
		"too few domains":                            {objects: each(spreads(honor, func(c *constraint) { c.MinDomains = new(int32(3)) })), want: "Unschedulable 2"},
		"a spread of one revision":                   {objects: objects{web(1, old, spreads(revision)), web(3), web(4)}, change: drained, want: "Moves 1"},
		"a spread deadlocks under a budget": {objects: append(each(spreads()), build.Pod("web-5", "w-1", spreads()), build.Pod("web-6", "w-3", spreads()), build.Pod("web-7", "w-4", spreads()),
			build.Budget("web", 6, 7, 7)), change: func(s *fixture) { s.Targets = s.Targets[:1]; s.Workload.Nodes["w-2"].Spec.Unschedulable = true },
			want: "Blocked 1, Unschedulable 1", blocked: true},
		"a host port is taken":                  {objects: objects{web(1, port("", "")), web(3, port("10.0.0.1", "TCP")), web(4, port("", ""))}, want: "Unschedulable 1", says: "host port 443"},
		"for another protocol":                  {objects: objects{web(1, port("", "")), web(3, port("", "UDP")), web(4, port("", ""))}, want: "Moves 1"},
		"on another address":                    {objects: objects{web(1, port("10.0.0.2", "")), web(3, port("10.0.0.1", "")), web(4, port("", ""))}, want: "Moves 1"},
		"affinity to a pod that stays":          {objects: objects{web(1, near("db")), web(4), build.Pod("db-1", "w-3")}, want: "Moves 1"},
		"to one that follows":                   {objects: objects{web(1, near("db")), web(4), build.Pod("db-1", "w-1", build.Unready)}, want: "Moves 1, Moves 1"},
		"to one that is lost":                   {objects: objects{web(1, near("db")), web(4), build.Pod("db-1", "w-1", build.Bare)}, want: "Unschedulable 1, Lost! 1", says: "pod affinity"},
		"to its own kind":                       {objects: objects{web(1, near("web"), build.Unready)}, want: "Moves 1"},
		"a volume limit is reached":             {objects: limited(1), want: "Unschedulable 1", says: "short of volumes of disk"},
		"a volume limit has room":               {objects: limited(2), want: "Moves 1"},
		"a surge needs room beside the old pod": {objects: oneInItsZone, change: surging, want: "GoesDown! 1", says: "the pod that a surge adds"},
		"and a closed budget then holds it": {objects: append(objects{build.Budget("web", 1, 1, 1)}, oneInItsZone...), change: surging,
			want: "Unschedulable 1", says: "the pod that a surge adds", blocked: true},
		"a replacement may come up in another zone": {change: acting(v1.ActionReplace), want: "Unknown 1", says: "volume's zone",
			objects: append(build.Volume("data", build.Only(corev1.LabelTopologyZone, "a")), web(1, build.Mounts("data")), web(3), build.Node("w-1", build.InZone("a")))},
		"an ordered StatefulSet holds later pods back": {want: "Unschedulable 1, Unknown 1", says: "while web-1 has no node",
			objects: objects{ordered, web(1, stateful, build.Requests("cpu", "9")), web(2, stateful), web(3, stateful)}},
		"also behind one that is not ready": {objects: objects{ordered, build.Pod("web-0", "w-4", stateful, build.Unready), web(1, stateful), web(3, stateful)},
			want: "Unknown 1", says: "until web-0 is ready"},
		"room only on the replacement": {objects: each(avoids("web", corev1.LabelHostname)), change: acting(v1.ActionReplace), want: "Waits 2", says: "until the replacement joins"},
	})
}

func TestATerminatingPodsSuccessorNeedsRoomToo(t *testing.T) {
	for replicas, guard := range map[int32]v1.Guard{1: v1.GuardCapacity, 0: ""} {
		set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: build.Namespace, Name: "db"}, Spec: appsv1.StatefulSetSpec{Replicas: &replicas}}
		s := newFixture("w-1 w-2", "w-2", objects{set, build.Pod("db-0", "w-1", build.OwnedBy("StatefulSet"), build.Terminating),
			build.Node("w-1", func(n *corev1.Node) { n.Spec.Unschedulable = true })}, nil)
		expectRefusal(t, Make(s.Input), guard, "1 pod of StatefulSet shop/db")
	}
}

func TestAPodThatTheSchedulerHasTurnedAwayKeepsNoEmptyNode(t *testing.T) {
	for status, guard := range map[corev1.ConditionStatus]v1.Guard{corev1.ConditionUnknown: v1.GuardCapacity, corev1.ConditionFalse: ""} {
		pending := build.Pod("job-1", "", build.Requests("cpu", "3"), func(p *corev1.Pod) {
			p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: status}}
		})
		expectRefusal(t, Make(newFixture("w-1 w-2", "w-1", objects{pending, web(2, build.Requests("cpu", "3"))}, nil).Input), guard, "shop/job-rs")
	}
}

func TestAReplacementIsJudgedBatchByBatch(t *testing.T) {
	const workers, kubeadm = "w-1 w-2 w-3 w-4", "kubeadm-1 kubeadm-2 kubeadm-3"
	var pods objects
	for i := range 4 {
		pods = append(pods, web(i+1, build.Requests("cpu", "2")))
	}
	for name, c := range map[string]struct {
		machines, targets string
		maxParallel       int32
		want              []v1.Guard
	}{
		"all workers at once":      {workers, workers, 4, []v1.Guard{v1.GuardLastWorker, v1.GuardCapacity}},
		"three at a time":          {workers, workers, 3, []v1.Guard{v1.GuardCapacity}},
		"two at a time":            {workers, workers, 2, nil},
		"the whole control plane":  {workers + " " + kubeadm, kubeadm, 4, nil},
		"its dead member is first": {workers + " " + kubeadm + "!", kubeadm, 4, nil},
		"or else it is refused":    {workers + " " + kubeadm + "!", "kubeadm-1 kubeadm-2", 4, []v1.Guard{v1.GuardQuorum}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(c.machines, c.targets, pods, acting(v1.ActionReplace))
			s.Policies = []v1.PoolPolicy{build.Policy("p", v1.PoolPolicySpec{MaxParallel: &c.maxParallel})}
			var got []v1.Guard
			for _, r := range Make(s.Input).Refusals {
				got = append(got, r.Guard)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("refused by %v, want %v", got, c.want)
			}
		})
	}
}

func TestBarePodsWaitForAnUnhealthyOneToRecover(t *testing.T) {
	s := newFixture("w-1 w-2", "w-1", objects{
		build.Pod("web-1", "w-1", build.Bare), build.Pod("web-2", "w-1", build.Bare), build.Pod("web-3", "w-2", build.Bare, build.Unready), build.Budget("web", 1, 2, 3),
	}, nil)
	if gravest := Make(s.Input).Workloads[0]; gravest.Verdict != v1.VerdictBlocked {
		t.Errorf("the second pod: %+v, want it blocked until the third is ready", gravest)
	}
}
