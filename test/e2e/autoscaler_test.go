package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/autoscaler/wire"
	"github.com/nodeshed/nodeshed/test/rig"
)

const (
	staleAfter  = 3 * time.Second
	toBeDeleted = "ToBeDeletedByClusterAutoscaler"
)

// scaled is a cluster whose operator serves the provider. Its rows build on one another.
type scaled struct {
	rig.Cluster
	rpc   *rig.Provider
	proxy *rig.Proxy
	// pool has four machines and other has one. stock can create no VM, and slow's never join. Both start empty.
	pool, other, stock, slow *rig.Pool
}

// row runs a subtest, and ends the chain if it fails.
func row(t *testing.T, name string, run func(*testing.T), pools ...*rig.Pool) {
	t.Helper()
	use := func(t *testing.T) {
		for _, p := range pools {
			p.T = t
		}
	}
	defer use(t)
	if !t.Run(name, func(t *testing.T) { use(t); run(t) }) {
		t.FailNow()
	}
}

func isolatedOf(kind string) rig.Cluster {
	c := isolated()
	c.Kind = kind
	return c
}

// emptyPool waits for the set, by which the rig finds a pool's deployment.
func emptyPool(t *testing.T, c rig.Cluster, fields ...string) (p *rig.Pool) {
	t.Helper()
	name := c.NewPool(t, 0, fields...).Name
	rig.Eventually(t, "the set of "+name, func() error {
		p = c.Pool(t, name)
		return rig.Unless(p.Top() != nil, "it has none")
	})
	return p
}

func TestAutoscalerProvider(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"ClusterAPI", "Gardener"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := &scaled{Cluster: isolatedOf(kind), proxy: rig.Must(sandbox.NewProxy())(t)}
			s.pool, s.other = s.NewPool(t, 4), s.NewPool(t, 1)
			s.stock, s.slow = emptyPool(t, s.Cluster, "outOfStock: true", `cpu: "4"`, "memory: 16Gi"), emptyPool(t, s.Cluster, "neverJoins: true")
			s.rpc = s.Serve(t, s.proxy.Kubeconfig, rig.NewAuthority(t), "--autoscaler-stale-after="+staleAfter.String())
			s.rpc.Offer(s.pool, 0, 5)
			s.rpc.Offer(s.stock, 0, 2)
			s.rpc.Offer(s.slow, 0, 2)

			t.Run("nodes", func(t *testing.T) {
				t.Parallel()
				do := func(name string, run func(*testing.T)) { row(t, name, run, s.pool, s.other) }
				do("only pools that opted in are groups", s.groups)
				do("bad calls change nothing", s.badCalls)
				do("a size that Git owns is not changed", s.countOwner)
				do("a request that cannot be recorded in time changes nothing", s.unrecorded)
				do("stale marks are cleared", s.staleMarks)
				do("the second and fourth go, through a restart and failed writes", s.secondAndFourth)
				do("a pool grows to its maximum, and one node goes", s.growAndShrink)
				do("a pool that is rolling out loses no node", s.rollingOut)
			})
			t.Run("machines without nodes", func(t *testing.T) {
				t.Parallel()
				do := func(name string, run func(*testing.T)) { row(t, name, run, s.stock, s.slow) }
				do("a pool at zero has a template", s.template)
				do("a failed machine is reported, and goes by its placeholder", s.placeholders)
				do("machines that have not come are taken back", s.takeBack)
			})
		})
	}
}

