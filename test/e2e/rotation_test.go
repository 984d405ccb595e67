package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func inPool(p *rig.Pool) rig.Option {
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeSelector = map[string]string{rig.PoolLabel: p.Name} }
}

// expectRotated wants these machines replaced once each, at the same size. MCM may make machines too many, and deletes those itself.
func expectRotated(p *rig.Pool, machines ...rig.Machine) {
	p.T.Helper()
	want := rig.Outcome{Gone: slices.Clone(machines), Created: len(machines)}
	if p.Gardener() {
		p.AwaitRest()
		for _, vm := range p.Events("destroyed") {
			old := slices.ContainsFunc(p.M, func(m rig.Machine) bool { return m.Name == vm.Machine })
			ours := slices.ContainsFunc(p.Writes(p.T, "management", p.Namespace), func(w rig.Write) bool {
				return w.Ours() && w.Verb == "delete" && w.ObjectRef.Name == vm.Machine
			})
			if !old && !ours {
				want.Gone, want.Created = append(want.Gone, rig.Machine{Name: vm.Machine}), want.Created+1
			}
		}
	}
	p.Expect(want)
}

func TestARotationReplacesEachMachineOnce(t *testing.T) {
	t.Parallel()
	for _, c := range append(platforms(), platform{name: "Karpenter"}) {
		for name, pace := range map[string]struct{ size, surge, unavailable int }{"new first": {2, 1, 0}, "both ways": {3, 1, 1}, "deleted first": {2, 0, 1}} {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				c := c.Cluster
				if c.Sandbox == nil {
					c = karpenter(t)
				}
				p := c.NewPool(t, pace.size)
				a := p.Apps()
				a.Deployment("web", 2, inPool(p))
				a.Budget("web", "web", "max 1")
				usable, ready := p.WatchUsable(), a.WatchReady("web")
				args := []string{"rotate", p.Name, fmt.Sprint("--max-surge=", pace.surge), fmt.Sprint("--max-unavailable=", pace.unavailable)}
				if p.Gardener() {
					// NewPool gives its first machine the lowest priority, which MCM's overshoot would take.
					for _, m := range p.M {
						p.Annotate(t, rig.MachineKind, m.Name, rig.Priority, "4")
					}
				}
				status := p.BeginRotation(args...).End(v1.PhaseSucceeded, "replaced")
				expectRotated(p, p.M...)
				rig.Equal(t, "the fewest usable nodes are enough; the fewest ready pods", []any{usable() >= pace.size-pace.unavailable, ready()}, "[true 1]")
				for _, m := range status.Machines {
					rig.Equal(t, m.Name+" has a replacement", slices.ContainsFunc(p.Machines(), func(made rig.Machine) bool { return made.Name == m.Replacement }), true)
				}
			})
		}
	}
}

func TestARotationWaitsForDaemonSetsAndCanBePaused(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 2)
	a := p.Apps()
	a.DaemonSet("agent", 2, inPool(p), rig.Sandboxed("start-seconds", "3"))
	r := p.BeginRotation("rotate", strings.ToUpper(p.Name), "--reason", "kernel fix")
	r.Await("a batch", func(s v1.NodeRotationStatus) bool { return s.Batches == 1 })
	p.Run("pause", r.Name).Want(t, 0)
	status := r.Await("the pause", func(s v1.NodeRotationStatus) bool {
		return meta.IsStatusConditionTrue(s.Conditions, v1.ConditionPaused)
	})
	rig.Equal(t, "the progress, and the size", []any{status.Progress, p.Size()}, "[1/2 2]")

	made := p.Await("the new machine", p.IsNew)
	agent := a.Pods("agent")[slices.IndexFunc(a.Pods("agent"), func(pod corev1.Pod) bool { return pod.Spec.NodeName == made.Node })]
	became := agent.Status.Conditions[slices.IndexFunc(agent.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })]
	removed := p.Removal(t, status.Machines[0].Removal).Get()
	rig.Equal(t, "the removal began before the new node's agent was ready", removed.CreationTimestamp.Before(&became.LastTransitionTime), false)

	waiting := p.Node(rig.Machine{Node: status.Machines[1].Node})
	rig.Contains(t, fmt.Sprint(rig.Usable(waiting), waiting.Spec.Taints), "true", "nodeshed.io/rotating", "PreferNoSchedule")
	p.Run("rotate", p.Name, "--yes").Want(t, 3, "in-progress", r.Name)
	p.Run("status", p.Name).Want(t, 0, "1/2 done", "kernel fix", "paused")
	p.Run("get", "rotations").Want(t, 0, r.Name, "1/2")
	p.Run("resume", r.Name).Want(t, 0)
	r.End(v1.PhaseSucceeded)
	expectRotated(p, p.M...)
}

