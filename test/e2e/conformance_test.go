package e2e

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

type platform struct {
	name string
	rig.Cluster
}

func platforms() []platform {
	return []platform{{"Cluster API", plain}, {"topology", nextTopology()}, {"Rancher stand-in", ranch}, {"v1beta1", beta}, {"Gardener", garden}}
}

// bothControllers is one cluster for each controller of machines, and so for each protocol.
func bothControllers() []platform { return []platform{{"Cluster API", plain}, {"Gardener", garden}} }

// TestConformance is what every platform must pass: only named VMs destroyed,
// no replacement created, and nothing of ours left on the pool.
func TestConformance(t *testing.T) {
	t.Parallel()
	scenarios := map[string]func(*testing.T, rig.Cluster){
		"the new set of a rolling update":           newSetOfRollingUpdate,
		"an old machine whose successor exists":     successorExists,
		"someone else deletes the target first":     takenFirst,
		"other machines are still provisioning":     stillProvisioning,
		"the same machine twice, or while deleting": requestedTwice,
		"three removals in one pool at once":        threeAtOnce,
		"targets in several pools":                  severalPools,
		"the target never got a node":               neverJoined,
		"the write of the count goes wrong":         faultyCount,
	}
	// Platform by platform within each scenario, so that few at a time queue on one Cluster object.
	run := func(name string, scenario func(*testing.T, rig.Cluster), except ...string) {
		for _, c := range platforms() {
			if slices.Contains(except, c.Kind) {
				continue
			}
			t.Run(c.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				scenario(t, c.Cluster)
			})
		}
	}
	for _, s := range situations {
		var except []string
		if s.onDelete {
			// Rancher writes no other strategy than RollingUpdate, and MCM has no OnDelete.
			except = []string{"Rancher", "Gardener"}
		}
		run(s.name, func(t *testing.T, c rig.Cluster) { s.setUp(t, c).remove(s.refused) }, except...)
	}
	for name, scenario := range scenarios {
		run(name, scenario)
	}
	// The sandbox cannot fix the name of a Gardener node.
	run("two machines claim one node name", twoClaims, "Gardener")

	// Karpenter has neither marks nor sets, so the scenarios about those give way to one about its drift.
	ofKarpenter := map[string]func(*testing.T, rig.Cluster){
		"a quiet pool":                     func(t *testing.T, c rig.Cluster) { quietPool(t, c).remove(nil) },
		"a sibling is being replaced":      func(t *testing.T, c rig.Cluster) { siblingDeleting(t, c).remove(nil) },
		"a drifted node is being replaced": driftOnItsWay,
	}
	maps.Copy(ofKarpenter, scenarios)
	delete(ofKarpenter, "the new set of a rolling update")
	delete(ofKarpenter, "an old machine whose successor exists")
	for name, scenario := range ofKarpenter {
		t.Run("Karpenter/"+name, func(t *testing.T) {
			t.Parallel()
			scenario(t, karpenter(t))
		})
	}
}

func newSetOfRollingUpdate(t *testing.T, c rig.Cluster) {
	// The rollout gets one good new machine, then waits for an old one that a hook holds.
	p := c.NewPool(t, 2)
	for _, m := range p.M {
		p.Hold(m)
	}
	p.Change("image: v2")
	p.Await("an old machine to be deleted", func(m rig.Machine) bool { return m.Deleting })
	fresh := p.Await("the new machine", func(m rig.Machine) bool { return p.IsNew(m) && m.Node != "" })
	if c.Gardener() {
		// The removal waits for the rest of the rollout.
		s := about(p, fresh)
		s.want = rig.Outcome{Gone: append(slices.Clone(p.M), fresh), Created: 2, Size: -1}
		s.waitsFor, s.meanwhile = "is rolling out", func() {
			for _, m := range p.M {
				p.Unhold(m)
			}
		}
		s.remove(nil)
		return
	}
	p.AwaitRest()
	p.TakeStock()
	about(p, fresh).remove(nil)
}

func successorExists(t *testing.T, c rig.Cluster) {
	p := c.NewPool(t, 1)
	old, _ := stall(p)
	if c.Gardener() {
		p.Run("plan", old[0].Node).Want(t, 0, "is rolling out; the removal drains, and then waits")
		r := p.Begin("remove", old[0].Node)
		rig.Contains(t, r.Blocked(v1.CausePool, "is rolling out").Remedy, "roll it back")
		p.Run("cancel", r.Name).Want(t, 0, "cancelled")
	} else {
		p.Run("remove", old[0].Node, "--yes", "--allow", "last-worker").Want(t, 3, "rollout", "would delete one of those too")
	}
	p.Expect(rig.Outcome{})
}

func takenFirst(t *testing.T, c rig.Cluster) {
	a := blocked(t, c)
	r := a.Begin("remove", a.M[0].Node)
	r.Blocked(v1.CauseBudget, "never")
	a.DeleteMachine(a.M[0])
	r.End(v1.PhaseFailed, "someone else deleted "+a.M[0].Node)
	a.DropBudget("web")
	a.Expect(rig.Outcome{Gone: a.M[:1], Created: 1})
}

func stillProvisioning(t *testing.T, c rig.Cluster) {
	p := c.NewPool(t, 2, "bootTime: 1h", "neverJoins: true")
	p.AwaitRest()
	p.TakeStock()
	about(p, p.M[1]).remove(nil)
}