func (s *scaled) groups(t *testing.T) {
	ctx, nothing := t.Context(), &wire.Nothing{}
	var ids, want []string
	for _, g := range rig.Must(s.rpc.NodeGroups(ctx, nothing))(t).GetGroups() {
		ids = append(ids, g.GetId())
	}
	rig.Equal(t, "groups", ids, slices.Sorted(slices.Values([]string{s.pool.Name, s.stock.Name, s.slow.Name})))
	groupOf := func(node *wire.Node) string {
		return rig.Must(s.rpc.NodeGroupForNode(ctx, &wire.NodeQuery{Node: node}))(t).GetGroup().GetId()
	}
	first := s.pool.Named(s.pool.M[0])
	rig.Equal(t, "a node's group", groupOf(first), s.pool.Name)
	rig.Equal(t, "the group of another VM with its name", groupOf(&wire.Node{Name: first.GetName(), ProviderId: "sandbox://another"}), "")
	rig.Equal(t, "the group of a node whose pool has not opted in", groupOf(s.other.Named(s.other.M[0])), "")

	for _, m := range s.pool.M {
		want = append(want, s.pool.Named(m).GetProviderId()+" STATE_RUNNING")
	}
	rig.Equal(t, "instances", s.states(s.pool), want)
	rig.Equal(t, "the size", s.rpc.Size(s.pool), 4)

	label := rig.Must(s.rpc.GPULabel(ctx, nothing))(t).GetLabel()
	rig.Equal(t, "the GPU label", label, "nvidia.com/gpu.product")
	s.pool.PatchNode(s.pool.M[0], fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, label, s.Name))
	rig.Eventually(t, "the type of GPU", func() error {
		types := rig.Must(s.rpc.GetAvailableGPUTypes(ctx, nothing))(t).GetTypes()
		return rig.Unless(types[s.Name] != nil, "there are %v", types)
	})
	rig.WantCode(t, errOf(s.rpc.Cleanup(ctx, nothing)), codes.OK)
	rig.WantCode(t, errOf(s.rpc.NodeGroupGetOptions(ctx, nothing)), codes.Unimplemented)
	rig.WantCode(t, errOf(s.rpc.PricingNodePrice(ctx, nothing)), codes.Unimplemented)
	rig.WantCode(t, errOf(s.rpc.PricingPodPrice(ctx, nothing)), codes.Unimplemented)
}

func errOf[T any](_ T, err error) error { return err }

func (s *scaled) states(p *rig.Pool) (states []string) {
	for _, i := range s.rpc.Instances(p) {
		states = append(states, fmt.Sprint(i.GetId(), " ", i.GetStatus().GetState()))
	}
	return states
}

// removals returns those that name one of the machines.
func (s *scaled) removals(t *testing.T, machines ...rig.Machine) (found []*rig.Removal) {
	t.Helper()
	var all v1.NodeRemovalList
	rig.Check(t, s.Management.List(t.Context(), &all, client.InNamespace(s.Namespace)))
	for _, r := range all.Items {
		if slices.ContainsFunc(r.Spec.Targets, func(target v1.Target) bool {
			return slices.ContainsFunc(machines, func(m rig.Machine) bool { return m.UID == target.UID })
		}) {
			found = append(found, s.Removal(t, r.Name))
		}
	}
	return found
}

// removal returns the only one that names any of the machines.
func (s *scaled) removal(t *testing.T, machines ...rig.Machine) *rig.Removal {
	t.Helper()
	found := s.removals(t, machines...)
	if len(found) != 1 {
		t.Fatalf("%d removals name %v, want one", len(found), machines)
	}
	return found[0]
}

// unchanged is the quick check after a refusal. A later row has the ledger judge the same span.
func (s *scaled) unchanged(t *testing.T, p *rig.Pool) {
	t.Helper()
	rig.Equal(t, "removals", len(s.removals(t, p.M...)), 0)
	rig.Equal(t, "the size", p.Size(), len(p.M))
	rig.Equal(t, "the target size", s.rpc.Size(p), len(p.M))
}

