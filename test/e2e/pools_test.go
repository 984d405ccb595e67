package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func TestPoolVerbs(t *testing.T) {
	t.Parallel()
	for _, c := range platforms() {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			p := c.NewPool(t, 2)

			// replace comes back, and remove never does.
			done := p.ApplyRemoval(t, "action: Replace", rig.Targets(p.M[0])).End(v1.PhaseSucceeded, "replaced")
			rig.Equal(t, "the replacement", done.Status.Machines[0].Replacement, p.Await("a new node", func(m rig.Machine) bool { return p.IsNew(m) && m.Node != "" }).Name)
			p.Expect(rig.Outcome{Gone: p.M[:1], Created: 1})

			// Down again at once, while the new size is still on its way.
			p.TakeStock()
			p.Run("scale", p.Name, "--by", "+1", "--yes").Want(t, 0, "2 → 3")
			p.ApplyRemoval(t, rig.Targets(p.M[1])).End(v1.PhaseSucceeded)
			p.Expect(rig.Outcome{Gone: p.M[1:], Created: 1})

			p.TakeStock()
			a := p.Apps(p.M[0])
			a.Pod("last")
			a.AwaitRunning("last", 1)
			p.Run("delete-pool", p.Name).Want(t, 2, "--yes")
			p.Run("delete-pool", strings.ToUpper(p.Name), "--yes").Want(t, 0, "2 → 0, then deleted", "deleted pool "+p.Name)
			p.Expect(rig.Outcome{Gone: p.M, Size: -1 - len(p.M)})
			rig.Equal(t, "its deployment is gone", p.Top() == nil, true)
		})
	}
}

func TestTheLastPoolOfATopologyIsDeleted(t *testing.T) {
	t.Parallel()
	p := shared(rig.Unique("c"), "Topology").NewPool(t, 1)
	p.ApplyRemoval(t, "action: DeletePool", "pool: {name: "+p.Name+"}", "allow: [last-worker]").End(v1.PhaseSucceeded)
	p.Expect(rig.Outcome{Gone: p.M, Size: -2})
}

func TestScaleDownChoosesTheCheapest(t *testing.T) {
	t.Parallel()
	p := plain.NewPool(t, 4)
	busy := p.Apps(p.M[0], p.M[1])
	busy.DaemonSet("agent", 2)
	guarded := p.Apps(p.M[0])
	guarded.Deployment("web", 1)
	guarded.Budget("web", "web", "min 1")
	p.Apps(p.M[2]).Deployment("web", 2)
	awaitUnhealthy(p, p.M[3])
	p.Run("scale", p.Name, "--to", "4").Want(t, 0, "already")
	p.Run("scale", p.Name, "--by", "-5", "--yes").Want(t, 2, "cannot shrink by 5")
	p.Run("scale", p.Name, "--to", "2", "--yes").Want(t, 0, "chosen: is unhealthy", "chosen: 0 pods to move")
	p.Expect(rig.Removed(p.M[3], p.M[1]))
}

func TestTheNewCountTakesTenSecondsToReachTheDeployment(t *testing.T) {
	t.Parallel()
	c := newRancher(t, 1, 1, 3, "renderDelay: 10s")
	p := c.workers
	r := p.ApplyRemoval(t, rig.Targets(p.M[2]))
	r.Says("waiting for the size 2 to reach")
	r.End(v1.PhaseSucceeded)
	p.Expect(rig.Removed(p.M[2]))
}

