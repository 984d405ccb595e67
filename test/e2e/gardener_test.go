package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func deletes(m rig.Machine) func(rig.Request) bool {
	return func(r rig.Request) bool { return r.Method == http.MethodDelete && strings.HasSuffix(r.Path, m.Name) }
}

// fenced reports whether a pool is paused, and the set of its first machine has the fence's label.
func fenced(p *rig.Pool) bool {
	paused, _, _ := unstructured.NestedBool(p.Top().Object, "spec", "paused")
	return paused && p.Object(p.T, rig.SetKind, p.M[0].Set).GetLabels()[rig.FenceLabel] != ""
}

func TestGardenersBoundsAndLimitsAreStated(t *testing.T) {
	t.Parallel()
	p := garden.NewPool(t, 1, "minSize: 1", "maxSize: 3")
	rig.Equal(t, "get pools", strings.Fields(strings.Split(p.Run("get", "pools", p.Name).Stdout, "\n")[1])[:9], "["+p.Name+" garden worker 1 1 0 1 3 on]")
	refused(p, "remove", p.M, "", "pool-minimum", "minimum of 1")
	refused(p, "delete-pool", nil, everyWaiver, "unsupported", "Worker garden lists pool "+p.Name, "out of the Shoot")
	p.Run("scale", p.Name, "--to", "4", "--yes").Want(t, 3, "above its maximum of 3")

	const noHooks = "MCM has no hooks"
	p.Run("policy", p.Name, "--drain").Want(t, 0, "no: "+noHooks)
	p.Run("plan", p.M[0].Node, "--allow", "pool-minimum").Want(t, 0, "policy garden-"+p.Name+": "+noHooks, "neither grow nor heal")
	rig.Eventually(t, "the policy to say what it cannot do", func() error {
		var policy v1.PoolPolicy
		rig.Check(t, p.Management.Get(t.Context(), client.ObjectKey{Namespace: p.Namespace, Name: "garden-" + p.Name}, &policy))
		limited := meta.FindStatusCondition(policy.Status.Conditions, v1.ConditionLimited)
		return rig.Unless(limited != nil && strings.Contains(limited.Message, noHooks), "its status is %+v", policy.Status)
	})
	p.Expect(rig.Outcome{})
}

func TestADeletionByGardenersAutoscalerGoesFirst(t *testing.T) {
	t.Parallel()
	p := garden.NewPool(t, 3)
	// Gardener's autoscaler writes this too. Without it MCM stamps the set anew each second, and on a slow machine never gets to scale it.
	p.Annotate(t, rig.DeploymentKind, p.Name, "machine.sapcloud.io/last-deployment-replica-change-by-scaler-time", time.Now().UTC().Format(time.RFC3339))
	// MCM marks the machine, and leaves it until that time or a scale-down.
	p.Annotate(t, rig.DeploymentKind, p.Name, "node.machine.sapcloud.io/trigger-deletion-by-mcm", p.M[1].Name+"~2999-01-01T00:00:00Z")
	p.Await("MCM to mark the machine", func(m rig.Machine) bool { return m.Annotations[rig.Priority] == "1" })
	s := about(p, p.M[2])
	s.want = rig.Removed(p.M[1:]...)
	s.waitsFor, s.meanwhile = "has a deletion pending from Gardener's autoscaler ("+p.M[1].Name+")", func() { p.Resize(-1) }
	p.Run("plan", s.target.Node).Want(t, 0, s.waitsFor)
	s.remove(nil)
}

// MCM deletes a triggered machine only once a fenced set misses none, so the decrement has to come in two parts.
func TestADeletionByGardenersAutoscalerDuringTheCommit(t *testing.T) {
	t.Parallel()
	p := garden.NewPool(t, 4)
	p.Hold(p.M[3])
	r := p.Begin("remove", p.M[2].Node, p.M[3].Node, "--drain=false")
	r.Reach(p.M[2], v1.StateDeleting)
	r.Reach(p.M[3], v1.StateDeleting)
	now := time.Now().UTC().Format(time.RFC3339)
	p.Patch(t, rig.DeploymentKind, p.Name, fmt.Sprintf(`{"spec":{"replicas":3},"metadata":{"annotations":{
		"node.machine.sapcloud.io/trigger-deletion-by-mcm":"%s~%s","machine.sapcloud.io/last-deployment-replica-change-by-scaler-time":%[2]q}}}`, p.M[1].Name, now))
	p.Unhold(p.M[3])
	r.End(v1.PhaseSucceeded)
	p.Expect(rig.Removed(p.M[1:]...))
}