func (s *scaled) badCalls(t *testing.T) {
	ctx, p, node := t.Context(), s.pool, s.pool.Named(s.pool.M[0])
	for _, id := range []string{"", "absent", s.other.Name} {
		query := &wire.GroupQuery{Id: id}
		for _, err := range []error{
			errOf(s.rpc.NodeGroupTargetSize(ctx, query)), errOf(s.rpc.NodeGroupNodes(ctx, query)), errOf(s.rpc.NodeGroupTemplateNodeInfo(ctx, query)),
			errOf(s.rpc.NodeGroupIncreaseSize(ctx, &wire.SizeChange{Id: id, Delta: 1})), errOf(s.rpc.NodeGroupDecreaseTargetSize(ctx, &wire.SizeChange{Id: id, Delta: -1})),
			errOf(s.rpc.NodeGroupDeleteNodes(ctx, &wire.Deletion{Id: id, Nodes: []*wire.Node{s.other.Named(s.other.M[0])}})),
		} {
			rig.WantCode(t, err, codes.NotFound, "no autoscaled pool")
		}
	}
	for _, err := range []error{s.rpc.Increase(p, -1), s.rpc.Increase(p, 0), s.rpc.Decrease(p, 1), s.rpc.Decrease(p, 0)} {
		rig.WantCode(t, err, codes.InvalidArgument, "delta")
	}
	rig.WantCode(t, s.rpc.Decrease(p, -1), codes.FailedPrecondition, "would delete a node")
	rig.WantCode(t, s.rpc.Delete(ctx, p, node, s.other.Named(s.other.M[0])), codes.InvalidArgument, "is not in pool")
	rig.WantCode(t, s.rpc.Delete(ctx, p, node, &wire.Node{Name: p.M[1].Node, ProviderId: "sandbox://another"}), codes.NotFound)
	outdated := fmt.Sprintf("nodeshed://%s/%s", p.M[0].Name, p.M[0].UID)
	rig.WantCode(t, s.rpc.Delete(ctx, p, &wire.Node{Name: outdated, ProviderId: outdated}), codes.FailedPrecondition, "has joined")

	anonymous, stranger := s.rpc.As(t, nil), s.rpc.As(t, rig.NewAuthority(t))
	rig.WantCode(t, anonymous.Delete(ctx, p, node), codes.Unauthenticated)
	rig.WantCode(t, errOf(anonymous.NodeGroups(ctx, &wire.Nothing{})), codes.Unauthenticated)
	// The handshake fails, so there is no call to answer.
	rig.WantCode(t, stranger.Delete(ctx, p, node), codes.Unavailable)
	s.unchanged(t, p)
	rig.Equal(t, "the other pool's size", s.other.Size(), 1)
}

func (s *scaled) countOwner(t *testing.T) {
	p := s.pool
	flux := func(spec string) {
		top := p.Top()
		rig.Check(t, s.Management.Patch(t.Context(), top, client.RawPatch("application/apply-patch+yaml",
			fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: %s}%s}", top.GetAPIVersion(), top.GetKind(), p.Name, spec)), client.FieldOwner("kustomize-controller")))
	}
	flux(", spec: {replicas: 4}")
	rig.WantCode(t, s.rpc.Delete(t.Context(), p, p.Named(p.M[0])), codes.FailedPrecondition, "count-owner", "Flux")
	rig.WantCode(t, s.rpc.Increase(p, 1), codes.FailedPrecondition, "count-owner")
	flux("")
	s.unchanged(t, p)
}

var errInjected = apierrors.NewInternalError(errors.New("injected"))

func (s *scaled) failPatches(path string) (mend func()) {
	return s.proxy.Inject(func(r rig.Request) bool {
		hit := r.Method == http.MethodPatch && strings.HasSuffix(r.Path, path)
		if hit {
			r.Fail(errInjected)
		}
		return hit
	})
}

func recordsRemoval(r rig.Request) bool {
	return r.Method == http.MethodPost && strings.HasSuffix(r.Path, "/noderemovals")
}

func (s *scaled) unrecorded(t *testing.T) {
	p, m := s.pool, s.pool.M[0]
	var create atomic.Pointer[string]
	defer s.proxy.Inject(func(r rig.Request) bool {
		if !recordsRemoval(r) || !strings.Contains(r.Body, string(m.UID)) {
			return false
		}
		// The first is refused, and the next hangs.
		if create.Swap(&r.Body) != nil {
			<-t.Context().Done()
		}
		r.Fail(errInjected)
		return true
	})()
	rig.Eventually(t, "a call to get as far as its create", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		rig.WantCode(t, s.rpc.Delete(ctx, p, p.Named(m)), codes.DeadlineExceeded)
		return rig.Unless(create.Load() != nil, "none has")
	})
	s.rpc.Operator.AwaitLog(t, "recording the removal")
	s.unchanged(t, p)

	// The write lands after all.
	steady := s.watchSize(p, 4)
	late := &v1.NodeRemoval{}
	rig.Check(t, json.Unmarshal([]byte(*create.Load()), late))
	rig.Check(t, s.Management.Create(t.Context(), late))
	s.Removal(t, late.Name).End(v1.PhaseCancelled, "recorded too late")
	steady()
	p.Expect(rig.Outcome{})
	rig.Check(t, s.Management.Delete(t.Context(), late))
}

