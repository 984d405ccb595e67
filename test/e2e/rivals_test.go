package e2e

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// stallAt fails the operator's requests that match until resume is called. reached closes at the first.
func stallAt(t *testing.T, matches func(rig.Request) bool) (reached <-chan struct{}, resume func()) {
	return stallVia(t, proxy, matches)
}

func stallVia(t *testing.T, via *rig.Proxy, matches func(rig.Request) bool) (reached <-chan struct{}, resume func()) {
	first := make(chan struct{})
	signal := sync.OnceFunc(func() { close(first) })
	resume = via.Inject(func(r rig.Request) bool {
		if !matches(r) {
			return false
		}
		signal()
		r.Fail(apierrors.NewInternalError(errors.New("injected")))
		return true
	})
	t.Cleanup(resume)
	return first, resume
}

func await(t *testing.T, reached <-chan struct{}) {
	t.Helper()
	rig.Eventually(t, "the operator's request", func() error {
		select {
		case <-reached:
			return nil
		default:
			return errors.New("it has not come")
		}
	})
}

func onBothControllers(t *testing.T, scenario func(*testing.T, rig.Cluster)) {
	for _, c := range bothControllers() {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			scenario(t, c.Cluster)
		})
	}
}

func TestAScaleUpDuringTheCommitSurvives(t *testing.T) {
	t.Parallel()
	onBothControllers(t, scaleUpDuringCommit)
}

func scaleUpDuringCommit(t *testing.T, c rig.Cluster) {
	p := c.NewPool(t, 2)
	reached, resume := stallAt(t, func(r rig.Request) bool { return countWrite(r, p) })
	r := p.Begin("remove", p.M[1].Node)
	await(t, reached)
	r.Blocked(v1.CauseError, "injected")
	p.Run("scale", p.Name, "--to", "1", "--yes").Want(t, 3, "at this moment")
	p.Resize(2)
	resume()
	r.End(v1.PhaseSucceeded)
	p.Expect(rig.Outcome{Gone: p.M[1:], Created: 2, Size: 1})
}

func TestACancelJustBeforeTheDeleteLeavesNothing(t *testing.T) {
	t.Parallel()
	p := plain.NewPool(t, 2)
	reached, _ := stallAt(t, func(r rig.Request) bool {
		return r.Method == http.MethodDelete && strings.HasSuffix(r.Path, p.M[1].Name)
	})
	r := p.Begin("remove", p.M[1].Node)
	await(t, reached)
	rig.Contains(t, p.Top().GetAnnotations()["cluster.x-k8s.io/paused"], "nodeshed")
	p.Run("cancel", r.Name).Want(t, 0, "cancelled")
	p.Expect(rig.Outcome{})
}

func TestATargetWhoseHookIsStrippedIsNotSubtracted(t *testing.T) {
	t.Parallel()
	p := plain.NewPool(t, 2)
	reached, resume := stallAt(t, func(r rig.Request) bool { return countWrite(r, p) })
	r := p.Begin("remove", p.M[1].Node)
	await(t, reached)
	p.Annotate(t, rig.MachineKind, p.M[1].Name, "pre-terminate.delete.hook.machine.cluster.x-k8s.io/nodeshed", nil)
	r.End(v1.PhaseFailed, "lowered by only 0")
	resume()
	p.Expect(rig.Outcome{Gone: p.M[1:], Created: 1})
}

func TestAPauseThatIsNotOursRefusesAndStays(t *testing.T) {
	t.Parallel()
	a := blocked(t, plain)
	r := a.Begin("remove", a.M[0].Node)
	r.Blocked(v1.CauseBudget, "never")
	a.Annotate(t, rig.DeploymentKind, a.Name, "cluster.x-k8s.io/paused", "maintenance")
	a.Run("plan", a.M[1].Node).Want(t, 3, "paused", "MachineDeployment "+a.Name)
	a.DropBudget("web")
	r.End(v1.PhaseRefused, "paused", "undid its changes")
	rig.Equal(t, "the pause", a.Top().GetAnnotations()["cluster.x-k8s.io/paused"], "maintenance")
	a.Expect(rig.Outcome{})
}

func TestALostSiblingIsReportedLoudly(t *testing.T) {
	t.Parallel()
	p := plain.NewPool(t, 3)
	p.Annotate(t, rig.MachineKind, p.M[2].Name, rig.TestHook, "")
	r := p.Begin("remove", p.M[2].Node)
	r.Blocked(v1.CauseHook, rig.TestHook)
	p.DeleteMachine(p.M[0])
	p.Annotate(t, rig.MachineKind, p.M[2].Name, rig.TestHook, nil)
	done := r.End(v1.PhaseSucceeded, "WARNING", p.M[0].Node+" also went")
	rig.Equal(t, "Exact is false", meta.IsStatusConditionFalse(done.Status.Conditions, v1.ConditionExact), true)
	r.Event("SiblingsLost", p.M[0].Node)
}

func TestAWrongUIDIsRefused(t *testing.T) {
	t.Parallel()
	p := plain.NewPool(t, 2)
	p.ApplyRemoval(t, "targets: [{name: "+p.M[0].Node+", uid: "+string(p.M[1].UID)+"}]").End(v1.PhaseRefused, "now another machine")
	p.ApplyRemoval(t, "targets: [{name: "+p.M[0].Node+"}, {name: no-such-node}]").End(v1.PhaseRefused, `"no-such-node"`)
	dry := p.ApplyRemoval(t, rig.Targets(p.M[0]), "dryRun: true").End(v1.PhaseSucceeded, "dry run")
	rig.Equal(t, "planned pools", dry.Status.Plan.Pools, []v1.PlannedPool{{Name: p.Name, Before: 2, After: 1}})
	p.Expect(rig.Outcome{})
}

func TestAPoolThatHasGainedAMachineIsNotDeleted(t *testing.T) {
	t.Parallel()
	plain.ApplyRemoval(t, "action: DeletePool, dryRun: true, pool: {name: twin}, poolMachines: []").End(v1.PhaseRefused, "has gained", "plan again")
}

func TestARolloutHaltedBySpecPausedIsRefused(t *testing.T) {
	t.Parallel()
	p := plain.NewPool(t, 2)
	old, _ := stall(p)
	p.Patch(t, rig.DeploymentKind, p.Name, `{"spec":{"paused":true}}`)
	p.Run("remove", old[1].Node, "--yes").Want(t, 3, "rollout", "halted by spec.paused")
}
