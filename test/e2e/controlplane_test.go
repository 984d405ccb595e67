package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

const everyWaiver = "last-worker,single-etcd,pool-minimum,scale-down-disabled,capacity,count-owner,undrained,bystander"

// rancher is a cluster on the Rancher stand-in, with a pool for each role.
type rancher struct {
	rig.Cluster
	etcd, control, workers *rig.Pool
}

func newRancher(t *testing.T, etcd, control, workers int, fields ...string) rancher {
	t.Helper()
	c := shared(rig.Unique("c"), "Rancher")
	var pools []string
	for role, n := range map[string]int{"etcd": etcd, "control-plane": control, "worker": workers} {
		pools = append(pools, fmt.Sprintf("{name: %s-%s, roles: [%[2]s], replicas: %d, drainBeforeDelete: true}", c.Name, role, n))
	}
	c.Apply(t, append(fields, "pools: ["+strings.Join(pools, ", ")+"]")...)
	return rancher{c, c.Pool(t, c.Name+"-etcd"), c.Pool(t, c.Name+"-control-plane"), c.Pool(t, c.Name+"-worker")}
}

// refused checks a refusal through both doors: the command line, and a NodeRemoval applied with kubectl.
func refused(p *rig.Pool, verb string, machines []rig.Machine, allow string, parts ...string) {
	p.T.Helper()
	args, spec := []string{verb, "--yes"}, []string{"allow: [" + allow + "]"}
	if allow != "" {
		args = append(args, "--allow", allow)
	}
	if verb == "delete-pool" {
		args, spec = append(args, p.Name), append(spec, "action: DeletePool", "pool: {name: "+p.Name+"}")
	} else {
		spec = append(spec, "action: "+strings.ToUpper(verb[:1])+verb[1:], rig.Targets(machines...))
	}
	for _, m := range machines {
		args = append(args, m.Node)
	}
	p.Run(args...).Want(p.T, 3, parts...)
	done := p.ApplyRemoval(p.T, spec...).End(v1.PhaseRefused)
	rig.Contains(p.T, fmt.Sprint(done.Status.Plan.Refusals), parts...)
	rig.Equal(p.T, "machines that it touched", len(done.Status.Machines), 0)
}

// neverCordoned checks the audit log, which would show even a cordon that was undone.
func neverCordoned(p *rig.Pool) {
	p.T.Helper()
	for _, w := range p.Writes(p.T, p.Server, "/nodes/"+p.Name) {
		if w.Ours() {
			p.T.Errorf("nodeshed wrote to node %s", w.ObjectRef.Name)
		}
	}
}

// oneAtATime checks that each member has left, and its VM gone, before the next starts to leave.
func oneAtATime(p *rig.Pool, n int) {
	p.T.Helper()
	leaving, left, destroyed := p.Events("member-leaving"), p.Events("member-left"), p.Events("destroyed")
	if len(leaving) != n || len(left) != n || len(destroyed) != n {
		p.T.Fatalf("%d members began to leave, %d left and %d VMs went, want %d of each", len(leaving), len(left), len(destroyed), n)
	}
	for i := 1; i < n; i++ {
		if leaving[i].Time.Before(destroyed[i-1].Time) {
			p.T.Errorf("%s began to leave before %s was gone", leaving[i].Node, destroyed[i-1].Node)
		}
	}
}

func awaitUnhealthy(p *rig.Pool, m rig.Machine) {
	p.T.Helper()
	p.Order(p.T, "stop-vm", m.Name)
	rig.Eventually(p.T, m.Node+" to be unhealthy", func() error {
		return rig.Unless(strings.Contains(p.Run("get", "machines", m.Name, "-o", "json").Stdout, `"ready": false`), "it is ready")
	})
}

func TestTheLastOfEachRoleIsRefusedWhateverIsWaived(t *testing.T) {
	t.Parallel()
	c := newRancher(t, 1, 1, 2)
	for guard, p := range map[string]*rig.Pool{"last-etcd": c.etcd, "last-control-plane": c.control} {
		refused(p, "remove", p.M, everyWaiver, guard)
		refused(p, "replace", p.M, everyWaiver, guard)
		refused(p, "delete-pool", nil, everyWaiver, guard)
		p.Run("scale", p.Name, "--to", "0", "--yes", "--allow", everyWaiver).Want(t, 3, guard)
	}
	refused(c.workers, "remove", c.workers.M, everyWaiver, "last-worker", "Rancher stops managing")
	for _, p := range []*rig.Pool{c.etcd, c.control, c.workers} {
		neverCordoned(p)
		p.Expect(rig.Outcome{})
	}
}