func TestOnGardenerABudgetHoldsUntilDrainIsTurnedOff(t *testing.T) {
	t.Parallel()
	a := blocked(t, garden)
	target := a.M[0]
	r := a.Begin("remove", target.Node)
	r.Blocked(v1.CauseBudget, "never")
	rig.Equal(t, "the pool is fenced during the drain", fenced(a.Pool), false)
	a.Run("cancel", r.Name).Want(t, 0, "cancelled")
	a.Expect(rig.Outcome{})

	a.Run("plan", target.Node, "--drain=false").Want(t, 0, "MCM cannot skip its drain", "past their budgets")
	forced := func() string { return a.Object(t, rig.MachineKind, target.Name).GetLabels()["force-deletion"] }
	reached, resume := stallAt(t, deletes(target))
	r = a.Begin("remove", target.Node, "--drain=false")
	await(t, reached)
	rig.Equal(t, "just before the delete: force-deletion, and the fence", []any{forced(), fenced(a.Pool)}, "[True true]")
	a.Run("cancel", r.Name).Want(t, 0, "cancelled")
	a.Expect(rig.Outcome{})
	resume()

	// Without the label, MCM would wait two hours for this budget.
	a.Run("remove", target.Node, "--drain=false", "--yes").Want(t, 0, "succeeded")
	a.Expect(rig.Outcome{Gone: a.M[:1], Size: -1, Casualties: true})
}

func TestOnGardenerAPauseAndAFenceThatAreNotOursStay(t *testing.T) {
	t.Parallel()
	a := blocked(t, garden)
	r := a.Begin("remove", a.M[0].Node)
	r.Blocked(v1.CauseBudget, "never")
	a.Patch(t, rig.DeploymentKind, a.Name, `{"spec":{"paused":true}}`)
	a.Run("plan", a.M[1].Node).Want(t, 3, "paused", "MachineDeployment "+a.Name)
	a.DropBudget("web")
	r.End(v1.PhaseRefused, "paused", "undid its changes")
	a.Expect(rig.Outcome{Kept: []string{"spec.paused"}})

	// The pod has moved to the second machine, and now moves back within its budget.
	a.AwaitRunning("web", 1)
	a.Budget("web", "web", "max 1")
	a.Patch(t, rig.DeploymentKind, a.Name, `{"spec":{"paused":null}}`)
	a.Patch(t, rig.SetKind, a.M[0].Set, fmt.Sprintf(`{"metadata":{"labels":{%q:"theirs"}}}`, rig.FenceLabel))
	a.Run("remove", a.M[1].Node, "--yes").Want(t, 0, "succeeded")
	rig.Equal(t, "evictions", len(a.Evicted()), 2)
	a.Expect(rig.Outcome{Gone: a.M[1:], Size: -1, Kept: []string{rig.FenceLabel + "=theirs"}})
}

func TestOnGardenerNothingIsReplacedBesideALowPriority(t *testing.T) {
	t.Parallel()
	a := blocked(t, garden)
	target, bystander := a.M[0], a.M[1]
	r := a.Begin("replace", target.Node)
	r.Blocked(v1.CauseBudget, "never")
	a.Mark(bystander)
	a.DropBudget("web")
	r.End(v1.PhaseRefused, "bystander", "would pick "+bystander.Node, "undid its changes")
	refused(a.Pool, "replace", a.M[:1], "", "bystander", "would pick "+bystander.Node)
	a.Run("scale", a.Name, "--by", "1", "--dry-run").Want(t, 0, "would pick "+bystander.Node)
	a.Expect(rig.Outcome{})

	a.Run("plan", target.Node, "--action", "replace", "--allow", "bystander").Want(t, 0, "bystander is waived")
	a.Annotate(t, rig.MachineKind, bystander.Name, rig.Priority, "3")
	a.Run("replace", target.Node, "--yes").Want(t, 0, "replaced")
	rig.Equal(t, "the bystander is there", slices.ContainsFunc(a.Machines(), func(m rig.Machine) bool { return m.UID == bystander.UID }), true)
}

func TestOnGardenerAScaleDownDuringTheCommitTakesNoBystander(t *testing.T) {
	t.Parallel()
	p := garden.NewPool(t, 2)
	p.Hold(p.M[1])
	r := p.Begin("remove", p.M[1].Node)
	r.Blocked(v1.CauseFinalizer, rig.TestFinalizer)
	p.Resize(-1)
	p.Unhold(p.M[1])
	r.End(v1.PhaseFailed, "lowered by only 0", "someone else lowered its size")
	p.Expect(rig.Removed(p.M[1]))
}

