package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drainability"
	"github.com/nodeshed/nodeshed/test/rig"
)

// accounts are two users. drainer has the rights that kubectl drain needs, and no other.
const accounts = `{apiVersion: v1, kind: List, items: [
	{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: drainer}, rules: [
		{apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}, {apiGroups: [""], resources: [pods], verbs: [get, list]},
		{apiGroups: [""], resources: [pods/eviction], verbs: [create]}, {apiGroups: [apps], resources: [daemonsets], verbs: [get]}]},
	{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]},
	{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: drainer}, roleRef: {kind: ClusterRole, name: drainer}, subjects: [{kind: User, name: drainer}]},
	{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader}, roleRef: {kind: ClusterRole, name: reader}, subjects: [{kind: User, name: reader}]}]}`

func addAccounts(c rig.Cluster) error {
	applied := c.Kubectl(accounts, "apply", "-f", "-")
	return rig.Unless(applied.Code == 0, "%s", applied.Output())
}

var startBare = sync.OnceValues(func() (rig.Cluster, error) {
	c, err := sandbox.StartStandalone("Plain")
	if err == nil {
		err = addAccounts(c)
	}
	return c, err
})

// bare is a cluster with no machine platform, and nothing of nodeshed's.
func bare(t *testing.T) rig.Cluster {
	t.Helper()
	c := rig.Must(startBare())(t)
	awaitAccess(t, c.Sandbox, c.Server, "reader", "list", "", "nodes", "")
	return c
}

// awaitDraining waits until a command has tainted a node, and shows a blocker.
func awaitDraining(t *testing.T, command *rig.Running) {
	t.Helper()
	rig.Eventually(t, "the drain to block", func() error {
		return rig.Unless(strings.Contains(command.Progress(), "way out"), "it said:\n%s", command.Progress())
	})
}

func TestADrainNeedsOnlyTheRightsOfKubectl(t *testing.T) {
	t.Parallel()
	p := bare(t).NewPool(t, 2)
	a := p.Apps(p.M[0])
	a.Deployment("web", 3)
	a.Budget("web", "web", "max 1")
	a.DaemonSet("agent", 1)
	a.StatefulSet("db", 1, a.Volume("data", nil))
	a.Open(p.M[1])
	ready := a.WatchReady("web")
	kubectlsFlags := []string{"--ignore-daemonsets", "--delete-emptydir-data", "--force", "--timeout=5m", "--grace-period=30", "--as", "drainer"}

	p.Nodeshed(append([]string{"drain", p.M[0].Node, "--yes"}, kubectlsFlags...)...).
		Want(t, 0, "runs in this process", "PodDisruptionBudgets cannot be read", "may not list", "succeeded: drained "+p.M[0].Node)
	rig.Equal(t, "evictions, and the fewest ready pods", []int{len(a.Evicted()), ready()}, "[4 2]")
	for _, pod := range slices.Concat(a.Pods("web"), a.Pods("db")) {
		rig.Equal(t, pod.Name+" is on the drained node", pod.Spec.NodeName == p.M[0].Node, false)
	}
	p.Expect(rig.Outcome{Cordoned: p.M[:1]})
	rig.Equal(t, "the note that only an operator would take off", p.Node(p.M[0]).Annotations[v1.AnnotationMaintenance], "")
	p.Nodeshed("uncordon", p.M[0].Node, "--as", "drainer").Want(t, 0)
	p.Expect(rig.Outcome{})
	p.Nodeshed("check", "--as", "drainer").Want(t, 1, "PodDisruptionBudgets could not be read")
	p.Nodeshed("drain", p.M[1].Node, "--yes", "--disable-eviction", "--as", "drainer").Want(t, 1, "a permission is missing", "undid its changes")
	// The account is enough for kubectl too, and is not too much.
	p.Kubectl("", append([]string{"drain", p.M[1].Node}, kubectlsFlags...)...).Want(t, 0, "drained")
	p.Kubectl("", "get", "pdb", "-A", "--as", "drainer").Want(t, 1, "forbidden")
}

