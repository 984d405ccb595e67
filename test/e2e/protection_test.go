package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// The main sandbox has the protection on for every scenario.

const unprotected = "nodeshed.io/unprotected"

func deleteAtOnce(p *rig.Pool) (results []rig.Result) {
	var running []*rig.Running
	for _, m := range p.M {
		running = append(running, p.Launch(p.Kubeconfig(), "", "kubectl", "delete", "machines.cluster.x-k8s.io", m.Name, "-n", p.Namespace, "--wait=false"))
	}
	for _, r := range running {
		results = append(results, r.Result())
	}
	return results
}

func deleteCluster(t *testing.T, c rig.Cluster) {
	t.Helper()
	kind := rig.ClusterKind
	if c.Kind == "Rancher" {
		kind = rig.RancherKind
	}
	cluster := c.Object(t, rig.ClusterKind, c.Name)
	rig.Check(t, c.Management.Delete(t.Context(), c.Object(t, kind, c.Name)))
	rig.Eventually(t, "the cluster to be gone", func() error {
		return rig.Unless(apierrors.IsNotFound(c.Management.Get(t.Context(), client.ObjectKeyFromObject(cluster), cluster)), "it has %v", cluster.Object["status"])
	})
}

func TestAPersonDeletesEveryEtcdMember(t *testing.T) {
	t.Parallel()
	c := shared(rig.Unique("c"), "ClusterAPI")
	c.Apply(t, "controlPlane: 3")
	p := c.Pool(t, c.Name+"-control-plane")
	t.Run("the protection denies all three", func(t *testing.T) {
		for i, r := range deleteAtOnce(p) {
			r.Want(t, 1, "nodeshed replace "+p.M[i].Name+" -n "+c.Namespace, unprotected)
		}
		c.Kubectl("", "delete", "--raw", "/apis/cluster.x-k8s.io/v1beta2/namespaces/"+c.Namespace+"/machines?labelSelector=cluster.x-k8s.io/cluster-name%3D"+c.Name).
			Want(t, 1, "nodeshed replace")
		p.In(t).Expect(rig.Outcome{})
	})
	t.Run("past it, a policy holds all three and says why", func(t *testing.T) {
		p := p.In(t)
		p.Run("policy", p.Name, "--drain").Want(t, 0)
		awaitAnnotations(p, map[string]bool{adoptHook: true})
		// Paused, or the controller could act on the first deletion before the third has come.
		c.Patch(t, rig.ClusterKind, c.Name, `{"spec":{"paused":true}}`)
		for _, m := range p.M {
			p.Annotate(t, rig.MachineKind, m.Name, unprotected, "true")
		}
		for _, r := range deleteAtOnce(p) {
			r.Want(t, 0)
		}
		c.Patch(t, rig.ClusterKind, c.Name, `{"spec":{"paused":false}}`)
		for _, m := range p.M {
			rig.Contains(t, adoption(p, m).Blocked(v1.CauseControlPlane, "quorum is at stake: every etcd member").Remedy, adoptHook+"-")
		}
		awaitAnnotations(p, map[string]bool{adoptHook: true})
		rig.Equal(t, "members that began to leave", len(p.Events("member-leaving")), 0)
	})
}

func TestAdoptedServersGoOneAtATime(t *testing.T) {
	t.Parallel()
	p, _ := withServers(t, shared(rig.Unique("c"), "Rancher"), 3, 1)
	p.Run("policy", p.Name, "--drain").Want(t, 0)
	awaitAnnotations(p, map[string]bool{adoptHook: true})
	// A hook keeps the first from going before the second is deleted too.
	p.Hold(p.M[0])
	for _, m := range p.M[:2] {
		p.Annotate(t, rig.MachineKind, m.Name, unprotected, "true")
		p.DeleteMachine(m)
	}
	first, second := adoption(p, p.M[0]), adoption(p, p.M[1])
	first.Reach(p.M[0], v1.StateDeleting)
	second.Says("waiting for " + p.M[0].Node + ": control-plane and etcd machines go one at a time")
	p.Unhold(p.M[0])
	second.End(v1.PhaseSucceeded)
	p.Expect(rig.Outcome{Gone: p.M[:2], Created: 2, Policy: true})
}

