package plan

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestTheFloorIsWhatTheGuardsAccept(t *testing.T) {
	for name, c := range map[string]struct {
		machines, pool string
		minimum        *int32
		waived         v1.Guard
		want           int32
	}{
		"other pools have workers":  {machines: "w-1 w-2 x-1", pool: "w"},
		"these are the last":        {machines: "w-1 w-2 cp-1", pool: "w", want: 1},
		"which is waived":           {machines: "w-1 w-2", pool: "w", waived: v1.GuardLastWorker},
		"a minimum":                 {machines: "w-1 w-2 w-3 x-1", pool: "w", minimum: new(int32(2)), want: 2},
		"a minimum that is waived":  {machines: "w-1 w-2 w-3 x-1", pool: "w", minimum: new(int32(2)), waived: v1.GuardPoolMinimum},
		"members that were counted": {machines: "etcd-1 etcd-2 etcd-3 w-1", pool: "etcd", want: math.MaxInt32},
	} {
		cluster := build.Cluster(c.machines)
		governing := build.Policy("p", v1.PoolPolicySpec{MinSize: c.minimum})
		if got := Floor(cluster, cluster.Pool(c.pool), &governing, []v1.Guard{c.waived}); got != c.want {
			t.Errorf("%s: the floor is %d, want %d", name, got, c.want)
		}
	}
}

func TestOnlyADenialOfTheNewSizeRefuses(t *testing.T) {
	forbidden := func(why string) error { return apierrors.NewForbidden(schema.GroupResource{}, "w", errors.New(why)) }
	for name, c := range map[string]struct {
		answer         error
		refusal, warns string
	}{
		"a policy denies it":             {answer: forbidden("two is the least"), refusal: "two is the least"},
		"a webhook denies with any code": {answer: apierrors.NewInternalError(errors.New(`admission webhook "x" denied the request: no`)), refusal: "denied"},
		"the asker may not patch":        {answer: forbidden(`User "viewer" cannot patch resource "machinedeployments"`)},
		"the webhook is down":            {answer: apierrors.NewInternalError(errors.New("failed calling webhook")), warns: "no machine is deleted until one passes"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture("w-1 w-2 w-3", "w-1", nil, func(s *fixture) { s.Resizes = Resizes{"w": c.answer}.WithoutRBAC() })
			made, guard := Make(s.Input), map[bool]v1.Guard{true: v1.GuardResize}[c.refusal != ""]
			expectRefusal(t, made, guard, c.refusal)
			expectWarning(t, made, c.warns)
			if undecided := s.Resizes.Undecided() != nil; undecided != (c.warns != "") {
				t.Errorf("undecided is %t", undecided)
			}
		})
	}
}

func TestAFaultThatOftenPassesIsGivenTheTimeTo(t *testing.T) {
	since := time.Unix(1000, 0)
	for after, guard := range map[time.Duration]v1.Guard{-time.Second: "", 0: v1.GuardResize} {
		s := newFixture("w-1 w-2 w-3", "w-1", nil, func(s *fixture) {
			s.Now, s.machine("w-1").Objections = since.Add(after), []fleet.Objection{{Guard: v1.GuardResize, Message: "stuck", NotBefore: since}}
		})
		expectRefusal(t, Make(s.Input), guard, "stuck")
	}
}

func TestAdoptedMembersGoOneAtATimeAndKeepQuorum(t *testing.T) {
	for name, c := range map[string]struct {
		// held are deleted in this order, and released are past our hook. dead have a Node that is gone.
		machines, held, released, dead string
		next, unsafe                   string
	}{
		"the first to be deleted":             {machines: "kubeadm-1 kubeadm-2 kubeadm-3", held: "kubeadm-2 kubeadm-1", next: "kubeadm-2"},
		"all of them":                         {machines: "kubeadm-1 kubeadm-2 kubeadm-3", held: "kubeadm-2 kubeadm-1 kubeadm-3", next: "kubeadm-2", unsafe: "doomed"},
		"one that is already on its way":      {machines: "etcd-1 etcd-2 etcd-3", held: "etcd-1", released: "etcd-3", next: "etcd-3"},
		"a dead one before a living one":      {machines: "etcd-1 etcd-2 etcd-3", held: "etcd-1 etcd-2", dead: "etcd-2", next: "etcd-2"},
		"kubeadm's own order":                 {machines: "kubeadm-1 kubeadm-2 kubeadm-3 kubeadm-4 kubeadm-5", held: "kubeadm-1 kubeadm-2", dead: "kubeadm-2", next: "kubeadm-1"},
		"the last member, whose Node is gone": {machines: "etcd-1", held: "etcd-1", dead: "etcd-1", next: "etcd-1", unsafe: "doomed"},
		"the last member":                     {machines: "kubeadm-1", held: "kubeadm-1", next: "kubeadm-1", unsafe: "doomed"},
		"one that quorum needs":               {machines: "etcd-1 etcd-2 etcd-3!", held: "etcd-1", next: "etcd-1", unsafe: "this leaves 1 of 2"},
		"the last API server":                 {machines: "cp-1 cp-2! etcd-1", held: "cp-1", next: "cp-1", unsafe: "last healthy control-plane"},
		"a rollout of one":                    {machines: "kubeadm-1 kubeadm-2", held: "kubeadm-1", next: "kubeadm-1"},
	} {
		s := newFixture(c.machines, "", nil, nil)
		for i, node := range strings.Fields(c.held + " " + c.released) {
			m := s.machine(node)
			m.Deleting, m.Healthy, m.DeletingSince, m.PolicyAnnotations.Hook = true, false, time.Unix(int64(i), 0), node != c.released
		}
		delete(s.Workload.Nodes, c.dead)
		next, unsafe := NextAdopted(s.Cluster, s.Workload), ""
		if NoHealthyMemberStays(s.Cluster, s.Workload, next) {
			unsafe = "doomed"
		} else if next.PolicyAnnotations.Hook {
			unsafe = UnsafeAdopted(s.Cluster, s.Workload, next)
		}
		if next.Node != c.next || !strings.Contains(unsafe, c.unsafe) || (unsafe == "") != (c.unsafe == "") {
			t.Errorf("%s: %s is next, with %q; want %s, with %q", name, next.Node, unsafe, c.next, c.unsafe)
		}
	}
}

func TestAPoolWithoutASizeCannotGrow(t *testing.T) {
	s := newFixture("w-1 w-2", "", nil, nil)
	s.Cluster.Pool("w").Size = fleet.Unsupported("pool w has no size")
	expectRefusal(t, Grow(s.Input, s.Cluster.Pool("w"), 1), v1.GuardUnsupported, "has no size")
}
