package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// scene returns a namespace whose pods start on the one machine of a new pool.
func scene(t *testing.T) (a *rig.Apps, target, spare rig.Machine) {
	t.Helper()
	t.Parallel()
	p := drains.NewPool(t, 1)
	return p.Apps(p.M[0]), p.M[0], commonSpare
}

func withCasualties(m rig.Machine) rig.Outcome {
	return rig.Outcome{Gone: []rig.Machine{m}, Size: -1, Casualties: true}
}

func TestAWatcherSeesEveryStateInOrder(t *testing.T) {
	a, target, spare := scene(t)
	a.Deployment("web", 3, rig.Sandboxed("start-seconds", "0.5"))
	a.Budget("web", "web", "max 1")
	a.Budget("gate", "gate", "min 1")
	a.Deployment("gate", 1)
	a.DaemonSet("agent", 1)
	a.Pod("static", func(p *corev1.PodTemplateSpec) {
		p.Annotations[corev1.MirrorPodAnnotationKey], p.Spec.NodeName = "hash", target.Node
	})
	a.Open(spare)
	fewest := a.WatchReady("web")
	w := rig.Must(a.Management.Watch(t.Context(), &v1.NodeRemovalList{}, client.InNamespace(a.Namespace)))(t)
	defer w.Stop()
	seen := make(chan []v1.State)
	go func() {
		var states []v1.State
		for e := range w.ResultChan() {
			if r, ok := e.Object.(*v1.NodeRemoval); ok && len(r.Status.Machines) > 0 && r.Status.Machines[0].UID == target.UID {
				if states = slices.Compact(append(states, r.Status.Machines[0].State)); r.Status.Phase.Finished() {
					break
				}
			}
		}
		seen <- states
	}()

	r := a.Begin("remove", target.Node)
	r.Blocked(v1.CauseBudget, "gate")
	a.Kubectl("", "--context", "main", "get", "nodes", target.Node).Want(t, 0, "SchedulingDisabled")
	a.Run("get", "machines", target.Node).Want(t, 0, "Draining")
	a.DropBudget("gate")
	a.Kubectl("", "wait", "--for=condition=Succeeded", "--timeout=3m", "noderemoval/"+r.Name).Want(t, 0)
	a.Kubectl("", "get", "noderemoval", r.Name).Want(t, 0, "CLUSTER", "Succeeded", "1/1", "deleted "+target.Node)

	rig.Equal(t, "states", <-seen, "[Removing Cordoned Draining Detaching Deleting Deleted]")
	rig.Equal(t, "the fewest ready pods", fewest(), 2)
	rig.Equal(t, "evictions, which spare DaemonSet and mirror pods", len(a.Evicted()), 4)
	r.Event("Deleted", target.Node)
	a.Expect(rig.Removed(target))
}

func TestDrainOffEvictsNothing(t *testing.T) {
	t.Parallel()
	a := blocked(t, drains)
	pod := a.Pods("web")[0].Name
	r := a.Begin("remove", a.M[0].Node, "--drain=false")
	rig.Equal(t, "states", rig.States(r.End(v1.PhaseSucceeded).Status.Machines[0]), "[Removing Deleting Deleted]")
	r.Event("BudgetOverridden", pod)
	for _, w := range a.Writes(t, a.Server, a.NS) {
		if w.ObjectRef.Subresource == "eviction" {
			t.Errorf("%s sent an eviction", w.UserAgent)
		}
	}
	a.Expect(withCasualties(a.M[0]))
	rig.Equal(t, "pods on the destroyed VM", a.Events("destroyed")[0].Pods, []string{a.NS + "/" + pod})
}