func TestTheProtectionLetsAControlPlaneRollAndGo(t *testing.T) {
	t.Parallel()
	c := shared(rig.Unique("c"), "ClusterAPI")
	c.Apply(t, "controlPlane: 1")
	p := c.Pool(t, c.Name+"-control-plane")
	deleteAtOnce(p)[0].Want(t, 1, "nodeshed replace")
	c.Patch(t, rig.ControlPlaneKind, p.Top().GetName(), `{"spec":{"rollout":{"after":"`+time.Now().UTC().Format(time.RFC3339)+`"}}}`)
	rig.Eventually(t, "the rollout", func() error {
		now := p.Machines()
		return rig.Unless(len(now) == 1 && p.IsNew(now[0]), "the pool has %+v", now)
	})
	doctor(t, c).none(t, "protection")
	deleteCluster(t, c)
}

func TestNoEditLeavesARancherClusterWithoutEtcd(t *testing.T) {
	t.Parallel()
	c := shared(rig.Unique("c"), "Rancher")
	servers, workers := withServers(t, c, 1, 1)
	const server = "/spec/rkeConfig/machinePools/0"
	edit := func(op, path, value string) rig.Result {
		return c.Kubectl("", "patch", "clusters.provisioning.cattle.io", c.Name, "--dry-run=server", "--type=json", "-p", fmt.Sprintf(`[{"op":%q,"path":%q,"value":%s}]`, op, path, value))
	}
	for _, e := range [][4]string{
		{"add", server + "/quantity", "0", "etcdRole"},
		{"add", server + "/name", `"renamed"`, "etcdRole"},
		{"add", server + "/etcdRole", "false", "etcdRole"},
		{"remove", server + "/controlPlaneRole", "null", "controlPlaneRole"},
		{"remove", server, "null", "etcdRole"},
		{"add", "/spec/rkeConfig/machinePools", "null", "etcdRole"},
		{"add", "/spec/rkeConfig", "null", "etcdRole"},
		{"remove", "/spec", "null", "etcdRole"},
	} {
		edit(e[0], e[1], e[2]).Want(t, 1, "no machine with "+e[3], "nodeshed replace")
	}
	edit("add", server+"/quantity", "null").Want(t, 0)
	edit("add", server+"/quantity", "3").Want(t, 0)
	edit("add", "/spec/rkeConfig/machinePools/1/quantity", "0").Want(t, 0)

	deleteAtOnce(servers)[0].Want(t, 1, "nodeshed replace "+servers.M[0].Name)
	c.Kubectl("", "delete", "machines.cluster.x-k8s.io", servers.M[0].Name, "--as", "system:admin", "--as-group", "system:masters").Want(t, 1, "nodeshed replace")
	c.Kubectl("", "delete", "machinedeployments.cluster.x-k8s.io", servers.Top().GetName()).Want(t, 1, "has etcd or control-plane machines")
	c.Kubectl("", "patch", "machinedeployments.cluster.x-k8s.io", servers.Top().GetName(), "--type=merge", "-p", `{"spec":{"replicas":0}}`).Want(t, 1, "has etcd or control-plane machines")
	c.Kubectl("", "delete", "machines.cluster.x-k8s.io", workers.M[0].Name, "--dry-run=server").Want(t, 0)
	c.Annotate(t, rig.RancherKind, c.Name, unprotected, "True")
	edit("add", server+"/quantity", "0").Want(t, 0)
	c.Annotate(t, rig.RancherKind, c.Name, unprotected, nil)

	deleteCluster(t, c)
	rig.Equal(t, "the server's VM went", slices.ContainsFunc(servers.Events("destroyed"), func(e rig.Entry) bool { return e.Machine == servers.M[0].Name }), true)
}
