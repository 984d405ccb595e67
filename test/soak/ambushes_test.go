package soak

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/referee"
	"github.com/nodeshed/nodeshed/test/rig"
)

func last(e *episode) rig.Machine { return e.M[len(e.M)-1] }

func justRemove(e *episode, _ *replica) { e.remove(last(e)) }

// first hands the first request that matches to a fault, and closes its channel at that moment.
func first(operator *replica, matches func(rig.Request) bool, fault func(rig.Request)) <-chan struct{} {
	var taken atomic.Bool
	reached := make(chan struct{})
	operator.Inject(func(r rig.Request) bool {
		if !matches(r) || taken.Swap(true) {
			return false
		}
		close(reached)
		fault(r)
		return true
	})
	return reached
}

func pass(r rig.Request) { r.Answer(r.Send()) }

// loseTheDecrementsReply waits for one that lands, since the first may conflict.
func loseTheDecrementsReply(operator *replica) {
	var lost atomic.Bool
	operator.Inject(func(r rig.Request) bool {
		if !lowersDeployment(r) || lost.Load() {
			return false
		}
		lost.Store(r.Land())
		r.Drop()
		return true
	})
}

func (e *episode) await(reached <-chan struct{}) {
	select {
	case <-reached:
	case <-time.After(rig.Patience):
		e.T.Fatal("the operator's request has not come")
	}
}

func slowAfterDeleting(e *episode, operator *replica) {
	first(operator, deletesMachine, func(r rig.Request) {
		answer := r.Send()
		time.Sleep(ambushLag)
		r.Answer(answer)
	})
	e.remove(last(e))
}

func lateRendering(t *testing.T, c rig.Cluster) *rig.Pool {
	p := c.NewPool(t, 3)
	c.Annotate(t, rig.RancherKind, c.Name, "sandbox.nodeshed.io/render-delay", ambushLag.String())
	return p
}

func stalledRollout(t *testing.T, c rig.Cluster) *rig.Pool {
	p := c.NewPool(t, 3)
	p.Change("neverJoins: true")
	p.Await("the rollout to start", p.IsNew)
	return p
}

func removeAnOldMachineOrGiveUp(e *episode, _ *replica) {
	e.giveUpIfBlocked(e.remove(e.M[slices.IndexFunc(e.M, func(m rig.Machine) bool { return m.Node != "" && m.Annotations[rig.Priority] != "1" })]))
}

// removeAnUntouchedMachineOrGiveUp passes over the node that Karpenter has begun to disrupt.
func removeAnUntouchedMachineOrGiveUp(e *episode, _ *replica) {
	e.giveUpIfBlocked(e.remove(e.M[slices.IndexFunc(e.M, func(m rig.Machine) bool { return m.Node != "" && len(e.Node(m).Spec.Taints) == 0 })]))
}

// withANodeThatLooksBusy has Karpenter pick any other victim before the last machine, even when that is drained.
func withANodeThatLooksBusy(t *testing.T, c rig.Cluster) *rig.Pool {
	p := c.NewPool(t, 3)
	p.Apps(p.M[2]).DaemonSet("agent", 1, func(t *corev1.PodTemplateSpec) {
		t.Annotations[rig.DoNotDisrupt], t.Spec.Tolerations = "true", []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	})
	return p
}

// withoutANodeBudget lets two removals run at once, which the default of 10% does not.
func withoutANodeBudget(t *testing.T, c rig.Cluster) *rig.Pool {
	p := c.NewPool(t, 3)
	p.Patch(t, rig.DeploymentKind, p.Name, `{"spec":{"disruption":{"budgets":[{"nodes":"100%"}]}}}`)
	return p
}

func removeOrGiveUp(e *episode, _ *replica) { e.giveUpIfBlocked(e.remove(last(e))) }

func (e *episode) giveUpIfBlocked(name string) {
	within(rig.Patience, func() bool {
		return e.ended() || meta.IsStatusConditionTrue(e.get(name).Status.Conditions, v1.ConditionBlocked)
	})
	within(ambushLag, e.ended) // a mutant may say that it is blocked, and go on
	e.cancel(name)
}

// justBeforeTheCommit has a rival act once the target is drained. On a busy machine, getting that far can outlast the lag.
func justBeforeTheCommit(e *episode, operator *replica, act func()) {
	acted := make(chan struct{})
	defer close(acted)
	reached := first(operator, func(r rig.Request) bool { return recordedCommit(r) != nil }, func(r rig.Request) {
		<-acted
		pass(r)
	})
	e.remove(last(e))
	e.await(reached)
	act()
}

// sameMachineByRecipe has a rival's scale-down for the target on its way.
func sameMachineByRecipe(e *episode, operator *replica) {
	e.Annotate(e.T, rig.MachineKind, e.M[0].Name, "cluster.x-k8s.io/delete-machine", nil)
	justBeforeTheCommit(e, operator, func() {
		e.Patch(e.T, rig.MachineKind, last(e).Name, `{"metadata":{"annotations":{"cluster.x-k8s.io/delete-machine":"yes"}}}`, e.as(referee.Mark))
		e.scaleDown()
	})
}

// overtakenAtTheDeletion keeps one removal's deletion back while a second removal runs.
func overtakenAtTheDeletion(e *episode, operator *replica) {
	reached := first(operator, deletesMachine, func(r rig.Request) {
		time.Sleep(ambushLag * 3 / 2)
		pass(r)
	})
	e.remove(last(e))
	e.await(reached)
	e.remove(e.M[1])
}