func TestARancherPoolWithDrainOff(t *testing.T) {
	t.Parallel()
	p := ranch.NewPool(t, 5, "drainBeforeDelete: false")
	var apps []*rig.Apps
	for _, m := range p.M[:3] {
		a := p.Apps(m)
		a.Deployment("web", 1)
		a.Budget("web", "web", "max 1")
		apps = append(apps, a)
	}
	apps[0].Open(p.M[4])
	refused(p, "remove", p.M[:1], "capacity", "undrained", "Rancher has drain turned off", "--drain=true or --drain=false")
	p.Run("remove", p.M[0].Node, "--yes", "--drain").Want(t, 0)
	p.ApplyRemoval(t, rig.Targets(p.M[1]), "drain: {enabled: false}", "allow: [capacity]").End(v1.PhaseSucceeded)
	p.ApplyRemoval(t, rig.Targets(p.M[2]), "allow: [undrained, capacity]").End(v1.PhaseSucceeded)
	p.Run("remove", p.M[3].Node, "--yes").Want(t, 0, "drain=false (platform)")
	rig.Equal(t, "evictions", []int{len(apps[0].Evicted()), len(apps[1].Evicted()), len(apps[2].Evicted())}, "[1 0 0]")
	p.Expect(rig.Outcome{Gone: p.M[:4], Size: -4, Casualties: true})
}

func TestDrainIsTurnedOnForALiveRancherPool(t *testing.T) {
	t.Parallel()
	p := ranch.NewPool(t, 2, "drainBeforeDelete: false", "minSize: 2", "maxSize: 7")
	a := p.Apps(p.M[0])
	a.Deployment("web", 1)
	a.Open(p.M[1])
	rig.Equal(t, "get pools", strings.Fields(strings.Split(p.Run("get", "pools", p.Name).Stdout, "\n")[1])[:9], "["+p.Name+" ranch worker 2 2 0 2 7 off]")
	p.Run("policy", p.Name, "--drain", "--min", "1").Want(t, 0, "min 2")
	awaitAnnotations(p, map[string]bool{adoptHook: true})
	p.Expect(rig.Outcome{Policy: true})
	refused(p, "remove", p.M[:1], "", "pool-minimum", "minimum of 2")
	p.ApplyRemoval(t, rig.Targets(p.M[0]), "allow: [pool-minimum]").End(v1.PhaseSucceeded)
	rig.Equal(t, "evictions", len(a.Evicted()), 1)
	p.Expect(rig.Outcome{Gone: p.M[:1], Size: -1, Policy: true})
}

func TestRanchersDrainTimeoutIsInherited(t *testing.T) {
	t.Parallel()
	p := ranch.NewPool(t, 1, "drainTimeout: 10m")
	p.Run("plan", p.M[0].Node).Want(t, 0, "drain-timeout=10m (platform)", "on-timeout=proceed (platform)")
}

func TestNamesThatPassSixtyThreeBytes(t *testing.T) {
	t.Parallel()
	c := shared(rig.Unique("a-cluster-with-quite-a-long-name-"), "Rancher")
	name := rig.Unique("and-a-pool-whose-name-is-no-shorter-")
	c.Apply(t, "pools: [{name: "+rig.Unique("all")+", roles: [etcd, control-plane, worker], replicas: 1}, {name: "+name+", replicas: 2}]")
	p := c.Pool(t, name)
	if rendered := p.Top().GetName(); strings.Contains(rendered, name) {
		t.Fatalf("the deployment's name %s was not shortened", rendered)
	}
	p.Run("policy", name, "--drain").Want(t, 0)
	p.Run("scale", name, "--by", "1", "--yes").Want(t, 0)
	p.ApplyRemoval(t, rig.Targets(p.M[1])).End(v1.PhaseSucceeded)
	p.Expect(rig.Outcome{Gone: p.M[1:], Created: 1, Policy: true})
	p.TakeStock()
	p.Run("delete-pool", name, "--yes").Want(t, 0)
	p.Expect(rig.Outcome{Gone: p.M, Size: -3})
}