func TestAReadOnlyAccountPlansAndChecks(t *testing.T) {
	t.Parallel()
	a := blocked(t, bare(t))
	a.Deployment("cache", 1, inPool(a.Pool), func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	})
	read := func(args ...string) rig.Result { return a.Nodeshed(append(args, "--as", "reader")...) }
	read("get", "pools").Want(t, 0, a.Name, "in-cluster")
	read("plan", a.M[0].Node).Want(t, 4, "Drain 1 machine", "can never be evicted")
	read("plan", "-l", rig.PoolLabel+"="+a.Name, "--allow", "capacity").Want(t, 4, "Drain 2 machines")
	for _, verb := range []string{"remove", "replace"} {
		read(verb, a.M[1].Node, "--yes").Want(t, 3, "cannot delete their machines", "aws autoscaling terminate-instance")
	}
	read("scale", a.Name, "--by", "1", "--yes").Want(t, 3, "cannot delete their machines")
	read("rotate", a.Name, "--yes").Want(t, 3, "cannot delete their machines")
	read("drain", a.M[1].Node, "--yes").Want(t, 1, "missing permission")

	check := func(code int, args ...string) (findings []drainability.Finding) {
		var report drainability.Report
		rig.Check(t, json.Unmarshal([]byte(read(append(args, "check", "-o", "json", "--workload-namespace", a.NS)...).Want(t, code).Stdout), &report))
		return report.Clusters[0].Findings
	}
	var problems []string
	findings := check(4)
	for _, f := range findings {
		problems = append(problems, f.Name+" "+string(f.Problem))
	}
	rig.Equal(t, "the findings", problems, "[cache goes-down cache loses-data web blocks]")
	read("check", "--workload-namespace", "no-such").Want(t, 2, "no cluster has")
	read("check").Want(t, 4, "Deployment "+a.NS+"/web blocks", "could not be drained")
	read("check", "-o", "markdown").Want(t, 4, "### Namespace "+a.NS)
	read("check", "-o", "csv").Want(t, 4, a.NS+",Deployment,web,blocks,1,"+a.M[0].Node)

	// The patch is all that it takes.
	patch := findings[2].Patch
	a.Kubectl("", "patch", patch.Resource, patch.Name, "-n", a.NS, "-p", patch.Body).Want(t, 0)
	rig.Eventually(t, "the fix to show", func() error { return rig.Unless(read("check", "--workload-namespace", a.NS).Code == 0, "it does not") })
	check(4, "--fail-on", "Loses-Data")
	a.Expect(rig.Outcome{})
}

func TestAnInterruptUndoesADrain(t *testing.T) {
	t.Parallel()
	a := blocked(t, bare(t))
	a.Nodeshed("drain", a.M[0].Node, "--yes", "--no-wait").Want(t, 2, "--no-wait needs an operator")
	command := a.Start("drain", a.M[0].Node, "--yes")
	awaitDraining(t, command)
	a.Run("drain", a.M[0].Node, "--yes").Want(t, 3, "another `nodeshed drain` is draining")
	a.Run("uncordon", a.M[0].Node).Want(t, 3, "Ctrl-C there")
	if out := a.Run("doctor").Output(); strings.Contains(out, "node "+a.M[0].Node+":") {
		t.Errorf("doctor takes a running drain for a leftover:\n%s", out)
	}
	rig.Check(t, command.Process.Signal(os.Interrupt))
	command.Result().Want(t, 130, "Undoing the drain", "undid its changes to "+a.M[0].Node)
	a.Expect(rig.Outcome{})

	a.Run("drain", a.M[0].Node, "--yes", "--timeout", "1s").Want(t, 1, "undid its changes")
	a.Expect(rig.Outcome{})
}