// watchSize samples a pool's target size until stop, which fails the test unless every sample was want.
func (s *scaled) watchSize(p *rig.Pool, want int32) (stop func()) {
	t := p.T
	t.Helper()
	rig.Equal(t, "the target size", s.rpc.Size(p), want)
	stopped, result := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			if size, err := s.rpc.NodeGroupTargetSize(t.Context(), &wire.GroupQuery{Id: p.Name}); err != nil || size.GetSize() != want {
				result <- errors.Join(fmt.Errorf("at %s the target size was %d, want %d", time.Now().Format(time.StampMilli), size.GetSize(), want), err)
				return
			}
			select {
			case <-stopped:
				result <- nil
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	return func() {
		t.Helper()
		close(stopped)
		rig.Check(t, <-result)
		rig.Equal(t, "the target size", s.rpc.Size(p), want)
	}
}

func marked(p *rig.Pool, m rig.Machine) bool {
	annotations := p.Object(p.T, rig.MachineKind, m.Name).GetAnnotations()
	_, has := annotations["cluster.x-k8s.io/delete-machine"]
	return has || annotations[rig.Priority] == "1"
}

func (s *scaled) refreshUntilCleared(p *rig.Pool, m rig.Machine) {
	t := p.T
	t.Helper()
	rig.Eventually(t, "the mark on "+m.Name+" to be cleared", func() error {
		rig.Must(s.rpc.Refresh(t.Context(), &wire.Nothing{}))(t)
		return rig.Unless(!marked(p, m), "it is still there")
	})
	if p.Gardener() {
		rig.Equal(t, "the priority", p.Object(t, rig.MachineKind, m.Name).GetAnnotations()[rig.Priority], "3")
	}
}

// pick does to a node what the autoscaler does before it asks for its deletion, and unpick what it does when it restarts.
func pick(p *rig.Pool, m rig.Machine)   { setPicked(p, m, true) }
func unpick(p *rig.Pool, m rig.Machine) { setPicked(p, m, false) }

func setPicked(p *rig.Pool, m rig.Machine, picked bool) {
	p.T.Helper()
	rig.Eventually(p.T, "node "+m.Node+" to be written", func() error {
		node := p.Node(m)
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == toBeDeleted })
		if node.Spec.Unschedulable = picked; picked {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: toBeDeleted, Effect: corev1.TaintEffectNoSchedule})
		}
		return errOf(p.API.CoreV1().Nodes().Update(p.T.Context(), node, metav1.UpdateOptions{}))
	})
}

