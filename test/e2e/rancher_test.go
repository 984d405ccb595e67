package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

const failingProbes = "sandbox.nodeshed.io/failing-probes"

var templateKind = schema.FromAPIVersionAndKind("infrastructure.cluster.x-k8s.io/v1beta2", "SandboxMachineTemplate")

// withServers starts a Rancher cluster whose servers have etcd and the control plane, as most do.
func withServers(t *testing.T, c rig.Cluster, servers, workers int, fields ...string) (*rig.Pool, *rig.Pool) {
	t.Helper()
	c.Apply(t, append(fields, fmt.Sprintf("pools: [{name: %s-server, roles: [etcd, control-plane], replicas: %d, drainBeforeDelete: true}, "+
		"{name: %[1]s-worker, replicas: %[3]d, drainBeforeDelete: true}]", c.Name, servers, workers))...)
	return c.Pool(t, c.Name+"-server"), c.Pool(t, c.Name+"-worker")
}

// awaitPlan waits for a plan that exits with a code and says something, since Rancher takes a moment to report.
func awaitPlan(p *rig.Pool, m rig.Machine, code int, says string) rig.Result {
	p.T.Helper()
	var r rig.Result
	rig.Eventually(p.T, "a plan that says "+says, func() error {
		r = p.Run("plan", m.Node)
		return rig.Unless(r.Code == code && strings.Contains(r.Output(), says), "%s", r.Output())
	})
	return r
}

func aFailingProbeCounts(p *rig.Pool) {
	p.Annotate(p.T, rig.MachineKind, p.M[2].Name, failingProbes, "etcd")
	awaitPlan(p, p.M[0], 3, "3 members, 2 healthy")
	refused(p, "remove", p.M[:1], everyWaiver, "quorum", p.M[2].Node+": waiting for probes: etcd")
	p.Annotate(p.T, rig.MachineKind, p.M[2].Name, failingProbes, nil)
	awaitPlan(p, p.M[0], 0, "3 members, 3 healthy")
}

func TestRanchersOwnViewOfItsServers(t *testing.T) {
	t.Parallel()
	c := shared(rig.Unique("c"), "Rancher")
	servers, workers := withServers(t, c, 3, 2)
	t.Run("a member whose probe fails is unhealthy", func(t *testing.T) { aFailingProbeCounts(servers.In(t)) })

	dead, joined := workers.M[0], workers.M[1]
	var server, initNode rig.Machine
	rig.Eventually(t, "the plan Secrets", func() error {
		var plans corev1.SecretList
		rig.Check(t, c.Management.List(t.Context(), &plans, client.MatchingLabels{"rke.cattle.io/cluster-name": c.Name}))
		for _, plan := range plans.Items {
			for _, m := range servers.M {
				if plan.Labels["rke.cattle.io/machine-name"] == joined.Name && strings.Contains(plan.Annotations["rke.cattle.io/joined-to"], m.Name) {
					server = m
				}
				if plan.Labels["rke.cattle.io/machine-name"] == m.Name && plan.Labels["rke.cattle.io/init-node"] != "" {
					initNode = m
				}
			}
		}
		return rig.Unless(server.Name != "" && initNode.Name != "", "they name no server or no init node")
	})
	t.Run("the plan says what restarts", func(t *testing.T) {
		servers.Run("plan", initNode.Node).Want(t, 0, "every other etcd and control-plane machine restarts")
		rig.Contains(t, awaitPlan(servers.In(t), server, 0, "which restart to join another server").Stdout, joined.Node)
	})
	t.Run("a machine that stays joined is named", func(t *testing.T) {
		servers, workers := servers.In(t), workers.In(t)
		awaitUnhealthy(workers, dead)
		awaitPlan(servers, server, 0, "can wait for good while "+dead.Node+" is unhealthy")
		r := servers.Begin("remove", server.Node)
		rig.Contains(t, r.Blocked(v1.CauseHook, "machines are joined to it: "+joined.Node).Remedy, "nodeshed replace "+dead.Node)
		r.Blocked(v1.CauseHook, "Rancher says: configuring node(s) "+dead.Name)
		workers.Run("replace", dead.Node, "--yes").Want(t, 0)
		r.End(v1.PhaseSucceeded)
		servers.Expect(rig.Removed(server))
	})
}