func TestTheLastWorkerElsewhereNeedsAWaiver(t *testing.T) {
	t.Parallel()
	p := shared(rig.Unique("c"), "ClusterAPI").NewPool(t, 1)
	refused(p, "remove", p.M, "", "last-worker")
	p.ApplyRemoval(t, rig.Targets(p.M...), "allow: [last-worker]").End(v1.PhaseSucceeded)
	p.Expect(rig.Removed(p.M...))
}

func TestOneOfThreeMembersIsUnhealthy(t *testing.T) {
	t.Parallel()
	c := newRancher(t, 3, 1, 1)
	p := c.etcd
	refused(p, "remove", p.M, everyWaiver, "last-etcd")
	awaitUnhealthy(p, p.M[2])
	refused(p, "remove", p.M[:1], everyWaiver, "quorum", "3 members, 2 healthy; this leaves 1 of 2, and quorum needs 2", "unhealthy members first")
	neverCordoned(p)
	p.ApplyRemoval(t, rig.Targets(p.M[2])).End(v1.PhaseSucceeded)
	p.Expect(rig.Removed(p.M[2]))
}

func TestTheGuardsHoldAcrossRequestsAndJustBeforeTheDeletion(t *testing.T) {
	t.Parallel()
	c := newRancher(t, 3, 2, 1)
	hold := func(p *rig.Pool) *rig.Apps {
		a := p.Apps(p.M[0])
		a.Deployment("web", 1, toleratesRoles)
		a.Budget("web", "web", "min 1")
		a.Open(c.workers.M...)
		return a
	}
	// Each of these two is safe alone.
	hold(c.control)
	first := c.ApplyRemoval(t, rig.Targets(c.control.M[0]))
	first.Blocked(v1.CauseBudget, "never")
	refused(c.control, "remove", c.control.M[1:], everyWaiver, "last-control-plane", "already going: "+c.control.M[0].Node)

	a := hold(c.etcd)
	second := c.ApplyRemoval(t, rig.Targets(c.etcd.M[0]))
	second.Says("one at a time")
	c.Run("cancel", first.Name).Want(t, 0)
	second.Blocked(v1.CauseBudget, "never")
	awaitUnhealthy(c.etcd, c.etcd.M[1])
	a.DropBudget("web")
	second.End(v1.PhaseRefused, "quorum", "3 members, 2 healthy")
	c.etcd.Expect(rig.Outcome{})
	c.control.Expect(rig.Outcome{})
}

func toleratesRoles(p *corev1.PodTemplateSpec) {
	for _, role := range []string{"etcd", "control-plane"} {
		p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Key: "node-role.kubernetes.io/" + role, Operator: corev1.TolerationOpExists})
	}
}

func TestRancherEtcdFromFiveToOne(t *testing.T) {
	t.Parallel()
	c := newRancher(t, 5, 2, 1, "memberLeaveTime: 2s")
	p := c.etcd
	a := p.Apps(p.M[3], p.M[4])
	a.Deployment("backup", 2, toleratesRoles, rig.Sandboxed("stop-seconds", "1"))
	a.Open(c.workers.M...)
	p.ApplyRemoval(t, rig.Targets(p.M[3:]...)).End(v1.PhaseSucceeded)
	p.Expect(rig.Removed(p.M[3:]...))
	oneAtATime(p, 2)
	for _, e := range p.Events("member-leaving") {
		rig.Equal(t, "pods on "+e.Node+" when its member began to leave", len(e.Pods), 0)
	}

	p.TakeStock()
	done := p.ApplyRemoval(t, rig.Targets(p.M[2])).End(v1.PhaseSucceeded)
	rig.Contains(t, fmt.Sprint(done.Status.Plan.Warnings), "even count")
	refused(p, "remove", p.M[1:2], "", "single-etcd")
	p.Run("remove", p.M[1].Node, "--yes", "--allow", "single-etcd").Want(t, 0)
	p.Expect(rig.Removed(p.M[1:]...))

	c.ApplyRemoval(t, rig.Targets(c.control.M[1])).End(v1.PhaseSucceeded)
	c.control.Expect(rig.Removed(c.control.M[1]))
}