// It has a cluster of its own, since doctor repairs whatever it finds.
func TestAKilledDrainIsCleanedUp(t *testing.T) {
	t.Parallel()
	p := rig.Must(sandbox.StartStandalone("Plain"))(t).NewPool(t, 3)
	a := p.Apps(p.M[0])
	a.Deployment("web", 1, rig.Sandboxed("start-seconds", "0"))
	a.Budget("web", "web", "min 1")
	replicas := func() int32 {
		return *rig.Must(a.API.AppsV1().Deployments(a.NS).Get(t.Context(), "web", metav1.GetOptions{}))(t).Spec.Replicas
	}
	// The pod that the surge adds has no node, so the drain stays in the middle of it.
	surgeThen := func(signal syscall.Signal) *rig.Running {
		command := a.Start("drain", p.M[0].Node, p.M[1].Node, "--yes", "--surge", "--allow", "capacity")
		rig.Eventually(t, "the surge", func() error { return rig.Unless(replicas() == 2, "it said:\n%s", command.Progress()) })
		rig.Check(t, command.Process.Signal(signal))
		return command
	}

	asleep := surgeThen(syscall.SIGSTOP)
	a.Run("doctor").Want(t, 1, "a drain that was killed")
	a.Run("doctor", "--fix", "--yes")
	rig.Check(t, asleep.Process.Signal(syscall.SIGCONT))
	asleep.Result().Want(t, 1, "another command has cleaned up after it")
	rig.Equal(t, "replicas after doctor", replicas(), 1)
	a.Expect(rig.Outcome{})

	surgeThen(syscall.SIGKILL).Result()
	a.DropBudget("web")
	a.Open(p.M[2])
	a.Run("drain", p.M[0].Node, "--yes").Want(t, 0, "An earlier drain was killed", "What it did to "+p.M[1].Node+" is undone")
	rig.Equal(t, "replicas after a second run", replicas(), 1)
	a.Expect(rig.Outcome{Cordoned: p.M[:1]})
}

func TestAPodSelectorLeavesTheOtherPods(t *testing.T) {
	t.Parallel()
	a := blocked(t, bare(t))
	a.Pod("batch", func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeName = a.M[0].Node })
	a.AwaitRunning("batch", 1)
	oneMessage(t, a.Run("drain", a.M[0].Node, "--yes", "--pod-selector", "app in"), 2, "--pod-selector")
	a.Run("drain", a.M[0].Node, "--yes", "--pod-selector", "app=batch").Want(t, 0, "the pod selector")
	rig.Equal(t, "evicted", a.Evicted(), "[batch]")
}

func TestTheDashboardOnAPlainCluster(t *testing.T) {
	t.Parallel()
	browser := rig.NewBrowser(t)
	a := blocked(t, bare(t))
	page := browser.Open(t, a.StartDashboard(t).Link)
	page.Click("a.tile")
	page.See("#fixed", "cannot delete their machines")
	page.Click(rowOf(a.M[0]) + " [data-menu]")
	page.Click("#menu" + named("Drain"))
	page.See("dialog form", "Can never be evicted", "nodeshed drain "+a.M[0].Node)
	page.Click("#plan-close")
	page.Click("#check")
	page.See("#findings-in-"+a.NS, "Blocks", "kubectl patch deployment web -n "+a.NS)
	page.See("#stuck", a.M[0].Node)
	rig.Contains(t, page.Eval(`(() => { const r = new XMLHttpRequest(); r.open("GET", location.pathname + "/csv", false); r.send(); return r.responseText })()`), a.NS+",Deployment,web,blocks")
}