func TestABlockerIsExplainedAndCancelUndoesOnlyOurChanges(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 3)
	a := p.Apps(p.M[0], p.M[1])
	a.Deployment("web", 2, func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: rig.Selector("web"), TopologyKey: corev1.LabelHostname}},
		}}
	})
	a.Budget("web", "web", "max 0")
	a.Open(p.M[2])
	a.PatchNode(p.M[0], `{"spec":{"unschedulable":true}}`) // by an admin

	a.Run("plan", p.M[0].Node, p.M[1].Node).Want(t, 3, "capacity", "ruled out by anti-affinity")
	r := a.Begin("remove", p.M[0].Node, p.M[1].Node, "--allow", "capacity")
	b := r.Blocked(v1.CauseBudget, "will never allow this")
	a.Run("status", p.M[1].Node).Want(t, 0, "blocked for", "budget "+a.NS+"/web", b.Pods[0], "nodeshed edit "+r.Name+" -n default --disable-eviction")
	r.Event("Blocked", b.Pods[0])
	a.Run("uncordon", p.M[1].Node).Want(t, 3, "nodeshed cancel "+r.Name)

	// As the autoscaler would on a restart.
	a.PatchNode(p.M[1], `{"spec":{"unschedulable":false,"taints":null}}`)
	rig.Eventually(t, "the taint and the cordon to be put back", func() error {
		node := a.Node(p.M[1])
		ours := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "nodeshed.io/removing" })
		return rig.Unless(ours && node.Spec.Unschedulable && node.Labels[corev1.LabelNodeExcludeBalancers] != "", "the node has %+v", node.Spec)
	})

	a.Run("cancel", r.Name).Want(t, 0, "cancelled")
	a.Expect(rig.Outcome{Cordoned: p.M[:1]})
	_, deletions := a.Requests()
	rig.Equal(t, "pods evicted or deleted", len(a.Evicted())+len(deletions), 0)
}

func TestDeletingARemovalCancelsIt(t *testing.T) {
	t.Parallel()
	a := blocked(t, drains)
	r := a.Begin("remove", a.M[0].Node)
	r.Blocked(v1.CauseBudget, "never")
	a.Kubectl("", "delete", "noderemoval", r.Name).Want(t, 0)
	a.Expect(rig.Outcome{})
}

func TestTwoBudgetsMatchOnePod(t *testing.T) {
	a, target, spare := scene(t)
	a.Deployment("web", 1)
	a.Budget("first", "web", "max 1")
	a.Budget("second", "web", "max 1")
	a.Open(spare)
	a.Run("plan", target.Node).Want(t, 4, "can never be evicted", a.NS+"/first and "+a.NS+"/second")
	r := a.Begin("remove", target.Node)
	r.Blocked(v1.CauseBudget, a.NS+"/first and "+a.NS+"/second")
	a.DropBudget("second")
	r.End(v1.PhaseSucceeded)
	a.Expect(rig.Removed(target))
}

func TestAllReplicasCrashLoop(t *testing.T) {
	a, target, spare := scene(t)
	a.Deployment("web", 2, rig.Sandboxed("crash-loop", "true"))
	a.Budget("web", "web", "max 1")
	a.Open(spare)
	a.Run("plan", target.Node).Want(t, 4, "is blocked", "not ready", "unhealthyPodEvictionPolicy")
	r := a.Begin("remove", target.Node)
	rig.Contains(t, r.Blocked(v1.CauseBudget, "not ready").Remedy, "unhealthyPodEvictionPolicy")
	a.Kubectl("", "--context", "main", "patch", "pdb", "web", "-n", a.NS, "-p", `{"spec":{"unhealthyPodEvictionPolicy":"`+string(policyv1.AlwaysAllow)+`"}}`).Want(t, 0)
	r.End(v1.PhaseSucceeded)
	a.Expect(rig.Removed(target))
}

func TestPodsThatWouldComeBackCauseNoLoop(t *testing.T) {
	a, target, _ := scene(t)
	a.Deployment("pinned", 1, func(p *corev1.PodTemplateSpec) { p.Spec.NodeName = target.Node })
	a.Deployment("tolerant", 1, func(p *corev1.PodTemplateSpec) {
		p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	})
	a.Run("remove", target.Node, "--yes", "--allow", "capacity").Want(t, 0, "Warnings", a.NS+"/pinned is pinned to this node by nodeName", a.NS+"/tolerant tolerates the cordon")
	if evicted := a.Evicted(); len(evicted) > 1 || len(evicted) == 1 && !strings.HasPrefix(evicted[0], "tolerant") {
		t.Errorf("evicted %v, want at most the first tolerant pod", evicted)
	}
	a.Expect(withCasualties(target))
}