func TestAPoolThatIsOutOfStockLosesNoMachine(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 2, "strategy: OnDelete")
	p.Change("outOfStock: true")
	rig.Eventually(t, "both machines to be outdated", func() error {
		r := p.Run("rotate", p.Name, "--outdated", "--dry-run")
		return rig.Unless(strings.Contains(r.Stdout, "Rotate 2 machines"), "%s", r.Output())
	})
	usable := p.WatchUsable()
	r := p.BeginRotation("rotate", p.Name, "--outdated", "--max-unavailable", "1")
	b := r.Blocked(v1.CauseReplacement, "InsufficientCapacity")
	rig.Contains(t, b.Remedy, "nodeshed cancel "+r.Name)
	rig.Equal(t, "the size", p.Size(), 3)
	p.Run("scale", p.Name, "--to", "3").Want(t, 3, "above its size")
	p.Run("cancel", p.M[1].Node).Want(t, 0)
	r.End(v1.PhaseCancelled, "kept")
	p.Expect(rig.Outcome{})
	rig.Equal(t, "the machines, and the fewest usable nodes", []int{len(p.Machines()), usable()}, "[2 2]")
}

func TestACancelTakesBackExactlyWhatARotationAdded(t *testing.T) {
	t.Parallel()
	for _, c := range []platform{{"Cluster API", plain}, {"Rancher stand-in", ranch}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			p := c.NewPool(t, 2)
			a := p.Apps(p.M[1])
			a.Deployment("web", 1, func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeSelector[rig.PoolLabel] = p.Name })
			a.Budget("web", "web", "min 1")
			a.Open(p.M[0])
			// Lowering the size would take this one.
			p.Mark(p.M[0])
			p.Run("replace", p.M[1].Node, "--new-first", "--dry-run").Want(t, 4, "1 extra machine (removed again if you cancel)")
			r := p.BeginRotation("replace", p.M[1].Node, "--new-first")
			r.Blocked(v1.CauseBudget, "web")
			made := p.Await("the new machine", p.IsNew)
			p.Run("cancel", r.Name).Want(t, 0, "made way by then: "+made.Node+".")
			r.End(v1.PhaseCancelled, "kept "+p.M[1].Node)
			p.Expect(rig.Outcome{Gone: []rig.Machine{made}, Created: 1})
		})
	}
}

func TestReplicatedStorageSurvivesARotationOnlyUnderItsCheck(t *testing.T) {
	t.Parallel()
	for want, checked := range map[string]bool{"healthy": true, "faulted": false} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			// The documented check reads every Volume, so each case has an API server to itself.
			c := map[bool]rig.Cluster{true: drains, false: beta}[checked]
			p := c.NewPool(t, 2)
			a := p.Apps()
			a.Apply(t, fmt.Sprintf("workloads: [{name: longhorn, namespace: %s, kind: Longhorn, pool: %s, moveTime: 10s}]", a.NS, p.Name))
			p.Run("rotate", p.Name, "--max-surge", "2", "--dry-run").Want(t, 0, "nodeshed policy "+p.Name+" --check longhorn")
			if checked {
				p.Run("policy", p.Name, "--check", "Longhorn").Want(t, 0, "longhorn")
			}
			r := p.BeginRotation("rotate", p.Name, "--max-surge", "2")
			r.End(v1.PhaseSucceeded)
			rig.Eventually(t, "the volume to settle", func() error {
				return rig.Unless(a.Status("volumes.longhorn.io", ".robustness") != "degraded", "it is rebuilding")
			})
			rig.Equal(t, "the volume", a.Status("volumes.longhorn.io", ".robustness"), want)
			expectRotated(p, p.M...)
		})
	}
}