// The marks that are to stay are written first, so a sweep that clears the last has judged them too.
func (s *scaled) staleMarks(t *testing.T) {
	p, tainted, stale := s.pool, s.pool.M[1], s.pool.M[2]
	s.other.Mark(s.other.M[0])
	pick(p, tainted)
	p.Mark(tainted)
	p.Mark(stale)

	mend := s.failPatches("/machines/" + stale.Name)
	rig.Eventually(t, "the failure to be reported", func() error {
		rig.Must(s.rpc.Refresh(t.Context(), &wire.Nothing{}))(t)
		return rig.Unless(strings.Contains(s.rpc.Operator.Log(t), "Could not clear stale deletion marks"), "it is not")
	})
	mend()
	s.refreshUntilCleared(p, stale)

	// The pool has been quiet for long enough, so only its own age keeps this one.
	before := time.Now()
	p.Mark(stale)
	s.refreshUntilCleared(p, stale)
	ours := slices.DeleteFunc(s.Writes(t, "management", stale.Name), func(w rig.Write) bool { return !w.Ours() || w.Time.Before(before) })
	if slices.ContainsFunc(ours, func(w rig.Write) bool { return w.Time.Before(before.Add(staleAfter)) }) {
		t.Errorf("a mark of %s was cleared while it was new: %+v", before, ours)
	}

	rig.Equal(t, "the tainted node's machine is marked", marked(p, tainted), true)
	rig.Equal(t, "the machine of a pool that has not opted in is marked", marked(s.other, s.other.M[0]), true)
	unpick(p, tainted)
	s.rpc.Offer(s.other, 0, 2)
	s.refreshUntilCleared(p, tainted)
	s.refreshUntilCleared(s.other, s.other.M[0])
}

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

func templateOf(rpc *rig.Provider, p *rig.Pool) *corev1.Node {
	t, node := p.T, &corev1.Node{}
	t.Helper()
	rig.Eventually(t, "the template", func() error {
		template, err := rpc.NodeGroupTemplateNodeInfo(t.Context(), &wire.GroupQuery{Id: p.Name})
		rig.Equal(t, "the template for older clients", template.GetOlder(), template.GetNode())
		return errors.Join(err, node.Unmarshal(template.GetNode()))
	})
	return node
}

func (s *scaled) template(t *testing.T) {
	node := templateOf(s.rpc, s.stock)
	has := node.Status.Allocatable
	rig.Equal(t, "its CPU, memory and pods", fmt.Sprint(has.Cpu(), has.Memory(), has.Pods()), "4 16Gi 110")
	rig.Equal(t, "its pool's label", node.Labels[rig.PoolLabel], s.stock.Name)
	rig.Equal(t, "the target size", s.rpc.Size(s.stock), 0)
}

func (s *scaled) placeholders(t *testing.T) {
	p := s.stock
	rig.Check(t, s.rpc.Increase(p, 2))
	var instances []*wire.Instance
	rig.Eventually(t, "both machines to fail", func() error {
		instances = s.rpc.Instances(p)
		return rig.Unless(len(instances) == 2 && len(p.Machines()) == 2 &&
			!slices.ContainsFunc(instances, func(i *wire.Instance) bool { return i.GetStatus().GetFailure() == nil }), "there are %v", instances)
	})
	p.TakeStock()
	id, state := instances[1].GetId(), instances[1].GetStatus()
	rig.Equal(t, "the state", fmt.Sprint(state.GetState(), state.GetFailure().GetClass()), "STATE_CREATING FAILURE_CLASS_OUT_OF_RESOURCES")
	rig.Equal(t, "the code", state.GetFailure().GetCode(), map[bool]string{false: "InsufficientCapacity", true: "ResourceExhausted"}[p.Gardener()])
	node := &wire.Node{Name: id, ProviderId: id}
	rig.Equal(t, "its group", rig.Must(s.rpc.NodeGroupForNode(t.Context(), &wire.NodeQuery{Node: node}))(t).GetGroup().GetId(), p.Name)

	rig.Check(t, s.rpc.Delete(t.Context(), p, node))
	steady := s.watchSize(p, 1)
	s.removal(t, p.M[1]).End(v1.PhaseSucceeded)
	rig.Check(t, s.rpc.Delete(t.Context(), p, node))
	steady()
	// The ledger knows nothing of a machine that had no VM.
	left := p.Machines()
	if len(left) != 1 || left[0].UID != p.M[0].UID || left[0].Deleting || p.Size() != 1 {
		t.Errorf("the pool has %+v at a size of %d, want only %s", left, p.Size(), p.M[0].Name)
	}
}

