package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/autoscaler/wire"
	"github.com/nodeshed/nodeshed/test/rig"
)

func TestWithNoOperatorTheRequestIsWithdrawn(t *testing.T) {
	t.Parallel()
	c := isolated()
	p := c.NewPool(t, 2)
	late := p.ApplyRemoval(t, rig.Targets(p.M[0]), "acceptWithin: 1s")
	p.Run("remove", p.M[1].Node, "--yes").Want(t, 1, "no operator has answered yet", "it was withdrawn", "nodeshed operator")
	rig.Equal(t, "removals", removalsOf(t, c, "remove"), "[]")
	operate(t, c, sandbox.Kubeconfig())
	late.End(v1.PhaseRefused, "expired")
	p.Expect(rig.Outcome{})
}

func TestAnUnreachableClusterHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	c := shared(rig.Unique("c"), "ClusterAPI")
	a := blocked(t, c)
	r := a.Begin("remove", a.M[0].Node)
	r.Blocked(v1.CauseBudget, "never")
	sandbox.Order(t, "cut", c.Name)
	r.Blocked(v1.CauseUnreachable, "gave no answer")

	// More waiting removals than the operator has workers.
	for range 40 {
		rig.Check(t, c.Management.Create(t.Context(), &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, GenerateName: "crowd-"},
			Spec: v1.NodeRemovalSpec{Cluster: c.Name, Targets: []v1.Target{{Name: a.M[1].Name}}, Allow: []v1.Guard{v1.GuardLastWorker}}}))
	}
	p := plain.NewPool(t, 2)
	p.Run("remove", p.M[1].Node, "--yes").Want(t, 0)
	for _, name := range removalsOf(t, c, "crowd-") {
		c.Removal(t, name).End(v1.PhaseRefused, "unreachable")
	}

	oneMessage(t, a.Run("remove", a.M[1].Node, "--yes", "--allow", "last-worker"), 1, "cannot reach cluster "+c.Name, "nor can the operator")
	a.Run("plan", a.M[1].Node, "--allow", "last-worker").Want(t, 1, "pods not checked")
	a.Run("plan", a.M[1].Node, "--allow", "last-worker", "--workload-context", c.Name+"=main").Want(t, 0)
	a.Run("plan", a.M[1].Node, "--allow", "last-worker", "--workload-context", c.Name+"=other").Want(t, 1, "none of its nodes")
	rig.Equal(t, "the other node is cordoned", a.Node(a.M[1]).Spec.Unschedulable, false)

	sandbox.Order(t, "mend", c.Name)
	a.DropBudget("web")
	r.End(v1.PhaseSucceeded)
	a.Expect(rig.Removed(a.M[0]))
}

func TestPlanAsksTheOperatorWhenOnlyThatCanReachTheCluster(t *testing.T) {
	t.Parallel()
	a := blocked(t, plain)
	laptop := rig.Must(sandbox.NewProxy())(t)
	laptop.Inject(func(r rig.Request) bool {
		secret := strings.Contains(r.Path, "/secrets")
		if secret {
			r.Fail(apierrors.NewForbidden(schema.GroupResource{Resource: "secrets"}, "", os.ErrPermission))
		}
		return secret
	})
	a.Via = laptop.Kubeconfig
	a.Run("plan", a.M[0].Node).Want(t, 4, "budget "+a.NS+"/web will never allow this")
	rig.Equal(t, "removals left", removalsOf(t, plain, a.Name), "[]")
}

