package e2e

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// crowdSize is more than the operator has workers.
const crowdSize = 34

// neighbours are two clusters under an operator of their own.
type neighbours struct {
	crowded, other *rig.Pool
	via            *rig.Proxy
}

func newNeighbours(t *testing.T, crowdedSize int) neighbours {
	t.Helper()
	crowded := isolated()
	other := crowded
	other.Name = rig.Unique("c")
	n := neighbours{crowded.NewPool(t, crowdedSize), other.NewPool(t, 2), rig.Must(sandbox.NewProxy())(t)}
	operate(t, crowded, n.via.Kubeconfig)
	return n
}

func (n neighbours) ask(t *testing.T) *rig.Removal {
	t.Helper()
	return n.crowded.ApplyRemoval(t, rig.Targets(n.crowded.M[0]), "dryRun: true")
}

// hang makes a request whose guards hang on their read of the other removals, with the cluster's lock held.
func (n neighbours) hang(t *testing.T) (r *rig.Removal, release func()) {
	t.Helper()
	reached, released := make(chan struct{}), make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	var hung atomic.Bool
	n.via.Inject(func(r rig.Request) bool {
		if r.Method == http.MethodGet && strings.HasSuffix(r.Path, "/noderemovals") && !hung.Swap(true) {
			close(reached)
			<-released
		}
		return false
	})
	r = n.ask(t)
	await(t, reached)
	return r, release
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
	next := n.ask(t)
	next.Says("checking the guards")
	crowd := []*rig.Removal{first}
	for range crowdSize {
		crowd = append(crowd, n.ask(t))
	}

	n.removeFromOther(t)
	n.crowded.Run("cancel", next.Name).Want(t, 0)
	next.End(v1.PhaseCancelled, "before it started")
	release()
	for _, r := range crowd {
		r.End(v1.PhaseSucceeded, "dry run")
	}
}

func TestACrowdOfRunningRemovalsHoldsUpNoOtherCluster(t *testing.T) {
	t.Parallel()
	n := newNeighbours(t, crowdSize+2)
	machines := n.crowded.M[2:]
	var crowd []*rig.Removal
	for _, m := range machines {
		crowd = append(crowd, n.crowded.ApplyRemoval(t, rig.Targets(m), "action: Drain", "drain: {loadBalancerWait: 1h}"))
	}
	for i, r := range crowd {
		r.Reach(machines[i], v1.StateCordoned)
	}
	first, release := n.hang(t)
	// A new policy has each of them ask again whether it may drain, for which it needs the lock.
	n.crowded.Run("policy", n.crowded.Name, "--load-balancer-wait", "1h").Want(t, 0)

	n.removeFromOther(t)
	if phase := first.Get().Status.Phase; phase != v1.PhasePending {
		t.Errorf("the other cluster was served only once the hanging request was %s", phase)
	}
	release()
	first.End(v1.PhaseSucceeded, "dry run")
	for _, r := range crowd {
		n.crowded.Run("cancel", r.Name, "--no-wait").Want(t, 0)
	}
	for _, r := range crowd {
		r.End(v1.PhaseCancelled)
	}
}