func TestAPinnedPodKeepsItsBudget(t *testing.T) {
	a, target, _ := scene(t)
	a.Deployment("pinned", 2, func(p *corev1.PodTemplateSpec) { p.Spec.NodeName = target.Node })
	a.Budget("pinned", "pinned", "max 1")
	a.Run("plan", target.Node).Want(t, 4, "can spare 1 pod")
	r := a.Begin("remove", target.Node)
	r.Blocked(v1.CauseBudget, "pinned to this node")
	a.Run("edit", r.Name, "--disable-eviction").Want(t, 0)
	r.End(v1.PhaseSucceeded)
	r.Event("BudgetOverridden", a.NS+"/pinned-")
}

func TestAStatefulSetsNextPodIsUntouched(t *testing.T) {
	a, target, spare := scene(t)
	a.StatefulSet("db", 2)
	a.Budget("db", "db", "max 1")
	a.Open(spare)
	fewest := a.WatchReady("db")
	a.Run("remove", target.Node, "--yes").Want(t, 0, "StatefulSet "+a.NS+"/db")
	a.Expect(rig.Removed(target))
	rig.Equal(t, "evictions", slices.Sorted(slices.Values(a.Evicted())), "[db-0 db-1]")
	rig.Equal(t, "the fewest ready pods", fewest(), 1)
	a.AwaitRunning("db", 2)
}

func TestAFinalizerIsNamed(t *testing.T) {
	a, target, _ := scene(t)
	a.Pod("held", func(p *corev1.PodTemplateSpec) { p.Finalizers = []string{"example.com/backup"} })
	a.AwaitRunning("held", 1)
	a.Run("plan", target.Node).Want(t, 0, "is lost", "no controller")
	r := a.Begin("remove", target.Node)
	rig.Equal(t, "pods", r.Blocked(v1.CauseFinalizer, "example.com/backup").Pods, []string{a.NS + "/held"})
	rig.Must(a.API.CoreV1().Pods(a.NS).Patch(t.Context(), "held", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{}))(t)
	r.End(v1.PhaseSucceeded)
}

func TestAnUnreachableNode(t *testing.T) {
	a, target, spare := scene(t)
	a.Deployment("free", 1, a.Volume("data", nil))
	a.Deployment("web", 1)
	a.Budget("web", "web", "min 1")
	a.AwaitAttached(target, 1)
	a.Open(spare)
	a.Order(t, "stop-vm", target.Name)
	rig.Eventually(t, "the budget to notice", func() error {
		b := rig.Must(a.API.PolicyV1().PodDisruptionBudgets(a.NS).Get(t.Context(), "web", metav1.GetOptions{}))(t)
		return rig.Unless(b.Status.CurrentHealthy == 0, "it counts %d", b.Status.CurrentHealthy)
	})
	a.Run("plan", target.Node).Want(t, 4, "is unreachable")

	r := a.Begin("remove", target.Node)
	r.Blocked(v1.CauseBudget, a.NS+"/web")
	a.DropBudget("web")
	r.End(v1.PhaseSucceeded)
	rig.Equal(t, "evictions", len(a.Evicted()), 2)
	a.Expect(withCasualties(target))
}

func TestTwoTargetsEvictEachPodOnce(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 3)
	a := p.Apps(p.M[0], p.M[1])
	a.Deployment("web", 6)
	a.Budget("web", "web", "max 2")
	a.Open(p.M[2])
	var before []string
	for _, pod := range a.Pods("web") {
		before = append(before, pod.Name)
	}
	fewest := a.WatchReady("web")
	a.Run("remove", p.M[0].Node, p.M[1].Node, "--yes").Want(t, 0, "allows 2 at a time")
	rig.Equal(t, "evicted", slices.Sorted(slices.Values(a.Evicted())), before)
	rig.Equal(t, "the budget held", fewest() >= 4, true)
	p.Expect(rig.Removed(p.M[:2]...))
}

func TestTooLittleRoomIsRefusedUnlessWaived(t *testing.T) {
	a, target, spare := scene(t)
	a.Deployment("big", 2, func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("3")}
		p.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false"
	})
	a.Open(spare)
	a.Deployment("tenant", 1, func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}
	})
	a.Run("remove", target.Node, "--yes").Want(t, 3, "1 pod of Deployment "+a.NS+"/big", "requests 3 cpu", "1 node short of cpu", "--allow capacity", "safe-to-evict=false")
	a.ApplyRemoval(t, rig.Targets(target)).End(v1.PhaseRefused, "capacity")
	a.Run("remove", target.Node, "--yes", "--allow", "capacity").Want(t, 0, "capacity is waived")
	a.Expect(rig.Removed(target))
}

