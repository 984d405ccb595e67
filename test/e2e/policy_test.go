package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

const (
	adoptHook    = "pre-drain.delete.hook.machine.cluster.x-k8s.io/nodeshed"
	excludeDrain = "machine.cluster.x-k8s.io/exclude-node-draining"
)

func awaitAnnotations(p *rig.Pool, has map[string]bool) {
	p.T.Helper()
	rig.Eventually(p.T, fmt.Sprint("annotations ", has), func() error {
		for _, m := range p.Machines() {
			for key, want := range has {
				if _, ok := m.Annotations[key]; ok != want {
					return fmt.Errorf("%s has %v", m.Name, m.Annotations)
				}
			}
		}
		return nil
	})
}

func adoption(p *rig.Pool, m rig.Machine) *rig.Removal {
	return p.Removal(p.T, "adopt-"+m.Node+"-"+string(m.UID[:8]))
}

func TestAPolicyAppliesToExistingMachinesAndIsTakenBack(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 2)
	p.Run("policy", p.Name).Want(t, 0, "Policy:        none", "drain=true (default)")
	p.Run("policy", p.Name, "--drain=false").Want(t, 0, "drain=false (policy drains-"+p.Name+")")
	awaitAnnotations(p, map[string]bool{excludeDrain: true, adoptHook: false})
	p.Run("policy", p.Name, "--drain", "--drain-timeout", "5m", "--min", "2", "--max", "4").Want(t, 0, "yes: nodeshed drains")
	awaitAnnotations(p, map[string]bool{excludeDrain: false, adoptHook: true})
	p.Run("plan", p.M[0].Node).Want(t, 3, "pool-minimum", "below its minimum of 2", "drain-timeout=5m (policy drains-"+p.Name+")")
	p.Run("plan", p.M[0].Node, "--drain-timeout", "90s", "--allow", "pool-minimum").Want(t, 0, "drain-timeout=1m30s (removal)")
	p.Run("scale", p.Name, "--to", "5", "--yes").Want(t, 3, "above its maximum of 4")
	p.Run("policy", p.Name, "--min", "9").Want(t, 2, "spec.minSize")

	p.Kubectl("", "delete", "poolpolicy", "drains-"+p.Name).Want(t, 0)
	p.Expect(rig.Outcome{})
}

func TestTwoPoliciesOnOnePoolSayWhichWins(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 1)
	broad := p.Name + "-broad"
	p.Kubectl(`{apiVersion: nodeshed.io/v1, kind: PoolPolicy, metadata: {name: `+broad+`},
		spec: {poolSelector: {matchLabels: {`+rig.PoolLabel+`: `+p.Name+`}}, drain: {surge: true, timeout: 1h}}}`, "apply", "-f", "-").Want(t, 0)
	p.Run("policy", p.Name, "--drain-timeout", "2m").Want(t, 0, "drain-timeout=2m", "surge=true (policy drains-"+p.Name+")")
	for name, inForce := range map[string]bool{broad: false, "drains-" + p.Name: true} {
		rig.Eventually(t, "the status of "+name, func() error {
			var policy v1.PoolPolicy
			rig.Check(t, p.Management.Get(t.Context(), client.ObjectKey{Namespace: p.Namespace, Name: name}, &policy))
			conflict := meta.FindStatusCondition(policy.Status.Conditions, v1.ConditionConflict)
			return rig.Unless(conflict != nil && strings.Contains(conflict.Message, "drains-"+p.Name+" wins over "+broad) &&
				meta.IsStatusConditionTrue(policy.Status.Conditions, v1.ConditionReady) == inForce, "it is %+v", policy.Status)
		})
	}
	p.Run("policy", p.Name, "--delete").Want(t, 0, "drain-timeout=1h (policy "+broad+")")
}

func TestMaxParallelHoldsAcrossRemovals(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 4)
	a := p.Apps(p.M[0])
	a.Deployment("web", 1)
	a.Budget("web", "web", "min 1")
	a.Open(p.M[3])
	p.Run("policy", p.Name, "--max-parallel", "1").Want(t, 0)
	first := p.Begin("remove", p.M[0].Node)
	first.Blocked(v1.CauseBudget, "never")
	second := p.Begin("remove", p.M[1].Node, p.M[2].Node)
	second.Says("waiting for " + p.M[0].Node)
	a.DropBudget("web")

	machines := slices.Concat(first.End(v1.PhaseSucceeded).Status.Machines, second.End(v1.PhaseSucceeded).Status.Machines)
	slices.SortFunc(machines, func(a, b v1.MachineStatus) int { return a.Since(v1.StateDraining).Compare(b.Since(v1.StateDraining)) })
	for i, m := range machines[1:] {
		if m.Since(v1.StateDraining).Before(machines[i].Since(v1.StateDeleting)) {
			t.Errorf("%s began to drain before %s was done", m.Node, machines[i].Node)
		}
	}
	p.Expect(rig.Removed(p.M[:3]...))
}