func TestAFenceThatSomeoneStripsIsNotBlamedOnMCM(t *testing.T) {
	t.Parallel()
	p := garden.NewPool(t, 1)
	p.Hold(p.M[0])
	r := p.Begin("remove", p.M[0].Node)
	r.Says("neither grow nor heal")
	_, resume := stallAt(t, func(r rig.Request) bool { return r.Method == http.MethodPatch && strings.HasSuffix(r.Path, p.M[0].Set) })
	p.Patch(t, rig.SetKind, p.M[0].Set, fmt.Sprintf(`{"metadata":{"labels":{%q:null}}}`, rig.FenceLabel))
	p.Await("a replacement", p.IsNew)
	resume()
	p.Unhold(p.M[0])
	r.End(v1.PhaseFailed, "lowered by only 0", "someone took nodeshed's fence off")
	p.Expect(rig.Outcome{Gone: p.M, Created: 1})
}

func TestAnMCMThatIgnoresTheFenceIsFoundOut(t *testing.T) {
	t.Parallel()
	c := shoot(rig.Unique("c"))
	c.Apply(t, "ignoresFence: true")
	p := c.NewPool(t, 2)
	operate(t, c, sandbox.Kubeconfig())
	const ignores = "this MCM ignores the label " + rig.FenceLabel
	p.Begin("remove", p.M[1].Node).End(v1.PhaseFailed, "lowered by only 0", ignores, "upgrade it to 0.58")
	p.Expect(rig.Outcome{Gone: p.M[1:], Created: 1, Kept: []string{"nodeshed.io/fence-ignored"}})

	refused(p, "remove", p.M[:1], everyWaiver, "unsupported", ignores)
	p.Run("plan", p.M[0].Node, "--action", "replace").Want(t, 0)
	_, remedy, _ := strings.Cut(p.Run("plan", p.M[0].Node).Output(), "`kubectl ")
	remedy, _, _ = strings.Cut(remedy, "`")
	p.Kubectl("", strings.Fields(remedy)...).Want(t, 0)
	p.Run("plan", p.M[0].Node).Want(t, 0)
}

// The operator is this test's own, and so is the Secret.
func TestAGardenerClusterWithoutItsSecretOrItsOperator(t *testing.T) {
	t.Parallel()
	c := shoot(rig.Unique("c"))
	p := c.NewPool(t, 2)
	target := p.M[1]
	faulty := rig.Must(sandbox.NewProxy())(t)
	operator := operate(t, c, faulty.Kubeconfig)

	// A labelled Secret takes the place of Gardener's own, which every other scenario uses.
	own := c.Object(t, secretKind, "gardener")
	c.Kubectl("", "-n", c.Namespace, "create", "secret", "generic", "mine", "--from-literal=kubeconfig=[").Want(t, 0)
	c.Patch(t, secretKind, "mine", `{"metadata":{"labels":{"nodeshed.io/workload-kubeconfig":"true"}}}`)
	oneMessage(t, p.Run("remove", target.Node, "--yes"), 1, "the kubeconfig in Secret "+c.Name+"/mine is not valid")
	c.Kubectl("", "-n", c.Namespace, "delete", "secret", "mine", "gardener").Want(t, 0)
	oneMessage(t, p.Run("remove", target.Node, "--yes"), 1,
		"namespace "+c.Name+" needs the Secret gardener, or else one Secret with the label nodeshed.io/workload-kubeconfig=true and the key kubeconfig")
	// From here on, only the address inside the seed is known.
	own.SetName("gardener-internal")
	own.SetResourceVersion("")
	rig.Check(t, c.Management.Create(t.Context(), own))
	operator.Kill()
	operator = operate(t, c, faulty.Kubeconfig, "--gardener-internal")

	// The operator's last write is the delete, and the next one starts when MCM is done with the machine.
	died := make(chan struct{})
	faulty.Inject(func(r rig.Request) bool {
		if !deletes(target)(r) {
			return false
		}
		if r.Land() {
			_ = operator.Process.Signal(syscall.SIGKILL)
			close(died)
		}
		r.Fail(apierrors.NewTimeoutError("injected", 0))
		return true
	})
	r := p.Begin("remove", target.Node)
	await(t, died)
	p.Await("MCM to let the machine go", func(m rig.Machine) bool {
		return m.Deleting && slices.Equal(m.Finalizers, []string{"nodeshed.io/hold"})
	})
	rig.Equal(t, "with no operator: the size, and the fence", []any{p.Size(), fenced(p)}, "[2 true]")
	operate(t, c, sandbox.Kubeconfig(), "--gardener-internal")
	r.End(v1.PhaseSucceeded)
	p.Expect(rig.Removed(target))
}