func TestACheckHoldsAnyRemovalAndNamesItsObject(t *testing.T) {
	a, target, _ := scene(t)
	workload := func(args ...string) {
		a.Kubectl("", append([]string{"--context", a.Server, "-n", a.NS}, args...)...).Want(t, 0)
	}
	workload("create", "configmap", "go-ahead", "--from-literal=ok=no")
	a.Kubectl(fmt.Sprintf(`{apiVersion: nodeshed.io/v1, kind: PoolPolicy, metadata: {name: %s}, spec: {cluster: drains, pools: [%[1]s],
		checks: [{name: agreed, apiVersion: v1, kind: ConfigMap, namespace: %s, holdFor: 1s, expression: "object.data.?ok.orValue('yes') == 'yes'"}]}}`, a.Name, a.NS), "apply", "-f", "-").Want(t, 0)
	r := a.Begin("remove", target.Node)
	b := r.Blocked(v1.CauseCheck, "check agreed fails")
	rig.Equal(t, "the object, and whether the node is usable", []any{b.Object, rig.Usable(a.Node(target))}, []any{"ConfigMap " + a.NS + "/go-ahead", true})
	workload("patch", "configmap", "go-ahead", "-p", `{"data":{"ok":"yes"}}`)
	r.End(v1.PhaseSucceeded)
	a.Expect(rig.Removed(target))
}

func TestARotationWaitsForItsWindow(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 1)
	opens := time.Now().In(rig.Must(time.LoadLocation("Asia/Tokyo"))(t)).Add(50 * time.Hour).Truncate(time.Minute)
	r := p.BeginRotation("rotate", p.Name, "--window", strings.ToLower(opens.Format("Mon 15:04-")+opens.Add(time.Hour).Format("15:04")+" Asia/Tokyo"))
	status := r.Await("the next window", func(s v1.NodeRotationStatus) bool { return s.NextWindow != nil })
	rig.Equal(t, "the next window, the size and the taints", []any{status.NextWindow.UTC(), p.Size(), p.Node(p.M[0]).Spec.Taints}, []any{opens.UTC(), 1, "[]"})
	p.Run("status", r.Name).Want(t, 0, "waiting for the next window")
	p.Run("edit", r.Name, "--window", "00:00-24:00").Want(t, 0)
	r.End(v1.PhaseSucceeded)
	expectRotated(p, p.M...)
}

func TestMaxAgeRotatesTheMachinesThatAreTooOld(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 1)
	p.Run("policy", p.Name, "--max-age", "1m", "--yes").Want(t, 0, "Max age:")
	name := fmt.Sprintf("age-%s-%.8s", p.Name, p.M[0].UID)
	r := p.Rotation(t, name)
	r.Await("a batch", func(s v1.NodeRotationStatus) bool { return s.Batches > 0 })
	p.Run("policy", p.Name, "--max-age", "30d").Want(t, 0)
	r.End(v1.PhaseSucceeded, "replaced "+p.M[0].Node)
	expectRotated(p, p.M...)
}

func TestControlPlaneMachinesRotateOneAtATime(t *testing.T) {
	t.Parallel()
	t.Run("Rancher has the new member first", func(t *testing.T) {
		t.Parallel()
		c := shared(rig.Unique("c"), "Rancher")
		c.Apply(t, "pools: [{name: "+c.Name+"-base, roles: [etcd, control-plane, worker], replicas: 1}]")
		p := c.NewPool(t, 2, "roles: [etcd]")
		usable := p.WatchUsable()
		status := p.BeginRotation("rotate", p.Name, "--max-surge", "2").End(v1.PhaseSucceeded)
		expectRotated(p, p.M...)
		rig.Equal(t, "the batches, the fewest usable nodes, and the most that were out", []int{int(status.Batches), usable(), mostOut(p)}, "[2 2 0]")
	})
	t.Run("a KubeadmControlPlane keeps its odd size", func(t *testing.T) {
		t.Parallel()
		c := shared(rig.Unique("c"), "ClusterAPI")
		c.Apply(t, "controlPlane: 3")
		p := c.Pool(t, c.Name+"-control-plane")
		rig.Eventually(t, "all members to be healthy", func() error {
			r := c.Run("rotate", "--dry-run")
			return rig.Unless(strings.Contains(r.Stdout, "3 members, 3 healthy → 2 members, 2 healthy") && strings.Contains(r.Stdout, "only odd sizes"), "%s", r.Output())
		})
		p.Run("replace", p.M[0].Node, "--new-first", "--yes").Want(t, 3, "cannot have the new member first")
		p.BeginRotation("rotate").End(v1.PhaseSucceeded)
		expectRotated(p, p.M...)
		rig.Equal(t, "the most that were out at once", mostOut(p), 1)
	})
}