func TestDrainAndUncordonOnTheirOwn(t *testing.T) {
	a, target, spare := scene(t)
	a.Deployment("web", 2)
	a.Open(spare)
	done := a.Begin("drain", target.Node, "--load-balancer-wait", "2s").End(v1.PhaseSucceeded, "still cordoned").Status.Machines[0]
	rig.Equal(t, "states", rig.States(done), "[Removing Cordoned Draining Detaching Drained]")
	evictions, _ := a.Requests()
	if first := evictions[0].Time; len(evictions) != 2 || first.Before(done.Since(v1.StateCordoned).Add(2*time.Second)) {
		t.Errorf("%d evictions, the first at %s; want 2, after the load balancers' wait from %s", len(evictions), first, done.Since(v1.StateCordoned))
	}
	a.Expect(rig.Outcome{Cordoned: []rig.Machine{target}})
	a.Run("uncordon", target.Node).Want(t, 0, "uncordoned")
	rig.Equal(t, "cordoned", a.Node(target).Spec.Unschedulable, false)
}

func TestPodsLeaveInClusterAPIsOrder(t *testing.T) {
	a, target, spare := scene(t)
	for name, drain := range map[string]string{"early": "{behavior: Drain, order: -5}", "ruled-out": "{behavior: Skip}"} {
		a.Kubectl(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDrainRule, metadata: {name: `+a.NS+name+`}, spec: {drain: `+drain+`,
			machines: [{selector: {matchLabels: {`+rig.PoolLabel+`: `+a.Name+`}}}], pods: [{selector: {matchLabels: {app: `+name+`}}}]}}`, "apply", "-f", "-").Want(t, 0)
		a.Deployment(name, 1, rig.Sandboxed("stop-seconds", "0.5"))
	}
	a.Deployment("critical", 1, func(p *corev1.PodTemplateSpec) { p.Spec.PriorityClassName = "system-cluster-critical" })
	a.Deployment("ordinary", 1)
	a.Deployment("skipped", 1, rig.Labelled("cluster.x-k8s.io/drain", "skip"))
	a.Pod("batch", rig.Labelled("cluster.x-k8s.io/drain", "wait-completed"))
	a.AwaitRunning("batch", 1)
	a.Open(spare)
	apps := func() (names []string) {
		for _, pod := range a.Evicted() {
			names = append(names, strings.Split(pod, "-")[0])
		}
		return names
	}

	r := a.Begin("remove", target.Node)
	r.Blocked(v1.CausePodRunning, "left to complete")
	rig.Eventually(t, "the ordinary pod's eviction", func() error { return rig.Unless(len(apps()) >= 2, "evicted %v", apps()) })
	rig.Equal(t, "evicted while the batch pod runs", apps(), "[early ordinary]")
	rig.Must(a.API.CoreV1().Pods(a.NS).Patch(t.Context(), "batch", types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`), metav1.PatchOptions{}, "status"))(t)
	r.End(v1.PhaseSucceeded)
	rig.Equal(t, "evicted", apps(), "[early ordinary batch critical]")
	rig.Equal(t, "pods left on the VM", len(a.Events("destroyed")[0].Pods), 2)
}

func TestPinnedPodsCannotSpendOneAllowanceTwice(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 2)
	a := p.Apps(p.M...)
	for i, m := range p.M {
		// Held, so that the first to commit stays in that state.
		p.Annotate(t, rig.MachineKind, m.Name, rig.TestHook, "")
		a.Deployment(m.Node, 1, func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeName, pod.Labels["tier"] = p.M[i].Node, "pinned" })
	}
	a.Budget("pinned", p.M[0].Node, "max 1", func(s *policyv1.PodDisruptionBudgetSpec) {
		s.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "pinned"}}
	})
	a.Begin("remove", p.M[0].Node).Reach(p.M[0], v1.StateDeleting)
	second := a.Begin("remove", p.M[1].Node)
	second.Blocked(v1.CauseBudget, "pinned to this node")
	a.Run("cancel", second.Name).Want(t, 0)
}
