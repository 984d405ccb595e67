package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/autoscaler/wire"
	"github.com/nodeshed/nodeshed/test/rig"
)

func awaitClosed(p *rig.Pool, m rig.Machine) {
	p.T.Helper()
	rig.Eventually(p.T, "node "+m.Node+" to be cordoned and tainted", func() error {
		spec := p.Node(m).Spec
		return rig.Unless(spec.Unschedulable && slices.ContainsFunc(spec.Taints, func(t corev1.Taint) bool { return t.Key == "nodeshed.io/removing" }), "it has %+v", spec)
	})
}

func (s *scaled) secondAndFourth(t *testing.T) {
	p, chosen, bystander := s.pool, []rig.Machine{s.pool.M[1], s.pool.M[3]}, s.pool.M[0]
	nodes := []*wire.Node{p.Named(chosen[0]), p.Named(chosen[1])}
	do := func(name string, run func(*testing.T)) { row(t, name, run, s.pool, s.other) }
	// A budget blocks one drain, and the pool cannot be paused for the other machine, for as long as the rows below need.
	a := p.Apps(chosen[0])
	a.Deployment("web", 1)
	a.Budget("web", "web", "min 1")
	a.Open(bystander)
	s.rpc.Offer(p, 2, 4)

	var writes atomic.Int32
	var mended, landed atomic.Bool
	defer s.proxy.Inject(func(r rig.Request) bool {
		hit := r.Method == http.MethodPatch && strings.HasSuffix(r.Path, "/machinedeployments/"+p.Name) && strings.Contains(r.Body, "/spec/replicas") && !landed.Load()
		if hit {
			// The write that at last lands loses its answer.
			landed.Store(mended.Load() && r.Land())
			writes.Add(1)
			r.Fail(errInjected)
		}
		return hit
	})()
	allowCommit := s.failPatches("/machinedeployments/" + p.Name)

	pick(p, chosen[0])
	pick(p, chosen[1])
	call, hangUp := context.WithCancel(t.Context())
	rig.Check(t, s.rpc.Delete(call, p, nodes...))
	hangUp() // to the operator, as the call's deadline is
	steady := s.watchSize(p, 2)
	r := s.removal(t, chosen...)

	do("they are reported as deleting", func(t *testing.T) {
		rig.Contains(t, fmt.Sprint(s.states(p)), nodes[0].GetProviderId()+" STATE_DELETING", nodes[1].GetProviderId()+" STATE_DELETING")
	})
	do("the same node again", func(t *testing.T) {
		rig.Check(t, s.rpc.Delete(t.Context(), p, nodes[1]))
		s.removal(t, chosen...)
	})
	do("the pool is at its minimum", func(t *testing.T) {
		rig.WantCode(t, s.rpc.Delete(t.Context(), p, p.Named(bystander)), codes.FailedPrecondition, "pool-minimum")
		rig.Equal(t, "removals", len(s.removals(t, bystander)), 0)
	})
	do("the autoscaler restarts", func(*testing.T) {
		for _, m := range chosen {
			awaitClosed(p, m)
			unpick(p, m)
			awaitClosed(p, m)
		}
	})
	do("a mark stays while a decrement is in flight", func(t *testing.T) {
		p.Mark(bystander)
		s.other.Mark(s.other.M[0])
		s.refreshUntilCleared(s.other, s.other.M[0])
		// Once more, as the sweep that cleared it may have yet to reach the bystander.
		s.other.Mark(s.other.M[0])
		s.refreshUntilCleared(s.other, s.other.M[0])
		rig.Equal(t, "the bystander is marked", marked(p, bystander), true)
	})

	terminating := s.other.M[0]
	gone := s.other.Named(terminating)
	do("the machine is already terminating", func(t *testing.T) {
		s.other.Hold(terminating)
		s.other.DeleteMachine(terminating)
		rig.Eventually(t, "the provider to see that", func() error {
			states := s.states(s.other)
			return rig.Unless(slices.Contains(states, gone.GetProviderId()+" STATE_DELETING"), "it has %v", states)
		})
		rig.Check(t, s.rpc.Delete(t.Context(), s.other, gone))
		s.unchanged(t, s.other)
		s.other.Unhold(terminating)
	})

	a.DropBudget("web")
	allowCommit()
	rig.Eventually(t, "the count's write to fail again and again", func() error { return rig.Unless(writes.Load() >= 4, "it was tried %d times", writes.Load()) })
	rig.Equal(t, "the size while it cannot be written", p.Size(), 4)
	mended.Store(true)
	r.End(v1.PhaseSucceeded)
	rig.Equal(t, "a write landed without its answer", landed.Load(), true)
	p.Expect(rig.Removed(chosen...))
	rig.Check(t, s.rpc.Delete(t.Context(), p, nodes...)) // a repeat, after they have gone
	steady()
	s.other.Expect(rig.Outcome{Gone: []rig.Machine{terminating}, Created: 1})
}

func (s *scaled) growAndShrink(t *testing.T) {
	p := s.pool
	p.TakeStock()
	s.rpc.Offer(p, 1, 3)
	rig.WantCode(t, s.rpc.Increase(p, 2), codes.FailedPrecondition, "pool-maximum")
	mend := s.failPatches("/machinedeployments/" + p.Name)
	rig.WantCode(t, s.rpc.Increase(p, 1), codes.Unavailable, "injected")
	mend()
	s.unchanged(t, p)

	// Of several calls at once, one gets the last place.
	answers := make(chan error)
	for range 3 {
		go func() { answers <- s.rpc.Increase(p, 1) }()
	}
	got := []codes.Code{status.Code(<-answers), status.Code(<-answers), status.Code(<-answers)}
	rig.Equal(t, "the answers", slices.Sorted(slices.Values(got)), []codes.Code{codes.OK, codes.FailedPrecondition, codes.FailedPrecondition})
	rig.Equal(t, "the target size", s.rpc.Size(p), 3)
	p.Await("the new node", func(m rig.Machine) bool { return p.IsNew(m) && m.Node != "" })

	// The create lands and its answer is lost. The other old machine is marked, so any slip would take that.
	var lost atomic.Bool
	m := p.M[1]
	defer s.proxy.Inject(func(r rig.Request) bool {
		hit := recordsRemoval(r) && strings.Contains(r.Body, string(m.UID)) && !lost.Load()
		if hit {
			lost.Store(r.Land())
			r.Fail(errInjected)
		}
		return hit
	})()
	rig.Check(t, s.rpc.Delete(t.Context(), p, p.Named(m)))
	steady := s.watchSize(p, 2)
	rig.Equal(t, "an answer was lost", lost.Load(), true)
	s.removal(t, m).End(v1.PhaseSucceeded)
	p.Expect(rig.Outcome{Gone: []rig.Machine{m}, Created: 1})
	steady()
}

func (s *scaled) rollingOut(t *testing.T) {
	p := s.other
	p.Await("the replacement's node", func(m rig.Machine) bool { return m.Node != "" })
	p.TakeStock()
	p.Change("neverJoins: true")
	p.Await("the rollout's first machine", p.IsNew)
	rig.Eventually(t, "the provider to see the rollout", func() error {
		err := s.rpc.Decrease(p, -100)
		return rig.Unless(strings.Contains(fmt.Sprint(err), "rolling out"), "it answers %v", err)
	})
	rig.WantCode(t, s.rpc.Delete(t.Context(), p, p.Named(p.M[0])), codes.FailedPrecondition, "rolling out")
	s.unchanged(t, p)
	p.Expect(rig.Outcome{Created: 1})
}