func TestCustomAndImportedClustersSayWhyNot(t *testing.T) {
	t.Parallel()
	custom, imported := shared(rig.Unique("c"), "RancherCustom"), shared(rig.Unique("c"), "RancherImported")
	for _, c := range []rig.Cluster{custom, imported} {
		c.Apply(t, "pools: [{name: "+c.Name+", roles: [etcd, control-plane, worker], replicas: 2}]")
	}
	imported.Run("get", "clusters").Want(t, 0, "Rancher", "is imported")
	imported.Run("remove", imported.Name+"-1", "--yes").Want(t, 3, "is imported")
	imported.ApplyRemoval(t, "targets: [{name: "+imported.Name+"-1}]").End(v1.PhaseRefused, "is imported")

	p := &rig.Pool{Cluster: custom, T: t, Name: custom.Name, API: sandbox.Clients(t, "main")}
	node := rig.Machine{Node: custom.Name + "-1"}
	custom.Run("get", "clusters").Want(t, 0, "is a custom cluster")
	rig.Eventually(t, "the machine to get its node", func() error { return rig.Unless(custom.Run("get", "machines", node.Node).Code == 0, "it has none") })
	refused(p, "remove", []rig.Machine{node}, everyWaiver, "no-pool", "is a custom cluster")
	custom.ApplyRemoval(t, "action: Drain", rig.Targets(node)).End(v1.PhaseSucceeded)
	rig.Equal(t, "cordoned", p.Node(node).Spec.Unschedulable, true)
}

func TestMachinesOfOtherKindsAreListedAndRefused(t *testing.T) {
	t.Parallel()
	name := rig.Unique("p")
	plain.Apply(t, "pools: [{name: "+name+", kind: MachinePool, replicas: 2}]")
	var listed struct{ Items []struct{ Name, Pool string } }
	rig.Check(t, json.Unmarshal([]byte(plain.Run("get", "machines", "-o", "json").Want(t, 0).Stdout), &listed))
	machines := slices.DeleteFunc(listed.Items, func(m struct{ Name, Pool string }) bool { return m.Pool != name })
	rig.Equal(t, "machines listed", len(machines), 2)
	plain.Run("get", "pools", name, "-o", "wide").Want(t, 0, "MachinePool/"+name)
	plain.Run("remove", machines[0].Name, "--yes").Want(t, 3, "is a MachinePool")
	plain.Run("scale", name, "--by", "1", "--yes").Want(t, 3, "is a MachinePool")
	plain.ApplyRemoval(t, "targets: [{name: "+machines[0].Name+"}]").End(v1.PhaseRefused, "is a MachinePool")
	plain.Run("remove", "main-control-plane", "--yes").Want(t, 3, "no-pool", "control-plane machine")
}

func TestACountThatADeploymentToolOwns(t *testing.T) {
	t.Parallel()
	// Clusters of their own: a manager owns a whole list of pools wherever its CRD makes that one value.
	for kind, field := range map[string]string{
		"ClusterAPI": "spec.replicas of MachineDeployment %s",
		"Topology":   "spec.topology.workers.machineDeployments[name=%s].replicas of Cluster",
		"Rancher":    "spec.rkeConfig.machinePools[name=%s].quantity",
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			c := shared(rig.Unique("c"), kind)
			if kind == "Rancher" {
				c.NewPool(t, 1, "roles: [etcd, control-plane, worker]")
			}
			p := c.NewPool(t, 1)
			p.Resize(1, client.FieldOwner("helm"))
			p.Await("a second node", func(m rig.Machine) bool { return p.IsNew(m) && m.Node != "" })
			p.Run("plan", p.M[0].Node, "--allow", "last-worker").Want(t, 0, "Warnings", "Helm wrote "+fmt.Sprintf(field, p.Name))
			p.Resize(1, client.FieldOwner("kustomize-controller"))
			refused(p, "remove", p.M, "last-worker", "count-owner", "Flux owns "+fmt.Sprintf(field, p.Name), "in Git")
		})
	}
}

func TestTheAutoscalersAnnotationsAreGuards(t *testing.T) {
	t.Parallel()
	p := plain.NewPool(t, 2, "minSize: 2", "maxSize: 3")
	p.PatchNode(p.M[0], `{"metadata":{"annotations":{"cluster-autoscaler.kubernetes.io/scale-down-disabled":"true"}}}`)
	refused(p, "remove", p.M[:1], "scale-down-disabled", "pool-minimum")
	refused(p, "remove", p.M[:1], "pool-minimum", "scale-down-disabled")
}