func TestWhatRancherWouldNotPassOnIsRefusedFirst(t *testing.T) {
	t.Parallel()
	c := shared(rig.Unique("c"), "Rancher")
	servers, workers := withServers(t, c, 1, 3, "renderDelay: 5s")
	untouched := func(p *rig.Pool) {
		neverCordoned(p)
		p.Expect(rig.Outcome{})
	}
	t.Run("its webhook refuses", func(t *testing.T) {
		p := workers.In(t)
		c.Annotate(t, rig.RancherKind, c.Name, "sandbox.nodeshed.io/webhook-refuses", "the cloud credential is gone")
		refused(p, "remove", p.M[:1], everyWaiver, "resize", "the cloud credential is gone")
		c.Annotate(t, rig.RancherKind, c.Name, "sandbox.nodeshed.io/webhook-refuses", nil)
		untouched(p)
	})
	t.Run("another pool's machine config is missing", func(t *testing.T) {
		p := workers.In(t)
		name := c.Kubectl("", "get", "machinedeployments.cluster.x-k8s.io", servers.Top().GetName(), "-o", "jsonpath={.spec.template.spec.infrastructureRef.name}").Want(t, 0).Stdout
		config := c.Object(t, templateKind, name)
		rig.Check(t, c.Management.Delete(t.Context(), config))
		awaitPlan(p, p.M[0], 3, "Rancher cannot render")
		refused(p, "remove", p.M[:1], everyWaiver, "resize", name)
		config.SetResourceVersion("")
		rig.Check(t, c.Management.Create(t.Context(), config))
		awaitPlan(p, p.M[0], 0, "3 → 2")
		untouched(p)
	})
	t.Run("null is unset, and a bad value costs only its cluster", func(t *testing.T) {
		p := workers.In(t)
		set := func(field, value string) {
			c.Patch(t, rig.RancherKind, c.Name, `[{"op":"add","path":"/spec/rkeConfig/machinePools/1/`+field+`","value":`+value+`}]`)
		}
		for _, field := range []string{"drainBeforeDeleteTimeout", "autoscalingMinSize", "autoscalingMaxSize", "taints"} {
			set(field, "null")
		}
		p.Run("plan", p.M[0].Node).Want(t, 0, "3 → 2")
		set("drainBeforeDeleteTimeout", `"1d"`)
		problem := `drainBeforeDeleteTimeout of pool ` + p.Name + ` in Rancher's Cluster ` + c.Name + ` is "1d"`
		c.Nodeshed("get", "clusters").Want(t, 0, "ranch", problem)
		refused(p, "remove", p.M[:1], everyWaiver, problem)
		doctor(t, c).one(t, "unreadable", c.Name, problem)
		set("drainBeforeDeleteTimeout", "null")
	})
	t.Run("exactness is judged once a rival's scale-down has landed", func(t *testing.T) {
		p := workers.In(t)
		p.Hold(p.M[2])
		r := p.Begin("remove", p.M[2].Node)
		r.Blocked(v1.CauseHook, rig.TestHook)
		p.Resize(-1)
		p.Unhold(p.M[2])
		done := r.End(v1.PhaseSucceeded, "WARNING", "also went")
		rig.Equal(t, "Exact is false", meta.IsStatusConditionFalse(done.Status.Conditions, v1.ConditionExact), true)
	})
}

func TestRancher211(t *testing.T) {
	t.Parallel()
	c := rig.Cluster{Sandbox: older, Name: rig.Unique("c"), Namespace: beta.Namespace, Kind: "Rancher", Server: beta.Server, Via: beta.Via}
	servers, _ := withServers(t, c, 3, 1, "rancherVersion: '2.11'")
	aFailingProbeCounts(servers)

	p := c.NewPool(t, 1)
	p.Run("remove", p.M[0].Node, "--yes").Want(t, 0)
	rig.Eventually(t, "the deployment to go", func() error { return rig.Unless(len(p.Sets()) == 0, "it has %v", p.Sets()) })
	rig.Equal(t, "the quantity", p.Size(), 0)
	rig.Equal(t, "VMs destroyed and created", []int{len(p.Events("destroyed")), len(p.Events("created"))}, "[1 0]")
	rig.Equal(t, "markers on the Cluster", strings.Contains(fmt.Sprint(c.Object(t, rig.RancherKind, c.Name).GetAnnotations()), "nodeshed.io/lowered"), false)
	p.Run("scale", p.Name, "--to", "1", "--yes").Want(t, 0)
	p.Await("a new machine", func(m rig.Machine) bool {
		return m.Node != "" && !slices.ContainsFunc(p.M, func(old rig.Machine) bool { return old.UID == m.UID })
	})
}