func TestABadRotationIsRejectedByField(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 1)
	for flags, says := range map[string]string{
		"--window|Funday 22:00-04:00":       "--window",
		"--window|22:00-04:00 Mars/Crater":  "Mars/Crater",
		"--max-surge|150%":                  "--max-surge",
		"--max-unavailable|-1":              "--max-unavailable",
		"--max-surge|0|--max-unavailable|0": "maxSurge and maxUnavailable",
	} {
		p.Run(append([]string{"rotate", p.Name, "--yes"}, strings.Split(flags, "|")...)...).Want(t, 2, says)
	}
	apply := func(kind, spec string) rig.Result {
		return p.Kubectl(fmt.Sprintf("{apiVersion: nodeshed.io/v1, kind: %s, metadata: {name: %s}, spec: {cluster: drains, pools: [%[2]s], %s}}", kind, p.Name, spec), "apply", "-f", "-")
	}
	apply("NodeRotation", "maxSurge: 150%").Want(t, 1, "spec.maxSurge")
	apply("NodeRotation", "windows: [{days: [Funday], start: '22:00', end: '04:00'}]").Want(t, 1, "spec.windows[0].days")
	apply("NodeRotation", "windows: [{start: '25:00', end: '04:00'}]").Want(t, 1, "spec.windows[0].start")
	apply("PoolPolicy", "checks: [{name: x, apiVersion: v1, kind: secret, expression: 'true'}]").Want(t, 1, "spec.checks[0].kind", "may not read Secrets")

	// The API server knows neither the zones nor our expressions, so the operator refuses these.
	apply("NodeRotation", "windows: [{days: [SATURDAY], start: '22:00', end: '04:00', timeZone: Mars/Crater}]").Want(t, 0)
	p.Rotation(t, p.Name).End(v1.PhaseRefused, "spec.windows[0].timeZone")
	apply("PoolPolicy", "checks: [{name: x, apiVersion: v1, kind: Node, expression: 'object.status ='}]").Want(t, 0)
	p.Run("rotate", p.Name, "--yes").Want(t, 3, "spec.checks[0].expression")
	rig.Eventually(t, "the policy to say so", func() error {
		conditions := p.Kubectl("", "get", "poolpolicy", p.Name, "-o", "jsonpath={.status.conditions}").Stdout
		return rig.Unless(strings.Contains(conditions, "checks[0].expression"), "it has %s", conditions)
	})
	p.Expect(rig.Outcome{})
}

func TestScaleTakesAPercentageAndWaits(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 1, "bootTime: 2s")
	p.Run("scale", p.Name, "--by", "50%", "--wait", "--yes").Want(t, 0, "has grown to 2")
	made := p.Machines()[slices.IndexFunc(p.Machines(), p.IsNew)]
	rig.Equal(t, "the new node is usable", made.Node != "" && rig.Usable(p.Node(made)), true)
	p.Expect(rig.Outcome{Created: 1, Size: 1})
}

func TestAFinishedRotationExpires(t *testing.T) {
	t.Parallel()
	name := rig.Unique("r")
	drains.Kubectl("{apiVersion: nodeshed.io/v1, kind: NodeRotation, metadata: {name: "+name+"}, spec: {cluster: drains, pools: [drains-base], dryRun: true, expireAfter: 1s}}", "apply", "-f", "-").Want(t, 0)
	rig.Eventually(t, "the record to go", func() error {
		r := drains.Kubectl("", "get", "noderotation", name)
		return rig.Unless(strings.Contains(r.Stderr, "NotFound"), "%s", r.Output())
	})
}

// The removal of an old machine is what an autoscaler would ask for, with the pool above its minimum for the moment.
func TestAScaleDownDuringARotationLeavesThePoolAtItsMinimum(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 2, "minSize: 2", "maxSize: 3")
	a := p.Apps()
	a.DaemonSet("agent", 2, inPool(p))
	// A start-up that never ends holds the rotation with the pool grown.
	a.Kubectl("", "--context", a.Server, "-n", a.NS, "patch", "daemonset", "agent", "-p",
		`{"spec":{"updateStrategy":{"type":"OnDelete"},"template":{"metadata":{"annotations":{"sandbox.nodeshed.io/start-seconds":"3600"}}}}}`).Want(t, 0)
	r := p.BeginRotation("replace", p.M[0].Node, "--new-first")
	p.Await("the new node", func(m rig.Machine) bool { return p.IsNew(m) && m.Node != "" })
	p.Begin("remove", p.M[1].Node).End(v1.PhaseSucceeded)
	r.Blocked(v1.CausePool, "someone has lowered")
	p.Run("cancel", r.Name).Want(t, 0)
	p.Expect(rig.Outcome{Gone: p.M[1:], Created: 1})
}
