package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// crowdSize is more than the operator has workers.
const crowdSize = 34

// neighbours are two clusters, each in its namespace, under an operator of their own.
type neighbours struct {
	crowded, other *rig.Pool
	via            *rig.Proxy
	operator       *rig.Operator
}

func newNeighbours(t *testing.T, crowdedSize int) neighbours {
	t.Helper()
	n := neighbours{crowded: isolated().NewPool(t, crowdedSize), other: isolated().NewPool(t, 2), via: rig.Must(sandbox.NewProxy())(t)}
	n.operator = rig.Must(sandbox.StartOperator(n.via.Kubeconfig, "-n", n.crowded.Namespace+","+n.other.Namespace,
		"--leader-elect=false", "--metrics-listen", "127.0.0.1:0"))(t)
	t.Cleanup(n.operator.Kill)
	n.operator.AwaitLog(t, "Starting workers")
	return n
}

func (n neighbours) ask(t *testing.T) *rig.Removal {
	t.Helper()
	return n.crowded.ApplyRemoval(t, rig.Targets(n.crowded.M[0]), "dryRun: true")
}

// hang makes a request whose guards hang on their read of the other removals, with the cluster's lock held.
// The operator gives up on a read after a minute, so every later one hangs too.
func (n neighbours) hang(t *testing.T) (r *rig.Removal, release func()) {
	t.Helper()
	reached, released := make(chan struct{}), make(chan struct{})
	reach := sync.OnceFunc(func() { close(reached) })
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	n.via.Inject(func(r rig.Request) bool {
		if r.Method == http.MethodGet && !r.Watch && strings.HasSuffix(r.Path, "/"+n.crowded.Namespace+"/noderemovals") {
			reach()
			<-released
		}
		return false
	})
	r = n.ask(t)
	await(t, reached)
	return r, release
}

// holds counts the busy workers. The other cluster's progress alone would prove little: each timeout frees some.
func (n neighbours) holds(t *testing.T, want float64) error {
	t.Helper()
	busy, _ := n.operator.Scrape(t).Sum("controller_runtime_active_workers", "controller=removal")
	return rig.Unless(busy == want, "it holds %g, want %g", busy, want)
}

func (n neighbours) removeFromOther(t *testing.T) {
	t.Helper()
	n.other.Run("remove", n.other.M[1].Node, "--yes").Want(t, 0)
	n.other.Expect(rig.Removed(n.other.M[1]))
}

func TestACrowdOfRequestsForOneClusterHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	n := newNeighbours(t, 2)
	first, release := n.hang(t)
	crowd := []*rig.Removal{first}
	for range crowdSize {
		crowd = append(crowd, n.ask(t))
	}
	last := n.ask(t)
	for _, r := range append(crowd[1:], last) {
		// On a busy machine the crowd takes minutes to ask, and by then the read of one at the front has timed out.
		r.Await("an answer", func(got *v1.NodeRemoval) bool {
			return got.Status.Message == "checking the guards" || strings.HasSuffix(got.Status.Message, "context deadline exceeded")
		})
	}
	rig.Eventually(t, "the crowd to hold one worker", func() error { return n.holds(t, 1) })

	n.removeFromOther(t)
	n.crowded.Run("cancel", last.Name).Want(t, 0)
	last.End(v1.PhaseCancelled, "before it started")
	release()
	for _, r := range crowd {
		r.End(v1.PhaseSucceeded, "dry run")
	}
}

func TestACrowdOfRunningRemovalsHoldsUpNoOtherCluster(t *testing.T) {
	t.Parallel()
	n := newNeighbours(t, crowdSize+2)
	machines := n.crowded.M[2:]
	// The first keeps the only slot, so all the others wait for a turn.
	n.crowded.Run("policy", n.crowded.Name, "--max-parallel", "1").Want(t, 0)
	var crowd []*rig.Removal
	for _, m := range machines {
		crowd = append(crowd, n.crowded.ApplyRemoval(t, rig.Targets(m), "action: Drain", "drain: {loadBalancerWait: 1h}"))
	}
	for i, r := range crowd {
		r.Reach(machines[i], v1.StateCordoned)
	}
	first, release := n.hang(t)
	slots := crowdSize
	rig.Eventually(t, "the crowd to hold half of the workers", func() error {
		err := n.holds(t, 16)
		if err != nil {
			// A higher limit gives each of them a slot, and to take that it needs the lock.
			slots++
			n.crowded.Run("policy", n.crowded.Name, "--max-parallel", fmt.Sprint(slots)).Want(t, 0)
		}
		return err
	})

	n.removeFromOther(t)
	release()
	first.End(v1.PhaseSucceeded, "dry run")
	for _, r := range crowd {
		n.crowded.Run("cancel", r.Name, "--no-wait").Want(t, 0)
	}
	for _, r := range crowd {
		r.End(v1.PhaseCancelled)
	}
}