func TestABudgetCannotHangARollingUpdate(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 1)
	a := p.Apps()
	a.Deployment("web", 1, func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeSelector = map[string]string{rig.PoolLabel: p.Name} })
	a.Budget("web", "web", "min 1")
	pod := a.Pods("web")[0].Name
	p.Run("policy", p.Name, "--drain", "--drain-timeout", "3s", "--on-timeout", "delete-pods").Want(t, 0)
	awaitAnnotations(p, map[string]bool{adoptHook: true})

	p.Change("image: v2")
	r := adoption(p, p.M[0])
	rig.Equal(t, "states", rig.States(r.End(v1.PhaseSucceeded).Status.Machines[0]), "[Removing Cordoned Draining Detaching Deleting Deleted]")
	r.Event("BudgetOverridden", pod)
	p.Expect(rig.Outcome{Gone: p.M, Created: 1, Policy: true})
	awaitAnnotations(p, map[string]bool{adoptHook: true})
}

func TestAnAdoptedDeletionStaysBlockedUntilThePolicyGoes(t *testing.T) {
	t.Parallel()
	a := blocked(t, drains)
	a.Run("policy", a.Name, "--drain", "--drain-timeout", "1s").Want(t, 0)
	awaitAnnotations(a.Pool, map[string]bool{adoptHook: true})
	// Our own removal is overtaken, and its machine then adopted.
	ours := a.Begin("remove", a.M[0].Node, "--drain-timeout", "0s")
	ours.Blocked(v1.CauseBudget, "never")
	a.Kubectl("", "delete", "machines.cluster.x-k8s.io", a.M[0].Name, "--wait=false").Want(t, 0)
	ours.End(v1.PhaseFailed, "someone else deleted")

	r := adoption(a.Pool, a.M[0])
	r.Event("Blocked", a.NS+"/web") // which comes after the timeout
	a.Run("cancel", r.Name).Want(t, 1, "cannot be undone")
	a.Run("policy", a.Name, "--delete").Want(t, 0)
	r.Reach(a.M[0], v1.StateDeleting)
	a.DropBudget("web")
	r.End(v1.PhaseSucceeded)
	rig.Equal(t, "evictions by nodeshed", len(a.Evicted()), 0)
	a.Expect(rig.Outcome{Gone: a.M[:1], Created: 1})
}