func TestATenantCannotDrainTheManagementCluster(t *testing.T) {
	t.Parallel()
	// This cluster has nodes, and Gardener's CRDs make it a management cluster.
	c := rig.Must(sandbox.StartStandalone("Plain"))(t)
	crd := sandbox.Kubectl("", "get", "crd", "machines.machine.sapcloud.io", "-o", "json").Want(t, 0).Stdout
	c.Kubectl(strings.Replace(crd, `"resourceVersion"`, `"ignored"`, 1), "create", "--validate=false", "-f", "-").Want(t, 0)
	c.Nodeshed("install", "--crds-only").Want(t, 0)
	p := c.NewPool(t, 1)
	home, tenant := c.InNewNamespace(t), c.InNewNamespace(t)
	drain := func(from rig.Cluster) *rig.Removal { return from.ApplyRemoval(t, "action: Drain", rig.Targets(p.M[0])) }
	start := func(flags ...string) *rig.Operator {
		o := rig.Must(c.StartOperator(c.Kubeconfig(), append(flags, "--lease-namespace", home.Namespace, "--leader-elect=false")...))(t)
		t.Cleanup(o.Kill)
		return o
	}
	rig.Eventually(t, "the CRD", func() error {
		return rig.Unless(c.Nodeshed("get", "clusters", "-o", "name").Stdout == "", "the cluster shows itself")
	})

	o := start()
	drain(tenant).End(v1.PhaseRefused, "only in the operator's namespace")
	drain(home).End(v1.PhaseRefused, "install --own-nodes")
	o.Kill()
	c.Nodeshed("operator", "-n", tenant.Namespace, "--own-nodes").Want(t, 2, "needs --lease-namespace")
	start("--own-nodes")
	drain(tenant).End(v1.PhaseRefused, "only in the operator's namespace")
	p.Expect(rig.Outcome{})
	home.Nodeshed("drain", p.M[0].Node, "--yes", "--cluster", "in-cluster", "-n", home.Namespace).Want(t, 0, "Removal drain-")
	p.Expect(rig.Outcome{Cordoned: p.M})
}

// The sandbox's pods run no program, so this test runs the operator for as long as its pod does.
func TestTheOperatorRemovesItsOwnNode(t *testing.T) {
	t.Parallel()
	c := rig.Must(sandbox.StartStandalone("Karpenter"))(t)
	p := c.NewPool(t, 1)
	a := p.Apps(p.M[0])
	a.Deployment("web", 2, rig.Sandboxed("stop-seconds", "1"))
	c.Nodeshed("install", "--image", "a").Want(t, 0, "serves this cluster's own nodes", "ClusterRole nodeshed-own-nodes installed")
	c.Kubectl("", "scale", "deployment", "nodeshed", "-n", "nodeshed", "--replicas=1").Want(t, 0)
	p.Resize(1)
	a.Open(p.Await("a second node", func(m rig.Machine) bool { return p.IsNew(m) && m.Node != "" }))
	p.AwaitRest()
	target := p.M[0]
	p.TakeStock()

	var mu sync.Mutex
	var hosts []string
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		var pod corev1.Pod
		var operator *rig.Operator
		for pods := p.API.CoreV1().Pods("nodeshed"); t.Context().Err() == nil; {
			list, err := pods.List(t.Context(), metav1.ListOptions{})
			if err != nil {
				continue
			}
			ready := slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return !rig.Ready(&p) })
			if operator != nil && !slices.ContainsFunc(ready, func(p corev1.Pod) bool { return p.UID == pod.UID }) {
				operator.Kill()
				operator = nil
			}
			if operator == nil && len(ready) > 0 {
				pod = ready[0]
				if operator, err = c.StartReplica(c.Server, pod.Spec); err != nil {
					t.Error(err)
					return
				}
				defer operator.Kill()
				mu.Lock()
				hosts = append(hosts, pod.Spec.NodeName)
				mu.Unlock()
			}
			if w, err := pods.Watch(t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion}); err == nil {
				<-w.ResultChan()
				w.Stop()
			}
		}
	})

	// Without -n, the command finds the operator's namespace by itself.
	c.Nodeshed("remove", target.Node, "--yes").Want(t, 0, "nodeshed/in-cluster", "Deployment nodeshed/nodeshed", "succeeded")
	p.Expect(rig.Removed(target))
	mu.Lock()
	rig.Equal(t, "the operator ran on the target, and then elsewhere", fmt.Sprint(len(hosts), hosts[0] == target.Node, hosts[len(hosts)-1] == target.Node), "2 true false")
	mu.Unlock()
	evicted := slices.DeleteFunc(c.Writes(t, c.Server, "eviction"), func(w rig.Write) bool { return !w.Ours() || w.ResponseStatus.Code >= 300 })
	rig.Contains(t, evicted[len(evicted)-1].ObjectRef.Name, "nodeshed-")

	c.Nodeshed("install", "--own-nodes=false").Want(t, 0)
	c.Kubectl("", "get", "clusterrolebinding", "nodeshed-own-nodes").Want(t, 1, "not found")
}