func TestAKubeconfigThatReachesOutsideIsRefused(t *testing.T) {
	t.Parallel()
	// Cluster API would use such a Secret as it is, so this cluster is one that only Rancher lists.
	c := shared(rig.Unique("c"), "RancherImported")
	c.Apply(t, "pools: [{name: "+c.Name+", replicas: 1}]")
	rig.Check(t, c.Management.Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": map[string]any{"name": c.Name, "namespace": c.Namespace},
		"spec": map[string]any{"paused": true, "infrastructureRef": map[string]any{"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "SandboxCluster", "name": c.Name}},
	}}))
	c.Kubectl(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, metadata: {name: `+c.Name+`}, spec: {clusterName: `+c.Name+`, bootstrap: {dataSecretName: none},
		infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: SandboxMachine, name: none}}}`, "apply", "-f", "-").Want(t, 0)

	witness := filepath.Join(t.TempDir(), "ran")
	kubeconfig := `{apiVersion: v1, kind: Config, current-context: c, clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}], contexts: [{name: c, context: {cluster: c, user: u}}],
		users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: /usr/bin/touch, args: [` + witness + `], env: [{name: KEY, value: s3cret}]}}}]}`
	c.Patch(t, corev1.SchemeGroupVersion.WithKind("Secret"), c.Name+"-kubeconfig", `{"data":{"value":"`+base64.StdEncoding.EncodeToString([]byte(kubeconfig))+`"}}`)
	message := c.ApplyRemoval(t, "action: Drain", "targets: [{name: "+c.Name+"}]").End(v1.PhaseRefused, "names an exec plugin").Status.Message
	message += c.Run("plan", c.Name, "--action", "drain").Want(t, 1, "names an exec plugin").Output()
	if _, err := os.Stat(witness); err == nil || strings.Contains(message, "s3cret") {
		t.Errorf("the plugin ran (%t), or a credential shows: %s", err == nil, message)
	}
}

func TestOneLeaderWorksAndAnotherTakesOverMidCommit(t *testing.T) {
	t.Parallel()
	c := isolated()
	p := c.NewPool(t, 3)
	p.Annotate(t, rig.MachineKind, p.M[0].Name, "cluster.x-k8s.io/delete-machine", "abandoned")
	// The leader's last write is the deployment's decrement, whose answer it never gets.
	faulty := rig.Must(sandbox.NewProxy())(t)
	leader := rig.Must(sandbox.StartOperator(faulty.Kubeconfig, "-n", c.Namespace))(t)
	t.Cleanup(leader.Kill)
	died := make(chan struct{})
	faulty.Inject(func(r rig.Request) bool {
		if !countWrite(r, p) || !strings.Contains(r.Path, "/machinedeployments/") {
			return false
		}
		if r.Land() {
			_ = leader.Process.Signal(syscall.SIGKILL)
			close(died)
		}
		r.Fail(apierrors.NewTimeoutError("injected", 0))
		return true
	})
	leader.AwaitLog(t, "Starting workers")
	standby := rig.Must(sandbox.StartOperator(sandbox.Kubeconfig(), "-n", c.Namespace))(t)
	t.Cleanup(standby.Kill)
	standby.AwaitLog(t, "acquire leader lease")

	address := regexp.MustCompile(`"addr":"(127\.0\.0\.1:\d+)"`).FindStringSubmatch(standby.Log(t))
	for _, path := range []string{"/healthz", "/readyz"} {
		resp, err := http.Get("http://" + address[1] + path)
		rig.Check(t, err)
		rig.Equal(t, path, resp.StatusCode, http.StatusOK)
		resp.Body.Close()
	}
	rig.Equal(t, "the standby works", strings.Contains(standby.Log(t), "Starting workers"), false)

	r := p.Begin("remove", p.M[2].Node)
	await(t, died)
	r.End(v1.PhaseSucceeded)
	p.Expect(rig.Removed(p.M[2]))
}

func TestAPlatformInstalledLaterIsNoticed(t *testing.T) {
	t.Parallel()
	// The second workload cluster has no platform's CRDs, so it serves as a bare management cluster.
	sandbox.Nodeshed("install", "--crds-only", "--context", "other").Want(t, 0)
	operator := rig.Must(sandbox.StartOperator(sandbox.Kubeconfig(), "--context", "other"))(t)
	t.Cleanup(operator.Kill)
	operator.AwaitLog(t, "Starting workers")
	apply := func(manifest string) {
		t.Helper()
		rig.Eventually(t, "kubectl apply", func() error {
			r := sandbox.Kubectl(manifest, "--context", "other", "apply", "-f", "-")
			return rig.Unless(r.Code == 0, "%s", r.Output())
		})
	}
	apply("{apiVersion: nodeshed.io/v1, kind: PoolPolicy, metadata: {name: all}, spec: {drain: {enabled: true}}}")

	define := func(group, version string, kinds ...string) {
		t.Helper()
		for _, kind := range kinds {
			apply(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.%[3]s}, spec: {group: %[3]s, scope: Namespaced,
				names: {kind: %[2]s, plural: %[1]ss}, versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
				strings.ToLower(kind), kind, group, version))
		}
	}
	api := rig.Must(client.New(rig.Must(sandbox.Config("other"))(t), client.Options{Scheme: sandbox.Management.Scheme()}))(t)
	awaitSelected := func(want ...string) {
		t.Helper()
		rig.Eventually(t, "the policy to select the new pool", func() error {
			var policy v1.PoolPolicy
			rig.Check(t, api.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "all"}, &policy))
			var clusters []string
			for _, pool := range policy.Status.Pools {
				clusters = append(clusters, pool.Cluster)
			}
			slices.Sort(clusters)
			return rig.Unless(slices.Equal(clusters, want), "its status is %+v", policy.Status)
		})
	}

	define("cluster.x-k8s.io", "v1beta2", "Cluster", "Machine", "MachineSet")
	apply("{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: late}}")
	apply("{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet, metadata: {name: pool, labels: {cluster.x-k8s.io/cluster-name: late}}}")
	awaitSelected("late")

	// MCM alone, with no Worker.
	define("machine.sapcloud.io", "v1alpha1", "Machine", "MachineSet", "MachineDeployment")
	apply("{apiVersion: machine.sapcloud.io/v1alpha1, kind: MachineDeployment, metadata: {name: pool}}")
	awaitSelected("default", "late")
}

func TestAStandbyPassesTheAutoscalersCallsToTheLeader(t *testing.T) {
	t.Parallel()
	c := isolated()
	p := c.NewPool(t, 1)
	authority := rig.NewAuthority(t)
	leader := c.ServeElected(t, authority)
	leader.Operator.AwaitLog(t, `"mutualTLS"`)
	standby := c.ServeElected(t, authority)
	standby.Offer(p, 1, 3)
	rig.Equal(t, "the standby serves", strings.Contains(standby.Operator.Log(t), `"mutualTLS"`), false)
	_, err := standby.As(t, nil).NodeGroups(t.Context(), &wire.Nothing{})
	rig.WantCode(t, err, codes.Unauthenticated, "client certificate")

	rig.Check(t, leader.Operator.Process.Signal(syscall.SIGTERM))
	standby.Operator.AwaitLog(t, `"mutualTLS"`)
	standby.As(t, authority).Offer(p, 1, 4)
}

func TestAHugeNameIsClipped(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"plan", "remove"} {
		r := sandbox.Launch(sandbox.Kubeconfig(), strings.Repeat("x", 1<<20-1), "nodeshed", command, "--from-file", "-", "--cluster", "other").Result()
		if r.Code != 2 || len(r.Output()) > 1000 || !strings.Contains(r.Output(), "xxx...") {
			t.Errorf("%s exits with %d and prints %d bytes: %.400s", command, r.Code, len(r.Output()), r.Output())
		}
	}
}
