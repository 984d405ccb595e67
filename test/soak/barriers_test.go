package soak

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/referee"
	"github.com/nodeshed/nodeshed/test/rig"
)

// ambushLag is longer than the campaign's, so that the order of events is certain on a busy machine.
const ambushLag = 20 * time.Second

// barrier is one part of a protocol, with the situation that it is there for.
type barrier struct {
	platform, name string
	// lagging is the resource whose watches are late in the machine controllers, if any.
	lagging string
	// pool is the pool that the ambush needs, if not one of three plain machines.
	pool   func(*testing.T, rig.Cluster) *rig.Pool
	ambush func(*episode, *replica)
	// without takes the barrier out.
	without []edit
}

// TestBarriers lays each ambush for the operator, and for a build without that barrier.
// The first must keep every rule, and the second must break one.
func TestBarriers(t *testing.T) {
	if !*full {
		t.Skip("it builds a mutant for each barrier; `make soak` runs it")
	}
	var report tally
	for _, lagging := range []string{"", "machines", "machinesets", "machinedeployments kubeadmcontrolplanes"} {
		var ready, done sync.WaitGroup
		lagged, caughtUp, lanes := make(chan struct{}), make(chan struct{}), crew{T: t}
		for _, b := range barriers {
			for _, build := range []string{"whole", "mutant"} {
				if b.lagging != lagging {
					continue
				}
				ready.Add(1)
				done.Add(1)
				lanes.Go(func() {
					isReady, isDone := sync.OnceFunc(ready.Done), sync.OnceFunc(done.Done)
					defer isReady()
					defer isDone()
					t.Run(b.platform+"/"+b.name+"/"+build, func(t *testing.T) {
						e, operator := b.lay(t, build == "mutant")
						isReady()
						<-lagged
						b.ambush(e, operator)
						within(rig.Patience/2, e.ended)
						time.Sleep(ambushLag)
						isDone()
						<-caughtUp
						e.settles(rig.Patience / 2)
						b.judge(e, build == "mutant", &report)
					})
				})
			}
		}
		if ready.Wait(); lagging != "" {
			sandbox.Order(t, "lag", fmt.Sprint(ambushLag, " ", lagging))
		}
		close(lagged)
		done.Wait()
		sandbox.Order(t, "lag", "0")
		close(caughtUp)
		lanes.Wait()
	}
	t.Log("\n", &report)
}

func (b barrier) lay(t *testing.T, mutant bool) (*episode, *replica) {
	binary := rig.Binary("nodeshed")
	if mutant {
		binary = buildMutant(t, b.without)
	}
	var pool *rig.Pool
	switch {
	case b.platform == kubeadm:
		pool = controlPlane(t)
	case b.pool != nil:
		pool = b.pool(t, newCluster(t, b.platform))
	default:
		pool = newCluster(t, b.platform).NewPool(t, 3)
	}
	pool.AwaitRest()
	// The first machine is the bystander that any surplus takes.
	pool.Mark(pool.M[0])
	return begin(t, pool, nil), alone(t, pool.Cluster, binary)
}

func (b barrier) judge(e *episode, mutant bool, report *tally) {
	if !mutant {
		e.uphold("with " + b.name)
		return
	}
	// A mutant that merely hangs shows nothing about exactness.
	breaches := slices.DeleteFunc(e.judge().Breaches, func(b referee.Breach) bool { return b.Rule == referee.NothingLeft })
	if len(breaches) == 0 {
		e.T.Fatalf("without %s, the referee finds nothing wrong:\n%s", b.name, e.timeline())
	}
	report.add(fmt.Sprintf("%s without %s: %s", b.platform, b.name, breaches[0]), len(breaches))
}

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

func loseReply(r rig.Request) {
	r.Land()
	r.Drop()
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

// halfwayOnDelete has an old machine first, and a new one last.
func halfwayOnDelete(t *testing.T, c rig.Cluster) *rig.Pool {
	p := c.NewPool(t, 2, "strategy: OnDelete")
	p.Change("image: v2")
	p.AwaitRest()
	p.DeleteMachine(p.M[1])
	p.Await("a machine in the new set", func(m rig.Machine) bool { return p.IsNew(m) && m.Node != "" })
	return p
}

func removeTheNewMachine(e *episode, operator *replica) {
	// The deployment gets time to act between the two decrements.
	first(operator, func(r rig.Request) bool { return lowers(r, "machinedeployments") }, func(r rig.Request) {
		time.Sleep(ambushLag / 2)
		pass(r)
	})
	e.remove(e.M[slices.IndexFunc(e.M, func(m rig.Machine) bool {
		_, marked := m.Annotations["cluster.x-k8s.io/delete-machine"]
		return !marked
	})])
}

func stalledRollout(t *testing.T, c rig.Cluster) *rig.Pool {
	p := c.NewPool(t, 3)
	p.Change("neverJoins: true")
	p.Await("the rollout to start", p.IsNew)
	return p
}

func removeAnOldMachineOrGiveUp(e *episode, _ *replica) {
	name := e.remove(e.M[slices.IndexFunc(e.M, func(m rig.Machine) bool { return m.Node != "" && m.Annotations[rig.Priority] != "1" })])
	within(rig.Patience, func() bool {
		return e.ended() || meta.IsStatusConditionTrue(e.get(name).Status.Conditions, v1.ConditionBlocked)
	})
	e.cancel(name)
}

// sameMachineByRecipe has a rival's scale-down for the target on its way.
func sameMachineByRecipe(e *episode, _ *replica) {
	e.Annotate(e.T, rig.MachineKind, e.M[0].Name, "cluster.x-k8s.io/delete-machine", nil)
	e.Patch(e.T, rig.MachineKind, last(e).Name, `{"metadata":{"annotations":{"cluster.x-k8s.io/delete-machine":"yes"}}}`, e.as(referee.Mark))
	e.scaleDown()
	rig.Eventually(e.T, "the set to be lowered", func() error {
		return rig.Unless(e.Object(e.T, rig.SetKind, last(e).Set).GetGeneration() > 1, "it is not")
	})
	e.remove(last(e))
}

// overtaken keeps one removal's write back while a second removal runs.
func overtaken(at func(rig.Request) bool) func(*episode, *replica) {
	return func(e *episode, operator *replica) {
		reached := first(operator, at, func(r rig.Request) {
			time.Sleep(ambushLag * 3 / 2)
			pass(r)
		})
		e.remove(last(e))
		e.await(reached)
		e.remove(e.M[1])
	}
}

func lowersDeployment(r rig.Request) bool { return lowers(r, "machinedeployments") }

func decrementsReplyLost(e *episode, operator *replica) {
	first(operator, lowersDeployment, loseReply)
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
	first(operator, lowersDeployment, loseReply)
	onceDeleted(e, operator, e.scaleUp)
}

func rolloutOnceDeleted(e *episode, operator *replica) { onceDeleted(e, operator, e.rollOut) }

func rolloutJustBefore(e *episode, _ *replica) {
	e.rollOut()
	time.Sleep(ambushLag / 4)
	e.remove(last(e))
}

func threeToOne(e *episode, _ *replica) { e.remove(e.M[1:]...) }
