package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// pair returns a namespace whose pods start on the first machine of a new pool of two.
func pair(t *testing.T) (a *rig.Apps, target, spare rig.Machine) {
	t.Helper()
	t.Parallel()
	p := drains.NewPool(t, 2)
	return p.Apps(p.M[0]), p.M[0], p.M[1]
}

// planOf returns the plan, which must come with this exit code.
func planOf(a *rig.Apps, code int, args ...string) (plan v1.Plan) {
	a.T.Helper()
	rig.Check(a.T, json.Unmarshal([]byte(a.Run(append([]string{"plan", "-o", "json"}, args...)...).Want(a.T, code).Stdout), &plan))
	return plan
}

// verdictsOf lists a workload's verdicts with their counts, the gravest first.
func verdictsOf(plan v1.Plan, name string) (verdicts []string) {
	for _, w := range plan.Workloads {
		if w.Name == name {
			verdicts = append(verdicts, fmt.Sprint(w.Verdict, " ", w.Count))
		}
	}
	return verdicts
}

func annotated(key, value string) rig.Option {
	return func(t *corev1.PodTemplateSpec) { t.Annotations[key] = value }
}

func patchPod(a *rig.Apps, name, patch string, subresource ...string) {
	a.T.Helper()
	rig.Must(a.API.CoreV1().Pods(a.NS).Patch(a.T.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))(a.T)
}

func TestReplicasThatAreAllOnTheTargetGoDownUnlessSurged(t *testing.T) {
	a, target, spare := pair(t)
	a.Deployment("dns", 2, rig.Sandboxed("start-seconds", "1"))
	a.Deployment("solo", 1, rig.Sandboxed("start-seconds", "1"))
	a.Open(spare)
	dns, solo := a.WatchReady("dns"), a.WatchReady("solo")
	a.Run("plan", target.Node).Want(t, 0, "goes down", "--surge moves it with no downtime",
		fmt.Sprintf("This takes down Deployment %s/dns and Deployment %[1]s/solo.", a.NS))
	rig.Equal(t, "with drain off", verdictsOf(planOf(a, 0, target.Node, "--drain=false", "--surge"), "dns"), "[GoesDown 2]")

	a.Run("remove", target.Node, "--yes", "--protect", "Downtime").Want(t, 3, "Refused by downtime")
	a.ApplyRemoval(t, rig.Targets(target), "protect: [Downtime]").End(v1.PhaseRefused, "downtime", a.NS+"/solo")
	a.Run("policy", a.Name, "--protect", "downtime").Want(t, 0, "Protect:       downtime")
	a.ApplyRemoval(t, rig.Targets(target)).End(v1.PhaseRefused, "downtime")
	a.Run("plan", target.Node, "--allow", "downtime").Want(t, 0, "downtime is waived")

	done := a.Begin("remove", target.Node, "--surge").End(v1.PhaseSucceeded)
	rig.Equal(t, "the forecast", verdictsOf(*done.Status.Plan, "dns"), "[Moves 2]")
	rig.Equal(t, "each had a ready pod throughout", []bool{dns() > 0, solo() > 0}, "[true true]")
	a.AwaitRunning("dns", 2)
	a.AwaitRunning("solo", 1)
}

