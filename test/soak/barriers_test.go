package soak

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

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
}

// TestBarriers lays each ambush for the operator, and for a build without that barrier.
// The first must keep every rule, and the second must break one.
func TestBarriers(t *testing.T) {
	if !*full {
		t.Skip("it builds a mutant for each barrier; `make soak` runs it")
	}
	var report tally
	for _, lagging := range []string{"", "machines", "machinesets", "machinedeployments kubeadmcontrolplanes", "nodeclaims", "nodepools"} {
		var ready, done sync.WaitGroup
		lagged, caughtUp, lanes := make(chan struct{}), make(chan struct{}), crew{T: t}
		for _, b := range barriers {
			for _, build := range []string{"whole", "mutant"} {
				if b.lagging != lagging || !wanted(b.platform) {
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
		binary = buildMutant(t, b)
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