// overtakenAtTheDecrement refuses one removal's writes to the deployment from its decrement on,
// until a lagging controller has had time to act on a second removal's.
func overtakenAtTheDecrement(e *episode, operator *replica) {
	reached := first(operator, lowersDeployment, rig.Request.Throttle)
	name := e.remove(last(e))
	e.await(reached)
	defer operator.Inject(func(r rig.Request) bool {
		refused := resource(r) == "machinedeployments" && strings.Contains(r.Body, name)
		if refused {
			r.Throttle()
		}
		return refused
	})()
	e.remove(e.M[1])
	time.Sleep(4 * ambushLag)
}

func lowersDeployment(r rig.Request) bool {
	return lowers(r, "machinedeployments") || lowers(r, "nodepools")
}

func decrementsReplyLost(e *episode, operator *replica) {
	loseTheDecrementsReply(operator)
	e.remove(last(e))
}

// onceDeleted has a rival act as soon as the target is deleting.
func onceDeleted(e *episode, operator *replica, act func()) {
	reached := first(operator, deletesMachine, pass)
	e.remove(last(e))
	e.await(reached)
	act()
}

func scaledUpAndReplyLost(e *episode, operator *replica) {
	loseTheDecrementsReply(operator)
	onceDeleted(e, operator, e.scaleUp)
}

func rolloutOnceDeleted(e *episode, operator *replica) { onceDeleted(e, operator, e.rollOut) }

// rolloutOnItsWay keeps MCM's new set back at admission. Lag would not do, since MCM reads a deployment past its cache.
func rolloutOnItsWay(e *episode, operator *replica) {
	set, reached := e.Object(e.T, rig.SetKind, last(e).Set), make(chan struct{})
	slowly := sync.OnceFunc(func() {
		close(reached)
		time.Sleep(ambushLag)
	})
	rule := registrationv1.Rule{APIGroups: []string{set.GroupVersionKind().Group}, APIVersions: []string{"*"}, Resources: []string{"machinesets"}}
	rig.Admit(e.T, e.Clients(e.T, "management"), e.Namespace, rule, func(name string) error {
		set.SetName(name)
		set.SetResourceVersion("")
		return e.Management.Create(e.T.Context(), set, client.DryRunAll)
	}, func(<-chan struct{}) *admissionv1.AdmissionResponse {
		slowly()
		return &admissionv1.AdmissionResponse{Allowed: true}
	})
	justBeforeTheCommit(e, operator, func() {
		e.rollOut()
		e.await(reached)
	})
}

// replaceWhileTheSetChanges has others write to the set, each of which makes MCM count its machines again.
func replaceWhileTheSetChanges(e *episode, _ *replica) {
	e.request(v1.NodeRemovalSpec{Action: v1.ActionReplace}, last(e))
	within(rig.Patience, func() bool {
		return e.ended() || len(e.Machines()) > len(e.M) || slices.ContainsFunc(e.Machines(), e.IsNew)
	})
	e.Annotate(e.T, rig.SetKind, last(e).Set, "example.com/touched", "true")
}

func threeToOne(e *episode, _ *replica) { e.remove(e.M[1:]...) }

// downUntilAVMIsGone freezes the operator, and kills it once the controllers have had time to act on that.
func (e *episode) downUntilAVMIsGone(operator *replica) {
	operator.signal(syscall.SIGSTOP)
	within(3*time.Minute, func() bool { return len(e.Events("destroyed")) > 0 })
	time.Sleep(2 * ambushLag)
	operator.signal(syscall.SIGKILL)
}

func downAfterDeleting(e *episode, operator *replica) {
	over := make(chan struct{})
	defer close(over)
	reached := first(operator, deletesMachine, func(r rig.Request) {
		r.Land()
		<-over
		r.Drop()
	})
	e.remove(last(e))
	e.await(reached)
	e.downUntilAVMIsGone(operator)
}

func downBetweenDeletions(e *episode, operator *replica) {
	threeToOne(e, operator)
	within(rig.Patience, func() bool { return len(e.Events("member-leaving")) > 0 })
	e.downUntilAVMIsGone(operator)
}

func markLandsAfterACancel(e *episode, operator *replica) {
	landsAfterACancel(e, operator, func(r rig.Request) bool { return r.Method == http.MethodPatch && resource(r) == "machines" })
}

func deletionLandsAfterACancel(e *episode, operator *replica) {
	landsAfterACancel(e, operator, deletesMachine)
}

func landsAfterACancel(e *episode, operator *replica, late func(rig.Request) bool) {
	over := make(chan struct{})
	reached := first(operator, late, func(r rig.Request) {
		<-over
		pass(r)
	})
	name := e.remove(last(e))
	e.await(reached)
	operator.signal(syscall.SIGSTOP)
	e.cancel(name)
	alone(e.T.(*testing.T), e.Cluster, operator.binary)
	within(rig.Patience, e.ended)
	operator.signal(syscall.SIGCONT)
	close(over)
}

func withAVolume(t *testing.T, c rig.Cluster) *rig.Pool {
	p := c.NewPool(t, 3)
	a := p.Apps(p.M[2])
	a.StatefulSet("db", 1, a.Volume("data", map[string]string{"sandbox.nodeshed.io/detach-seconds": "60"}))
	a.AwaitAttached(p.M[2], 1)
	a.Open(p.M[1])
	return p
}

func withABlockedPod(t *testing.T, c rig.Cluster) *rig.Pool {
	p := c.NewPool(t, 3)
	a := p.Apps(p.M[2])
	a.Deployment("web", 1)
	a.Budget("web", "web", "min 1")
	a.Open(p.M[1])
	return p
}

// etcdWithADeadMember makes three members with the cluster's first.
func etcdWithADeadMember(t *testing.T, c rig.Cluster) *rig.Pool {
	p := c.NewPool(t, 2, "roles: [etcd]")
	p.Order(t, "stop-vm", p.M[0].Name)
	time.Sleep(2 * longestLag)
	return p
}