func TestRanchersInitNode(t *testing.T) {
	t.Parallel()
	c := newRancher(t, 3, 1, 1)
	p := c.etcd
	var init rig.Machine
	rig.Eventually(t, "an init node", func() error {
		var secrets corev1.SecretList
		rig.Check(t, c.Management.List(t.Context(), &secrets, client.MatchingLabels{"rke.cattle.io/init-node": "true", "rke.cattle.io/cluster-name": c.Name}))
		if len(secrets.Items) == 1 {
			init = p.M[slices.IndexFunc(p.M, func(m rig.Machine) bool { return m.Name == secrets.Items[0].Labels["rke.cattle.io/machine-name"] })]
		}
		return rig.Unless(init.Name != "", "there are %d", len(secrets.Items))
	})
	p.Run("plan", init.Node).Want(t, 0, "Warnings", init.Node+" is Rancher's init node")
	if out := p.Run("scale", p.Name, "--to", "1", "--allow", "single-etcd", "--dry-run").Want(t, 0).Stdout; strings.Contains(out, init.Name) {
		t.Errorf("scale chose the init node:\n%s", out)
	}
	id := p.Object(t, rig.MachineKind, init.Name).GetLabels()["rke.cattle.io/machine-id"]
	p.Patch(t, rig.RancherKind, c.Name, `{"metadata":{"labels":{"rke.cattle.io/init-node-machine-id":"`+id+`"}}}`)
	refused(p, "remove", []rig.Machine{init}, everyWaiver, "init-node", "pinned")

	others := slices.DeleteFunc(slices.Clone(p.M), func(m rig.Machine) bool { return m.Name == init.Name })
	p.Run("replace", others[0].Node, "--yes").Want(t, 0, "replaced")
	p.Expect(rig.Outcome{Gone: others[:1], Created: 1})
}

func TestKubeadmControlPlaneFromThreeToOne(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]rig.Cluster{
		"plain": shared(rig.Unique("c"), "ClusterAPI"), "topology": shared(rig.Unique("c"), "Topology"),
		"v1beta1": {Sandbox: older, Name: rig.Unique("c"), Namespace: beta.Namespace, Server: beta.Server, Via: beta.Via},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.Apply(t, "controlPlane: 3")
			p := c.Pool(t, c.Name+"-control-plane")
			rig.Eventually(t, "three healthy members", func() error {
				r := p.Run("plan", p.M[0].Node, p.M[1].Node, "--allow", "single-etcd")
				return rig.Unless(r.Code == 0 && strings.Contains(r.Stdout, "3 members, 3 healthy"), "%s", r.Output())
			})
			refused(p, "remove", p.M[:1], everyWaiver, "only odd sizes")
			refused(p, "remove", p.M[1:], "", "single-etcd")
			neverCordoned(p)

			// The controller itself would pick the marked one.
			p.Annotate(t, rig.MachineKind, p.M[0].Name, "cluster.x-k8s.io/delete-machine", "abandoned")
			p.ApplyRemoval(t, rig.Targets(p.M[1:]...), "allow: [single-etcd]").End(v1.PhaseSucceeded)
			p.Expect(rig.Removed(p.M[1:]...))
			oneAtATime(p, 2)
		})
	}
}

func TestAKubeadmMachineIsReplaced(t *testing.T) {
	t.Parallel()
	c := shared(rig.Unique("c"), "ClusterAPI")
	c.Apply(t, "controlPlane: 3")
	p := c.Pool(t, c.Name+"-control-plane")
	awaitUnhealthy(p, p.M[2])
	refused(p, "replace", p.M[:1], everyWaiver, "quorum", "3 members, 2 healthy")
	p.ApplyRemoval(t, "action: Replace", rig.Targets(p.M[2])).End(v1.PhaseSucceeded, "replaced")
	p.Expect(rig.Outcome{Gone: p.M[2:], Created: 1})
}