func TestScaleDownAndRemediationAreAdopted(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 3)
	a := p.Apps(p.M[0])
	a.Deployment("web", 1)
	a.Open(p.M[2])
	p.Run("policy", p.Name, "--drain").Want(t, 0)
	awaitAnnotations(p, map[string]bool{adoptHook: true})
	p.Recipe(p.M[0])
	adoption(p, p.M[0]).End(v1.PhaseSucceeded)
	rig.Equal(t, "evictions by nodeshed", len(a.Evicted()), 1)

	p.Kubectl(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineHealthCheck, metadata: {name: `+p.Name+`}, spec: {clusterName: drains,
		selector: {matchLabels: {`+rig.PoolLabel+`: `+p.Name+`}}, checks: {unhealthyNodeConditions: [{type: Ready, status: Unknown, timeoutSeconds: 1}]}}}`, "apply", "-f", "-").Want(t, 0)
	p.Order(t, "stop-vm", p.M[1].Name)
	adoption(p, p.M[1]).End(v1.PhaseSucceeded)
	p.Expect(rig.Outcome{Gone: p.M[:2], Created: 1, Size: -1, Policy: true})
}

func TestDeletingAClusterIsNeverHeldUp(t *testing.T) {
	t.Parallel()
	c := shared(rig.Unique("c"), "ClusterAPI")
	a := blocked(t, c)
	held := c.NewPool(t, 2)
	a.Run("policy", a.Name, "--drain").Want(t, 0)
	awaitAnnotations(a.Pool, map[string]bool{adoptHook: true})
	draining := a.Begin("remove", a.M[0].Node)
	draining.Blocked(v1.CauseBudget, "never")
	// And another removal has its pool paused and its machine hooked.
	reached, _ := stallAt(t, func(r rig.Request) bool { return countWrite(r, held) })
	committing := held.Begin("remove", held.M[0].Node)
	await(t, reached)

	cluster := c.Object(t, rig.ClusterKind, c.Name)
	rig.Check(t, c.Management.Delete(t.Context(), cluster))
	rig.Eventually(t, "the cluster to be gone", func() error {
		return rig.Unless(apierrors.IsNotFound(c.Management.Get(t.Context(), client.ObjectKeyFromObject(cluster), cluster)), "it has %v", cluster.Object["status"])
	})
	draining.End(v1.PhaseFailed)
	committing.End(v1.PhaseSucceeded)
}

func TestTheAPIServerRejectsBadSpecsByField(t *testing.T) {
	t.Parallel()
	const removal = "cluster: nowhere, targets: [{name: x}], "
	for _, tc := range []struct{ kind, spec, want string }{
		{"NodeRemoval", removal + "drain: {timeout: '90'}", "spec.drain.timeout"},
		{"NodeRemoval", removal + "drain: {volumeTimeout: 999999h}", "spec.drain.volumeTimeout"},
		{"NodeRemoval", removal + "drain: {onTimeout: explode}", "spec.drain.onTimeout"},
		{"NodeRemoval", removal + "action: Vaporise", "spec.action"},
		{"NodeRemoval", removal + "allow: [quorum]", "spec.allow[0]"},
		{"NodeRemoval", removal + "action: DeletePool", "DeletePool takes pool"},
		{"NodeRemoval", "cluster: nowhere", "takes targets"},
		{"PoolPolicy", "minSize: 3, maxSize: 2", "spec.minSize"},
		{"PoolPolicy", "drain: {gracePeriod: -5s}", "spec.drain.gracePeriod"},
	} {
		sandbox.Kubectl("{apiVersion: nodeshed.io/v1, kind: "+tc.kind+", metadata: {name: bad}, spec: {"+tc.spec+"}}", "create", "-f", "-").Want(t, 1, tc.want)
	}

	r := shared("nowhere", "").ApplyRemoval(t, "targets: [{name: x}]", "cancel: true")
	r.End(v1.PhaseCancelled)
	for field, value := range map[string]any{"cluster": "main", "action": "Drain", "dryRun": true, "reason": "new", "cancel": false, "targets": []v1.Target{{Name: "y"}}} {
		patch := rig.Must(json.Marshal(map[string]any{"spec": map[string]any{field: value}}))(t)
		sandbox.Kubectl("", "patch", "noderemoval", r.Name, "--type=merge", "-p", string(patch)).Want(t, 1, "spec."+field)
	}
	sandbox.Kubectl("", "explain", "noderemoval.spec.drain.onTimeout").Want(t, 0, "What follows the timeout")
}

func TestARestartDoesNotReleaseAnAdoptionThatWaitsItsTurn(t *testing.T) {
	t.Parallel()
	c := isolated()
	p := c.NewPool(t, 3)
	first := operate(t, c, sandbox.Kubeconfig())
	ahead, behind := p.Apps(p.M[0]), p.Apps(p.M[1])
	for _, a := range []*rig.Apps{ahead, behind} {
		a.Deployment("web", 1)
		a.Open(p.M[2])
	}
	ahead.Budget("web", "web", "min 1")
	p.Run("policy", p.Name, "--drain", "--max-parallel", "1", "--drain-timeout", "3s", "--on-timeout", "proceed").Want(t, 0)
	awaitAnnotations(p, map[string]bool{adoptHook: true})
	p.Begin("remove", p.M[0].Node, "--drain-timeout", "0s").Blocked(v1.CauseBudget, "never")
	p.DeleteMachine(p.M[1])
	queued := adoption(p, p.M[1])
	queued.Says("lets 1 drain at once")
	first.Kill()

	began := queued.Get().Status.Machines[0].Since(v1.StateRemoving)
	rig.Eventually(t, "the timeout's length to pass", func() error { return rig.Unless(time.Since(began) > 3*time.Second, "it has not") })
	operate(t, c, sandbox.Kubeconfig())
	ahead.DropBudget("web")
	queued.End(v1.PhaseSucceeded)
	rig.Equal(t, "evictions from the queued machine", len(behind.Evicted()), 1)
}
