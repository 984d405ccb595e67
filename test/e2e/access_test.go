package e2e

import (
	"fmt"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func awaitAccess(t *testing.T, s *rig.Sandbox, server, user, verb, group, resource, namespace string) {
	t.Helper()
	rig.Check(t, rig.AwaitAccess(rig.Must(s.Client(server))(t), user, authorizationv1.ResourceAttributes{Verb: verb, Group: group, Resource: resource, Namespace: namespace}))
}

// TestAccess has one operator serve two tenants: one with a cluster, and a neighbour who knows all its names.
func TestAccess(t *testing.T) {
	t.Parallel()
	c := isolated()
	p := c.NewPool(t, 2)
	neighbour := c
	neighbour.Namespace = rig.Unique("n")
	c.Kubectl("", "create", "namespace", neighbour.Namespace).Want(t, 0)
	o := rig.Must(c.StartOperator(c.Kubeconfig(), "-n", c.Namespace+","+neighbour.Namespace, "--leader-elect=false"))(t)
	t.Cleanup(o.Kill)

	aRemovalStaysInItsNamespace(t, p, neighbour)
	theRolesForPeople(t, p)
}

func aRemovalStaysInItsNamespace(t *testing.T, p *rig.Pool, neighbour rig.Cluster) {
	target := fmt.Sprintf("targets: [{name: %s, uid: %q}]", p.M[0].Name, p.M[0].UID)
	neighbour.ApplyRemoval(t, target).End(v1.PhaseRefused, "namespace "+neighbour.Namespace+" has no cluster")

	// A cluster of the same name gives neither the machines nor the kubeconfig Secret.
	p.Kubectl(fmt.Sprintf(`{apiVersion: v1, kind: List, items: [
		{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: %[1]s},
			spec: {paused: true, infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: SandboxCluster, name: %[1]s}}},
		{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, metadata: {name: own}, spec: {clusterName: %[1]s, bootstrap: {dataSecretName: none},
			infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: SandboxMachine, name: none}}}]}`, neighbour.Name),
		"create", "--validate=false", "-n", neighbour.Namespace, "-f", "-").Want(t, 0)
	neighbour.ApplyRemoval(t, "action: Drain", "targets: [{name: own}]").End(v1.PhaseRefused, `"`+neighbour.Name+`-kubeconfig" not found`)
	neighbour.ApplyRemoval(t, target).End(v1.PhaseRefused, "unknown-target", p.M[0].Name)
	neighbour.ApplyRemoval(t, "action: DeletePool", "pool: {name: "+p.Name+"}").End(v1.PhaseRefused, "unknown-target", p.Name)
	p.Expect(rig.Outcome{})
}

func theRolesForPeople(t *testing.T, p *rig.Pool) {
	as := func(role string, args ...string) rig.Result {
		return p.Run(append(args, "-n", p.Namespace, "--as", role)...)
	}
	for _, role := range []string{"viewer", "operator"} {
		p.Kubectl("", "create", "rolebinding", role, "-n", p.Namespace, "--clusterrole=nodeshed-"+role, "--user="+role).Want(t, 0)
		awaitAccess(t, p.Sandbox, "management", role, "list", "nodeshed.io", "noderemovals", p.Namespace)
		p.Kubectl("", "get", "secrets", "-n", p.Namespace, "--as", role).Want(t, 1, "forbidden")
		p.Kubectl("", "delete", "machines.cluster.x-k8s.io", p.M[0].Name, "-n", p.Namespace, "--as", role).Want(t, 1, "forbidden")
	}
	as("viewer", "get", "machines").Want(t, 0, p.M[0].Node)
	as("viewer", "plan", p.M[0].Node).Want(t, 1, "pods not checked")
	as("viewer", "policy", p.Name, "--min", "1").Want(t, 1, "missing permission")
	as("viewer", "remove", p.M[0].Node, "--yes").Want(t, 1)
	p.Expect(rig.Outcome{})

	as("operator", "policy", p.Name, "--min", "1").Want(t, 0)
	as("operator", "remove", p.M[0].Node, "--yes").Want(t, 0)
	as("operator", "policy", p.Name, "--delete").Want(t, 0)
	as("viewer", "status", p.M[0].Node).Want(t, 0, "Succeeded")
	p.Expect(rig.Removed(p.M[0]))
}
