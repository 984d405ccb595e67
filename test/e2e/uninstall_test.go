package e2e

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

const policyHook = "pre-drain.delete.hook.machine.cluster.x-k8s.io/nodeshed"

// uninstallation is one pool, on whose last machine a budget keeps a pod for good.
type uninstallation struct {
	*rig.Apps
	stuck    rig.Machine
	via      *rig.Proxy
	operator *rig.Operator
}

func uninstallations(t *testing.T, c rig.Cluster) {
	p := c.NewPool(t, 4)
	u := &uninstallation{Apps: p.Apps(p.M[3]), stuck: p.M[3], via: rig.Must(c.NewProxy())(t)}
	u.Deployment("web", 1)
	u.Budget("web", "web", "min 1")

	u.install(t)
	u.refusesOnceTheOperatorHasWonTheRace(t)
	u.letsARunningOperatorUndoItsWork(t)
	u.install(t)
	u.releasesEverythingWithNoOperator(t)
	u.install(t)
	u.handsAnAdoptedDeletionBack(t)
}

// install also gives the pool a policy, and with it hooks.
func (u *uninstallation) install(t *testing.T) {
	u.Nodeshed("install", "--image", "a", "--no-wait").Want(t, 0)
	awaitAccess(t, u.Sandbox, "management", rig.Account, "list", "nodeshed.io", "noderemovals", "")
	u.operator = rig.Must(u.StartOperator(u.via.Kubeconfig, "--leader-elect=false"))(t)
	t.Cleanup(u.operator.Kill)
	u.operator.AwaitLog(t, "Starting workers")
	u.Run("policy", u.Name, "--drain").Want(t, 0)
	u.Await("the policy's hook", func(m rig.Machine) bool { return m.UID == u.stuck.UID && m.Annotations[policyHook] != "" })
	u.TakeStock()
}

func (u *uninstallation) uninstall(t *testing.T, says ...string) string {
	t.Helper()
	result := u.Nodeshed("uninstall", "--yes").Want(t, 0, append(says, "nodeshed is uninstalled")...)
	u.operator.Kill()
	rig.Equal(t, "left after uninstall", ours(t, u.Sandbox, "management"), "[]")
	return result.Output()
}

func (u *uninstallation) block() *rig.Removal {
	r := u.Begin("remove", u.stuck.Node, "--allow", "capacity")
	r.Blocked(v1.CauseBudget, "never")
	return r
}

func (u *uninstallation) refusesOnceTheOperatorHasWonTheRace(t *testing.T) {
	target := u.M[0]
	a := u.Pool.Apps(target)
	a.Deployment("brief", 1)
	a.Budget("brief", "brief", "min 1")
	u.Hold(target)
	r := u.Begin("remove", target.Node, "--allow", "capacity")
	r.Blocked(v1.CauseBudget, "never")

	// uninstall has judged the removal reversible, and its cancel is on the way.
	slow, sent, late := rig.Must(u.NewProxy())(t), make(chan struct{}), make(chan struct{})
	signal, deliver := sync.OnceFunc(func() { close(sent) }), sync.OnceFunc(func() { close(late) })
	defer deliver()
	slow.Inject(func(req rig.Request) bool {
		if req.Method == http.MethodPatch && strings.HasSuffix(req.Path, r.Name) {
			signal()
			<-late
		}
		return false
	})
	racing := u.Launch(slow.Kubeconfig, "", "nodeshed", "uninstall", "--yes")
	await(t, sent)
	a.DropBudget("brief")
	r.Reach(target, v1.StateDeleting)
	deliver()
	racing.Result().Want(t, 3, r.Name+" is past its point of no return")
	rig.Equal(t, "cancelled", r.Get().Spec.Cancel, false)
	oneMessage(t, u.Nodeshed("uninstall", "--yes"), 3, "nodeshed status "+r.Name)

	u.Unhold(target)
	r.End(v1.PhaseSucceeded)
	u.Expect(rig.Outcome{Gone: []rig.Machine{target}, Size: -1, Policy: true})
	u.TakeStock()
}

func (u *uninstallation) letsARunningOperatorUndoItsWork(t *testing.T) {
	r := u.block()
	u.Nodeshed("uninstall", "--dry-run").Want(t, 0, "cancel removal default/"+r.Name, "delete PoolPolicy")
	rig.Equal(t, "cancelled by a dry run", r.Get().Spec.Cancel, false)
	if said := u.uninstall(t, "Cancelled removal default/"+r.Name); strings.Contains(said, "No operator answered") || strings.Contains(said, "Released") {
		t.Errorf("the operator did not undo its own work:\n%s", said)
	}
	u.Expect(rig.Outcome{})
}

func (u *uninstallation) releasesEverythingWithNoOperator(t *testing.T) {
	u.Kubectl(hpaOfWeb, "--context", u.Server, "-n", u.NS, "create", "--validate=false", "-f", "-").Want(t, 0)
	minimum := minimumOf(u.Apps, "hpa", "minReplicas")
	u.Begin("remove", u.stuck.Node, "--allow", "capacity", "--surge")
	rig.Eventually(t, "the HPA to be raised", func() error {
		return rig.Unless(strings.HasPrefix(minimumOf(u.Apps, "hpa", "minReplicas"), "min 2"), "it is not")
	})
	target := u.M[0]
	reached, resume := stallVia(t, u.via, func(r rig.Request) bool { return countWrite(r, u.Pool) })
	halfway := u.Begin("remove", target.Node, "--allow", "capacity")
	await(t, reached)
	u.operator.Kill()
	resume()
	oneMessage(t, u.Nodeshed("uninstall", "--yes"), 3, halfway.Name+" is past its point of no return")

	// That leaves the pool paused, and its size still to be lowered.
	deleteByForce(t, halfway)
	u.uninstall(t, "No operator answered", "Released pool "+u.Name, "Released node "+u.stuck.Node, "Released machine "+u.stuck.Name,
		"Released HorizontalPodAutoscaler "+u.NS+"/web", "Released Deployment "+u.NS+"/web")
	rig.Equal(t, "the HPA", minimumOf(u.Apps, "hpa", "minReplicas"), minimum)
	u.Expect(rig.Removed(target))
}

func (u *uninstallation) handsAnAdoptedDeletionBack(t *testing.T) {
	u.DeleteMachine(u.stuck)
	rig.Eventually(t, "the adoption's taint", func() error { return rig.Unless(len(u.Node(u.stuck).Spec.Taints) > 0, "there is none") })
	u.uninstall(t, "back to its platform")
	for _, taint := range u.Node(u.stuck).Spec.Taints {
		rig.Equal(t, "the taint "+taint.Key+" is ours", strings.HasPrefix(taint.Key, "nodeshed.io/"), false)
	}
	rig.Equal(t, "the deleting machine's node is cordoned", u.Node(u.stuck).Spec.Unschedulable, true)
	u.DropBudget("web")
	rig.Eventually(t, "Cluster API to finish the deletion", func() error { return rig.Unless(len(u.Events("destroyed")) == 1, "the VM is still there") })
	rig.Equal(t, "pods that went down with it", u.Events("destroyed")[0].Pods, "[]")
}
