package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func nodesOf(machines []rig.Machine) (nodes []string) {
	for _, m := range machines {
		nodes = append(nodes, m.Node)
	}
	return nodes
}

// mostOut returns the most machines of a pool that were destroyed and not yet made anew at any one time.
func mostOut(p *rig.Pool) (most int) {
	events := slices.Concat(p.Events("destroyed"), p.Events("created"))
	slices.SortStableFunc(events, func(a, b rig.Entry) int { return a.Time.Compare(b.Time) })
	out := 0
	for _, e := range events {
		out += map[string]int{"destroyed": 1, "created": -1}[e.Event]
		most = max(most, out)
	}
	return most
}

func TestASlotIsFreeOnlyWhenItsReplacementIsHealthy(t *testing.T) {
	t.Parallel()
	for _, drain := range []string{"--drain=true", "--drain=false"} {
		t.Run(drain, func(t *testing.T) {
			t.Parallel()
			p := drains.NewPool(t, 3, "strategy: OnDelete")
			p.Change("neverJoins: true")
			p.Run("policy", p.Name, "--max-parallel", "1").Want(t, 0)
			first := p.Begin("replace", p.M[0].Node, p.M[1].Node, drain)
			first.Reach(p.M[0], v1.StateDeleted)
			p.Await("the new machine", p.IsNew)
			second := p.Begin("replace", p.M[2].Node, drain)
			second.Says("waiting for the replacement of " + p.M[0].Node)
			rig.Contains(t, first.Get().Status.Machines[1].Message, "waiting for the replacement of "+p.M[0].Node)

			p.Run("cancel", second.Name).Want(t, 0)
			p.Run("cancel", first.Name).Want(t, 0, "did not wait for the replacement of "+p.M[0].Node, "undid its changes to "+p.M[1].Node)
			p.Expect(rig.Outcome{Gone: p.M[:1], Created: 1})
		})
	}
}

func TestAReplacementThatCannotBeProvisionedIsABlocker(t *testing.T) {
	t.Parallel()
	c := isolated()
	p := c.NewPool(t, 2, "strategy: OnDelete")
	operate(t, c, c.Kubeconfig())
	inStock, _, _ := unstructured.NestedString(p.Top().Object, "spec", "template", "spec", "infrastructureRef", "name")
	p.Change("outOfStock: true")
	r := p.Begin("replace", p.M[0].Node)
	b := r.Blocked(v1.CauseReplacement, "InsufficientCapacity")
	doctor(t, c).one(t, "stuck", "machine "+b.Object, "cannot be provisioned", "InsufficientCapacity")

	p.Patch(t, rig.DeploymentKind, p.Name, `{"spec":{"template":{"spec":{"infrastructureRef":{"name":"`+inStock+`"}}}}}`)
	rig.Contains(t, b.Remedy, "nodeshed replace "+b.Object)
	p.Run("replace", b.Object, "--yes").Want(t, 0)
	r.End(v1.PhaseSucceeded, "replaced "+p.M[0].Node)
}

func TestAWholePoolIsReplacedInTurns(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 4)
	a := p.Apps()
	// Two nodes hold them all, and one does not.
	a.Deployment("web", 0, func(pod *corev1.PodTemplateSpec) {
		pod.Spec.NodeSelector = map[string]string{rig.PoolLabel: p.Name}
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("3")}
	})
	a.Kubectl("", "--context", a.Server, "-n", a.NS, "scale", "deployment/web", "--replicas=4").Want(t, 0)
	a.AwaitRunning("web", 4)
	a.Budget("web", "web", "max 1")
	fewest := a.WatchReady("web")
	replace := append([]string{"replace"}, nodesOf(p.M)...)
	p.Run(append(replace, "--yes")...).Want(t, 3, "Refused by capacity")
	p.Run("policy", p.Name, "--max-parallel", "3").Want(t, 0)
	p.Run(append(replace, "--yes")...).Want(t, 3, "short of cpu")

	p.Run("policy", p.Name, "--max-parallel", "2").Want(t, 0)
	machines := p.Begin(replace...).End(v1.PhaseSucceeded, "replaced").Status.Machines
	for _, m := range machines[2:] {
		cordoned := m.Since(v1.StateCordoned)
		rig.Equal(t, m.Node+" was cordoned after another was gone", cordoned.After(machines[0].Since(v1.StateDeleted)) || cordoned.After(machines[1].Since(v1.StateDeleted)), true)
	}
	p.Expect(rig.Outcome{Gone: p.M, Created: 4})
	rig.Equal(t, "at most two were out; the fewest ready pods", []any{mostOut(p) <= 2, fewest()}, "[true 3]")
}

func TestEveryControlPlaneMachineIsReplacedOneAtATime(t *testing.T) {
	t.Parallel()
	c := shared(rig.Unique("c"), "ClusterAPI")
	c.Apply(t, "controlPlane: 3")
	p := c.Pool(t, c.Name+"-control-plane")
	replace := append([]string{"replace"}, nodesOf(p.M)...)
	rig.Eventually(t, "all members to be healthy", func() error {
		r := p.Run(append(replace, "--dry-run")...)
		return rig.Unless(strings.Contains(r.Stdout, "3 members, 3 healthy → 2 members, 2 healthy"), "%s", r.Output())
	})
	r := p.Begin(replace...)
	for _, m := range r.Get().Status.Machines {
		// Each wait has its own patience.
		r.Await(m.Node+" to have its turn", func(n *v1.NodeRemoval) bool {
			return slices.ContainsFunc(n.Status.Machines, func(s v1.MachineStatus) bool { return s.UID == m.UID && s.Admitted })
		})
	}
	r.End(v1.PhaseSucceeded, "replaced")
	p.Expect(rig.Outcome{Gone: p.M, Created: 3})
	rig.Equal(t, "the most that were out at once", mostOut(p), 1)
}

func TestCancellingAReplaceWhoseMachineIsDeletingIsTooLate(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 1, "bootTime: 2s")
	p.Annotate(t, rig.MachineKind, p.M[0].Name, rig.TestHook, "")
	r := p.Begin("replace", p.M[0].Node)
	r.Reach(p.M[0], v1.StateDeleting)
	p.Run("cancel", r.Name).Want(t, 1, "too late")
	p.Kubectl("", "patch", "noderemoval", r.Name, "--type=merge", "-p", `{"spec":{"cancel":true}}`).Want(t, 0)
	r.Await("the cancel to be seen", func(n *v1.NodeRemoval) bool { return n.Status.ObservedGeneration == n.Generation })
	p.Annotate(t, rig.MachineKind, p.M[0].Name, rig.TestHook, nil)
	r.End(v1.PhaseSucceeded, "replaced "+p.M[0].Node)
	p.Expect(rig.Outcome{Gone: p.M, Created: 1})
}