func TestProtectedDowntimeHoldsAReplicaThatBecomesTheLast(t *testing.T) {
	a, target, spare := pair(t)
	a.StatefulSet("db", 1)
	a.Pod("gate", rig.Labelled("cluster.x-k8s.io/drain", "wait-completed"))
	a.AwaitRunning("gate", 1)
	a.Open(spare)
	a.Close(target)
	a.Kubectl("", "--context", a.Server, "-n", a.NS, "scale", "statefulset/db", "--replicas=2").Want(t, 0)
	a.AwaitRunning("db", 2)
	// The rule puts the database after the gate, so that the other replica can fail between the plan and its turn.
	a.Kubectl(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDrainRule, metadata: {name: `+a.NS+`}, spec: {drain: {behavior: Drain, order: 5},
		machines: [{selector: {matchLabels: {`+rig.PoolLabel+`: `+a.Name+`}}}], pods: [{selector: {matchLabels: {app: db}}}]}}`, "create", "--validate=false", "-f", "-").Want(t, 0)
	rig.Eventually(t, "the rule and the second replica to be seen", func() error {
		r := a.Run("plan", target.Node, "--protect", "downtime")
		return rig.Unless(r.Code == 0, "%s", r.Output())
	})
	r := a.Begin("remove", target.Node, "--protect", "downtime")
	r.Blocked(v1.CausePodRunning, "left to complete")
	patchPod(a, "db-1", `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`, "status")
	patchPod(a, "gate", `{"status":{"phase":"Succeeded"}}`, "status")

	b := r.Blocked(v1.CauseDowntime, "StatefulSet "+a.NS+"/db has no ready replica")
	rig.Equal(t, "the last replica was evicted", slices.Contains(a.Evicted(), "db-0"), false)
	rig.Contains(t, b.Remedy, "--allow downtime")
	a.Run("edit", r.Name, "--allow", "downtime").Want(t, 0)
	r.End(v1.PhaseSucceeded)
}

func TestAJobWithoutRetriesIsLostOrWaitedFor(t *testing.T) {
	a, target, _ := scene(t)
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "report"}, Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: a.Template("report")}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	rig.Must(a.API.BatchV1().Jobs(a.NS).Create(t.Context(), job, metav1.CreateOptions{}))(t)
	a.AwaitRunning("report", 1)
	a.Run("plan", target.Node, "--allow", "capacity").Want(t, 0, "its Job has no retries left", "--wait-for-jobs")
	rig.Equal(t, "the forecast", verdictsOf(planOf(a, 0, target.Node, "--wait-for-jobs"), "report"), "[Waits 1]")

	a.Run("remove", target.Node, "--yes", "--wait-for-jobs", "--drain-timeout", "2s").Want(t, 1, "timed out after 2s", "as a Job's pod")
	r := a.Begin("remove", target.Node, "--wait-for-jobs")
	r.Blocked(v1.CausePodRunning, "as a Job's pod")
	patchPod(a, a.Pods("report")[0].Name, `{"status":{"phase":"Succeeded"}}`, "status")
	r.End(v1.PhaseSucceeded)
	rig.Eventually(t, "the Job to complete", func() error {
		status := rig.Must(a.API.BatchV1().Jobs(a.NS).Get(t.Context(), "report", metav1.GetOptions{}))(t).Status
		return rig.Unless(status.Succeeded == 1 && status.Failed == 0, "its status is %+v", status)
	})
}

func TestPodsMarkedNotToBeDisturbedCanBeWaitedFor(t *testing.T) {
	a, target, spare := pair(t)
	a.Deployment("karpenter", 1, annotated("karpenter.sh/do-not-disrupt", "true"))
	a.Deployment("autoscaler", 1, annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"))
	a.Open(spare)
	a.Run("plan", target.Node).Want(t, 0, "is marked do-not-disrupt=true", "is marked safe-to-evict=false")

	r := a.Begin("remove", target.Node, "--wait-for-do-not-disrupt")
	r.Blocked(v1.CausePodRunning, "safe-to-evict=false")
	unmarked := a.Pods("autoscaler")[0].Name
	patchPod(a, unmarked, `{"metadata":{"annotations":null}}`)
	b := r.Blocked(v1.CausePodRunning, "do-not-disrupt=true")
	rig.Eventually(t, "the unmarked pod's eviction", func() error {
		return rig.Unless(slices.Equal(a.Evicted(), []string{unmarked}), "evicted %v", a.Evicted())
	})
	rig.Contains(t, b.Remedy, "--wait-for-do-not-disrupt=false")
	a.Run("edit", r.Name, "--wait-for-do-not-disrupt=false").Want(t, 0)
	r.End(v1.PhaseSucceeded)
}

func TestASpreadThatCountsTheCordonedNodeIsForeseen(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 3)
	a := p.Apps(p.M...)
	a.Deployment("web", 6, func(pod *corev1.PodTemplateSpec) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: rig.Selector("web")},
		}
	})
	rig.Equal(t, "without a budget", verdictsOf(planOf(a, 0, p.M[0].Node), "web"), "[Waits 2]")
	a.Budget("web", "web", "max 1")
	rig.Equal(t, "under a budget", verdictsOf(planOf(a, 3, p.M[0].Node), "web"), "[Blocked 1 Unschedulable 1]")

	r := a.Begin("remove", p.M[0].Node, "--allow", "capacity")
	b := r.Blocked(v1.CauseBudget, "didn't match pod topology spread constraints")
	pods := a.Pods("web")
	rig.Contains(t, b.Message, pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })].Name+" is Pending")
	a.DropBudget("web")
	r.End(v1.PhaseSucceeded)
	a.AwaitRunning("web", 6)
}

func TestAHostPortThatIsTakenEverywhereLeavesNoRoom(t *testing.T) {
	a, target, spare := pair(t)
	a.Open(spare)
	a.Deployment("edge", 2, func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8443, HostPort: 8443}}
	})
	a.Run("plan", target.Node).Want(t, 3, "has nowhere to go", "host port 8443 taken", "Refused by capacity")
	a.ApplyRemoval(t, rig.Targets(target)).End(v1.PhaseRefused, "capacity", "host port 8443")
}

func TestAVolumesOnlyCopyIsNamedWithOrWithoutItsPod(t *testing.T) {
	a, target, spare := pair(t)
	a.Workload("store", "kind: StatefulSet", "replicas: 1", "volumes: 1", "localVolumes: true")
	a.Open(spare)
	a.Close(target)
	a.Deployment("web", 2)
	a.Open(target)
	volume := rig.Must(a.API.CoreV1().PersistentVolumeClaims(a.NS).List(t.Context(), metav1.ListOptions{}))(t).Items[0].Spec.VolumeName
	a.Run("scale", a.Name, "--by", "-1", "--dry-run").Want(t, 0, "machine "+spare.Name)

	a.Run("drain", target.Node, "--yes").Want(t, 0, "is down until the node is back", "This takes down StatefulSet "+a.NS+"/store.")
	a.Run("plan", target.Node).Want(t, 0, "Volumes destroyed", "This destroys volume "+volume)
	a.Run("remove", target.Node, "--yes", "--protect", "local-data").Want(t, 3, "Refused by local-data")
	a.ApplyRemoval(t, rig.Targets(target), "protect: [LocalData]").End(v1.PhaseRefused, "local-data", volume)
	a.Run("uncordon", target.Node).Want(t, 0)
	a.AwaitRunning("store", 1)
}

func TestANodeThatATerminatingPodWillNeedIsNotTaken(t *testing.T) {
	a, old, fresh := pair(t)
	a.StatefulSet("db", 1, rig.Sandboxed("stop-seconds", "3600"), graceOf(3600))
	a.Open(fresh)
	a.PatchNode(old, `{"spec":{"unschedulable":true}}`)
	rig.Check(t, a.API.CoreV1().Pods(a.NS).Delete(t.Context(), "db-0", metav1.DeleteOptions{}))
	a.Run("plan", fresh.Node).Want(t, 3, "1 pod of StatefulSet "+a.NS+"/db")
	a.Run("scale", a.Name, "--by", "-1", "--dry-run").Want(t, 0, "machine "+old.Name)
}

func TestOnlyDataOfValueCountsAsLost(t *testing.T) {
	a, target, spare := pair(t)
	with := func(source corev1.VolumeSource) rig.Option {
		return func(pod *corev1.PodTemplateSpec) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: source}}
		}
	}
	disk := with(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	a.Deployment("meshed", 1, with(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}))
	a.Deployment("declared", 1, disk, annotated("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes", "other, tmp"))
	a.Deployment("cache", 1, disk)
	a.Deployment("host", 1, with(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/app"}}))
	a.Open(spare)
	// The operator's plan comes from its caches, which keep only part of a pod.
	cached := a.ApplyRemoval(t, rig.Targets(target), "dryRun: true", "drain: {surge: true}").End(v1.PhaseSucceeded).Status.Plan
	for _, plan := range []v1.Plan{planOf(a, 0, target.Node, "--surge"), *cached} {
		rig.Equal(t, "verdicts", slices.Concat(verdictsOf(plan, "meshed"), verdictsOf(plan, "declared"), verdictsOf(plan, "cache")), "[Moves 1 Moves 1 Lost 1]")
		rig.Contains(t, fmt.Sprint(plan.Warnings), "/host writes to hostPath /var/lib/app")
	}
}

func TestAPodWithAKeyCalledNodeNameIsEvicted(t *testing.T) {
	a, target, spare := pair(t)
	a.Deployment("annotated", 1, annotated("nodeName", "x"))
	a.Deployment("labelled", 1, rig.Labelled("nodeName", "x"))
	a.Open(spare)
	a.Run("remove", target.Node, "--yes").Want(t, 0)
	rig.Equal(t, "evictions", len(a.Evicted()), 2)
}

func TestTheAdviceForABudgetThatAllowsNoneWorks(t *testing.T) {
	a, target, spare := pair(t)
	a.Deployment("web", 2)
	a.Budget("web", "web", "max 0")
	a.Open(spare)
	r := a.Begin("remove", target.Node)
	remedy := r.Blocked(v1.CauseBudget, "will never allow this").Remedy
	advice := regexp.MustCompile(`^more replicas do not help; in the workload cluster, kubectl patch pdb (\S+) -n (\S+) -p '(.+?)'`).FindStringSubmatch(remedy)
	if advice == nil {
		t.Fatalf("the first way out is %q", remedy)
	}
	a.Kubectl("", "--context", a.Server, "patch", "pdb", advice[1], "-n", advice[2], "-p", advice[3]).Want(t, 0)
	r.End(v1.PhaseSucceeded)
}

func TestThePlanSaysThatItCannotSeeThePodsOfADeletedNode(t *testing.T) {
	a, target, _ := scene(t)
	a.Deployment("web", 1)
	rig.Check(t, a.API.CoreV1().Nodes().Delete(t.Context(), target.Node, metav1.DeleteOptions{}))
	a.Run("plan", target.Node).Want(t, 0, "its pods cannot be seen", "cannot be seen, since the Node is gone", "This stops whatever still runs on "+target.Node)
}

func TestEachNodeLeavesTheLoadBalancersAtItsTurn(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 3)
	a := p.Apps(p.M[0])
	a.Workload("ingress", "replicas: 1", "minAvailable: 1", "loadBalancer: Local")
	a.Open(p.M[2])
	excluded := func(m rig.Machine) bool {
		return metav1.HasLabel(a.Node(m).ObjectMeta, corev1.LabelNodeExcludeBalancers)
	}
	p.Run("policy", p.Name, "--max-parallel", "1").Want(t, 0)
	a.Run("plan", p.M[0].Node).Want(t, 4, "Service "+a.NS+"/ingress has externalTrafficPolicy Local", "loses its last node")

	r := a.Begin("drain", p.M[0].Node, p.M[1].Node)
	r.Blocked(v1.CauseBudget, "never")
	rig.Equal(t, "out of the load balancers; the second cordoned", []bool{excluded(p.M[0]), excluded(p.M[1]), a.Node(p.M[1]).Spec.Unschedulable}, "[true false true]")
	a.Run("edit", r.Name, "--exclude-from-load-balancers=false").Want(t, 0)
	rig.Eventually(t, "the label to come off", func() error { return rig.Unless(!excluded(p.M[0]), "it is there") })

	a.Run("edit", r.Name, "--exclude-from-load-balancers", "--load-balancer-wait", "1h").Want(t, 0)
	r.Await("the edit to be seen", func(n *v1.NodeRemoval) bool { return n.Status.ObservedGeneration == n.Generation })
	a.DropBudget("ingress")
	r.Says(p.M[1].Node + ": giving load balancers 1h")
	rig.Equal(t, "the second is out at its turn", excluded(p.M[1]), true)
	a.Run("cancel", r.Name).Want(t, 0)
	p.Expect(rig.Outcome{})
}
