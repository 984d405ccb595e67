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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

	// The write lands after all, in the operator's name.
	steady := s.watchSize(p, 4)
	late := &v1.NodeRemoval{}
	rig.Check(t, json.Unmarshal([]byte(*create.Load()), late))
	s.Kubectl(*create.Load(), "create", "-f", "-", "--as", late.Spec.RequestedBy, "--as-group=system:masters").Want(t, 0)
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