func requestedTwice(t *testing.T, c rig.Cluster) {
	p := c.NewPool(t, 2)
	p.Hold(p.M[1])
	// Once by each of its names, and in two requests that race.
	spec := "targets: [{name: " + p.M[1].Node + "}, {name: " + p.M[1].Name + "}]"
	first, second := p.ApplyRemoval(t, spec), p.ApplyRemoval(t, spec)
	answered := func(n *v1.NodeRemoval) bool { return n.Status.Phase != "" && n.Status.Phase != v1.PhasePending }
	if first.Await("an answer", answered).Status.Phase == v1.PhaseRefused {
		first, second = second, first
	}
	second.End(v1.PhaseRefused, "already in removal "+first.Name)
	if c.Gardener() || c.Karpenter() {
		rig.Contains(t, first.Blocked(v1.CauseFinalizer, rig.TestFinalizer).Remedy, "remove the finalizer")
	} else {
		rig.Contains(t, first.Blocked(v1.CauseHook, rig.TestHook).Remedy, "kubectl annotate")
	}
	p.Run("remove", p.M[1].Node, "--yes").Want(t, 3, "in-progress")
	p.Run("cancel", first.Name).Want(t, 1, "point of no return")
	p.Unhold(p.M[1])
	first.End(v1.PhaseSucceeded)
	p.Expect(rig.Removed(p.M[1]))

	p.TakeStock()
	p.Hold(p.M[0])
	p.DeleteMachine(p.M[0])
	p.ApplyRemoval(t, rig.Targets(p.M[0])).End(v1.PhaseRefused, "already being deleted")
	rig.Equal(t, "size", p.Size(), 1)
}

func threeAtOnce(t *testing.T, c rig.Cluster) {
	p := c.NewPool(t, 4)
	var running []*rig.Running
	for _, m := range p.M[1:] {
		running = append(running, p.Start("remove", m.Node, "--yes"))
	}
	for _, r := range running {
		if out := r.Result().Want(t, 0).Output(); strings.Contains(out, "WARNING") {
			t.Errorf("another removal's machine was reported as lost:\n%s", out)
		}
	}
	p.Expect(rig.Removed(p.M[1:]...))
}

func severalPools(t *testing.T, c rig.Cluster) {
	p, q := c.NewPool(t, 3), c.NewPool(t, 1)
	p.Run("remove", p.M[1].Node, q.M[0].Name, p.M[2].Node, "--yes").Want(t, 0, p.Name+"  3 → 1", q.Name+"  1 → 0")
	p.Expect(rig.Removed(p.M[1:]...))
	q.Expect(rig.Removed(q.M[0]))
}

func neverJoined(t *testing.T, c rig.Cluster) {
	p := c.NewPool(t, 2, "neverJoins: true")
	p.AwaitRest()
	p.TakeStock()
	done := p.Begin("remove", p.M[1].Name).End(v1.PhaseSucceeded)
	rig.Equal(t, "states", rig.States(done.Status.Machines[0]), "[Removing Deleting Deleted]")
	rig.Equal(t, "Exact", meta.IsStatusConditionTrue(done.Status.Conditions, v1.ConditionExact), true)
	p.Expect(rig.Removed(p.M[1]))
}

func twoClaims(t *testing.T, c rig.Cluster) {
	node := rig.Unique("host")
	stale := c.NewPool(t, 1, "nodeName: "+node)
	current := c.NewPool(t, 1, "nodeName: "+node)
	stale.Run("remove", stale.M[0].Name, "--yes").Want(t, 3, "node-conflict", "now another VM")
	current.Run("remove", node, "--yes").Want(t, 0, "machine "+current.M[0].Name)
	current.Expect(rig.Removed(current.M[0]))
	stale.Expect(rig.Outcome{})
}

// countWrite reports whether a request writes this pool's size, at any level.
func countWrite(r rig.Request, p *rig.Pool) bool {
	return r.Method == http.MethodPatch && (strings.Contains(r.Body, `/replicas"`) || strings.Contains(r.Body, `/quantity"`)) &&
		(strings.Contains(r.Path, p.Name) || strings.Contains(r.Body, `"value":"`+p.Name+`"`))
}

func faultyCount(t *testing.T, c rig.Cluster) {
	p := c.NewPool(t, 2)
	// The set's write and then the owner's each fail, conflict, and land with the answer lost.
	var step, landed atomic.Int32
	defer proxyOf(c).Inject(func(r rig.Request) bool {
		if !countWrite(r, p) {
			return false
		}
		switch step.Load() % 3 {
		case 0:
			r.Fail(apierrors.NewInternalError(errors.New("injected")))
		case 1:
			r.Fail(apierrors.NewConflict(schema.GroupResource{}, "", errors.New("injected")))
		default:
			ok := r.Land()
			r.Fail(apierrors.NewTimeoutError("injected", 0))
			if !ok {
				return true
			}
			landed.Add(1)
		}
		step.Add(1)
		return true
	})()
	about(p, p.M[1]).remove(nil)
	writes := 2
	if c.Gardener() || c.Karpenter() {
		writes = 1 // MCM lowers the set itself, and Karpenter has none
	}
	rig.Equal(t, "writes of a size that landed", landed.Load(), writes)
}

func TestABareMachineSet(t *testing.T) {
	t.Parallel()
	p := plain.NewPool(t, 4, "kind: MachineSet")
	p.Mark(p.M[0])
	first := p.Start("remove", p.M[2].Node, "--yes")
	p.Run("remove", p.M[3].Node, "--yes").Want(t, 0)
	first.Result().Want(t, 0)
	p.Expect(rig.Removed(p.M[2:]...))
}

func TestARunningMachineAmongProvisioningOnes(t *testing.T) {
	t.Parallel()
	// The set would rather delete one that has no node yet.
	p := plain.NewPool(t, 1, "bootTime: 20s")
	running := p.M[0]
	p.Resize(2)
	p.AwaitRest()
	p.TakeStock()
	if !slices.ContainsFunc(p.M, func(m rig.Machine) bool { return m.Node == "" }) {
		t.Fatal("the other machines joined too soon")
	}
	about(p, running).remove(nil)
}