func (s *scaled) takeBack(t *testing.T) {
	p := s.slow
	rig.Check(t, s.rpc.Increase(p, 1))
	rig.Eventually(t, "a VM that does not join", func() error {
		states := s.states(p)
		return rig.Unless(len(states) == 1 && !strings.HasPrefix(states[0], "nodeshed://") && strings.HasSuffix(states[0], "CREATING"), "there are %v", states)
	})
	m := p.Machines()[0]

	// The second machine is never created.
	halt := func(value string) {
		if p.Gardener() {
			p.Patch(t, rig.SetKind, m.Set, fmt.Sprintf(`{"metadata":{"labels":{%q:%s}}}`, rig.FenceLabel, value))
		} else {
			p.Patch(t, rig.DeploymentKind, p.Name, fmt.Sprintf(`{"metadata":{"annotations":{"cluster.x-k8s.io/paused":%s}}}`, value))
		}
	}
	halt(`"true"`)
	rig.Check(t, s.rpc.Increase(p, 1))
	rig.WantCode(t, s.rpc.Decrease(p, -3), codes.FailedPrecondition, "waits for only 2 machines")
	rig.Check(t, s.rpc.Decrease(p, -1))
	rig.Equal(t, "the size", p.Size(), 1)
	rig.Equal(t, "removals", len(s.removals(t, m)), 0)
	if p.Gardener() {
		p.AwaitRest() // or the set may still have the higher size
	}
	halt("null")

	rig.Eventually(t, "the provider to see the pool go on", func() error { return s.rpc.Decrease(p, -1) })
	steady := s.watchSize(p, 0)
	s.removal(t, m).End(v1.PhaseSucceeded)
	p.Expect(rig.Outcome{Gone: []rig.Machine{m}, Created: 1})
	steady()
}

func TestAutoscalerOnRancher(t *testing.T) {
	t.Parallel()
	s := &scaled{Cluster: isolatedOf("Rancher")}
	s.Apply(t, "renderDelay: 1s", "pools: [{name: "+s.Name+"-all, roles: [etcd, control-plane, worker], replicas: 1}]")
	s.Run("policy", s.Name+"-all", "--autoscale", "--max", "3").Want(t, 2, "runs etcd or the control plane")
	p := emptyPool(t, s.Cluster)
	s.rpc = s.Serve(t, sandbox.Kubeconfig(), nil)
	s.rpc.Offer(p, 0, 2)
	node := templateOf(s.rpc, p)
	rig.Equal(t, "the template's CPU and pool", fmt.Sprint(node.Status.Allocatable.Cpu(), " ", node.Labels[rig.PoolLabel]), "8 "+p.Name)

	rig.Check(t, s.rpc.Increase(p, 2))
	rig.Equal(t, "the target size", s.rpc.Size(p), 2)
	rig.Eventually(t, "both nodes", func() error {
		states := s.states(p)
		return rig.Unless(strings.Count(fmt.Sprint(states), "RUNNING") == 2, "there are %v", states)
	})
	m := p.Machines()[1]
	rig.Check(t, s.rpc.Delete(t.Context(), p, p.Named(m)))
	steady := s.watchSize(p, 1)
	s.removal(t, m).End(v1.PhaseSucceeded)
	p.Expect(rig.Outcome{Gone: []rig.Machine{m}, Created: 2, Size: 1})
	steady()
}
