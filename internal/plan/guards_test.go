package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestGuards(t *testing.T) {
	const workers, etcd3, etcd5 = "w-1 w-2 w-3", "etcd-1 etcd-2 etcd-3", "etcd-1 etcd-2 etcd-3 etcd-4 etcd-5"
	const kubeadm3 = "kubeadm-1 kubeadm-2 kubeadm-3"
	budgeted := objects{build.Pod("web-1", "w-1"), build.Budget("web", 1, 2, 2)}
	replacing, draining := acting(v1.ActionReplace), acting(v1.ActionDrain)
	minimum := func(n int32) func(*fixture) { return func(s *fixture) { s.Cluster.Pool("w").Min = &n } }
	drainOff := func(s *fixture) { s.machine("w-1").Drain.Enabled = new(false) }
	deleting := func(node string) func(*fixture) { return func(s *fixture) { s.machine(node).Deleting = true } }
	objecting := func(o fleet.Objection) func(*fixture) {
		return func(s *fixture) { s.machine("w-1").Objections = []fleet.Objection{o} }
	}
	counted := func(c fleet.Count) func(*fixture) { return func(s *fixture) { s.Cluster.Pool("w").Count = c } }
	overshooting := both(replacing, func(s *fixture) { s.Cluster.Caveats.Overshoots = "it overshoots" })
	preferred := func(s *fixture) { s.machine("w-2").Preferred = true }
	rollingOut := func(s *fixture) {
		s.Cluster.Pool("w").OutdatedSlack = new(int32(1))
		s.machine("w-1").Outdated, s.machine("w-2").Outdated = true, true
	}

	for _, c := range []struct {
		name, machines, targets string
		objects                 objects
		change                  func(*fixture)
		guard                   v1.Guard
		waivable                bool
		says, warns             string
	}{
		{name: "one worker of three", machines: workers, targets: "w-1"},

		{name: "the only etcd member", machines: "etcd-1 cp-1 w-1", targets: "etcd-1", guard: "last-etcd"},
		{name: "replacing the only etcd member", machines: "etcd-1", targets: "etcd-1", change: replacing, guard: "last-etcd"},
		{name: "draining the only etcd member", machines: "etcd-1", targets: "etcd-1", change: draining},
		{name: "all etcd members", machines: etcd3, targets: etcd3, guard: "last-etcd", says: "3 members"},
		{name: "a healthy member beside an unhealthy one", machines: etcd3 + "!", targets: "etcd-1",
			guard: "quorum", says: "3 members, 2 healthy; this leaves 1 of 2, and quorum needs 2"},
		{name: "a member that only its Node shows to be down", machines: etcd3, targets: "etcd-1", objects: objects{build.Node("etcd-3", build.Unreachable)},
			guard: "quorum", says: "3 members, 2 healthy"},
		{name: "a member that is still joining", machines: etcd3 + "!", targets: "etcd-1", change: func(s *fixture) { s.machine("etcd-3").Node = "" }, guard: "quorum"},
		{name: "the unhealthy member", machines: etcd3 + "!", targets: "etcd-3", warns: "even count"},
		{name: "quorum is already lost", machines: "etcd-1 etcd-2 etcd-3! etcd-4!", targets: "etcd-4", guard: "quorum", says: "4 members, 2 healthy, and quorum needs 3"},
		{name: "etcd 5 to 3", machines: etcd5, targets: "etcd-1 etcd-2"},
		{name: "etcd 3 to 2", machines: etcd3, targets: "etcd-1", warns: "even count"},
		{name: "replacing one member of three", machines: etcd3, targets: "etcd-1", change: replacing},
		{name: "etcd 2 to 1", machines: "etcd-1 etcd-2", targets: "etcd-1", guard: "single-etcd", waivable: true},
		{name: "safe alone", machines: etcd5 + "!", targets: "etcd-1", warns: "even count"},
		{name: "unsafe with another in flight", machines: etcd5 + "!", targets: "etcd-1", change: inFlight(v1.ActionRemove, "etcd-2", "etcd-3"),
			guard: "quorum", says: "this leaves 1 of 2, and quorum needs 2 (already going: etcd-2, etcd-3)"},
		{name: "a drain in flight takes no member", machines: etcd5, targets: "etcd-1 etcd-2", change: inFlight(v1.ActionDrain, "etcd-3", "etcd-4")},
		{name: "kubeadm 3 to 2", machines: kubeadm3, targets: "kubeadm-1", guard: "quorum", says: "only odd sizes", warns: "even count"},
		{name: "kubeadm 3 to 1", machines: kubeadm3, targets: "kubeadm-1 kubeadm-2", guard: "single-etcd", waivable: true},
		{name: "replacing one kubeadm machine", machines: kubeadm3, targets: "kubeadm-1", change: replacing},

		{name: "the only control plane", machines: "etcd-1 cp-1", targets: "cp-1", guard: "last-control-plane"},
		{name: "control plane 2 to 1", machines: "cp-1 cp-2", targets: "cp-1"},
		{name: "the only healthy control plane", machines: "cp-1 cp-2!", targets: "cp-1", guard: "last-control-plane", says: "none of them healthy"},
		{name: "the other control plane is deleting", machines: "cp-1 cp-2", targets: "cp-1", change: deleting("cp-2"), guard: "last-control-plane", says: "already going: cp-2"},
		{name: "the last worker", machines: "cp-1 w-1", targets: "w-1", guard: "last-worker", waivable: true},
		{name: "the last worker on Rancher", machines: "cp-1 w-1", targets: "w-1", change: func(s *fixture) { s.Cluster.NeedsWorker = true }, guard: "last-worker"},
		{name: "a worker is left in another pool", machines: "w-1 gpu-1", targets: "w-1"},

		{name: "down to the minimum", machines: workers, targets: "w-1", change: minimum(2)},
		{name: "below the minimum", machines: workers, targets: "w-1", change: minimum(3), guard: "pool-minimum", waivable: true, says: "from 3 to 2"},
		{name: "below a policy's minimum", machines: workers, targets: "w-1", guard: "pool-minimum", waivable: true, change: both(minimum(1), func(s *fixture) {
			s.Policies = []v1.PoolPolicy{build.Policy("p", v1.PoolPolicySpec{MinSize: new(int32(3))})}
		})},
		{name: "below the minimum with another in flight", machines: workers, targets: "w-1", change: both(minimum(2), inFlight(v1.ActionRemove, "w-2")),
			guard: "pool-minimum", waivable: true, says: "from 3 to 1 (already going: w-2)"},
		{name: "a replacement in flight lowers no size", machines: workers, targets: "w-1", change: both(minimum(2), inFlight(v1.ActionReplace, "w-2"))},
		{name: "replacing at the minimum", machines: workers, targets: "w-1", change: both(minimum(3), replacing)},

		{name: "a node that opted out", machines: workers, targets: "w-1", objects: objects{build.Node("w-1", optedOut)}, guard: "scale-down-disabled", waivable: true},
		{name: "replacing a node that opted out", machines: workers, targets: "w-1", objects: objects{build.Node("w-1", optedOut)}, change: replacing},
		{name: "no room", machines: workers, targets: "w-1", objects: objects{build.Pod("web-1", "w-1", build.Requests("cpu", "5"))}, guard: "capacity", waivable: true},
		{name: "Flux owns the count", machines: workers, targets: "w-1", change: counted(fleet.Count{Field: "spec.replicas", Manager: "Flux", Restores: true}),
			guard: "count-owner", waivable: true, says: "Flux owns spec.replicas"},
		{name: "Helm wrote the count", machines: workers, targets: "w-1", change: counted(fleet.Count{Field: "spec.replicas", Manager: "Helm"}), warns: "Helm wrote spec.replicas; set it to 2"},

		{name: "inherited drain off over a budget", machines: workers, targets: "w-1", objects: budgeted, change: drainOff, guard: "undrained", waivable: true, says: "shop/web", warns: "override budget shop/web"},
		{name: "inherited drain off without a budget", machines: workers, targets: "w-1", objects: budgeted[:1], change: drainOff},
		{name: "drain off as asked", machines: workers, targets: "w-1", objects: budgeted, change: both(drainOff, func(s *fixture) { s.Spec.Drain.Enabled = new(false) }), warns: "override budget shop/web"},
		{name: "drain on as asked", machines: workers, targets: "w-1", objects: budgeted, change: both(drainOff, func(s *fixture) { s.Spec.Drain.Enabled = new(true) })},
		{name: "an inherited timeout over a budget", machines: workers, targets: "w-1", objects: budgeted, guard: "undrained", waivable: true, says: "after 5m", change: func(s *fixture) {
			s.machine("w-1").Drain = v1.DrainSettings{Timeout: &metav1.Duration{Duration: 5 * time.Minute}, OnTimeout: v1.OnTimeoutProceed}
		}},

		{name: "a custom cluster", machines: workers, targets: "w-1", change: func(s *fixture) { s.Cluster.Change = fleet.Unsupported("it is custom") }, guard: "no-pool", says: "it is custom"},
		{name: "draining in a custom cluster", machines: workers, targets: "w-1", change: both(draining, func(s *fixture) { s.Cluster.Change = fleet.Unsupported("it is custom") })},
		{name: "a fixed pool", machines: workers, targets: "w-1 w-2", change: func(s *fixture) { s.Cluster.Pool("w").Change = fleet.Unsupported("a MachinePool") }, guard: "unsupported"},
		{name: "paused", machines: workers, targets: "w-1", change: both(replacing, objecting(fleet.Objection{Guard: v1.GuardPaused})), guard: "paused"},
		{name: "shrinking in a stalled rollout", machines: workers, targets: "w-1", change: objecting(fleet.Objection{Guard: v1.GuardRollout, OnlyShrinking: true}), guard: "rollout"},
		{name: "replacing in a stalled rollout", machines: workers, targets: "w-1", change: both(replacing, objecting(fleet.Objection{Guard: v1.GuardRollout, OnlyShrinking: true}))},
		{name: "outdated machines within the slack", machines: workers, targets: "w-1 w-3", change: rollingOut},
		{name: "outdated machines beyond the slack", machines: workers, targets: "w-1 w-2", change: rollingOut, guard: "rollout"},
		{name: "a side effect", machines: workers, targets: "w-1", change: func(s *fixture) { s.machine("w-1").Caution = "is the init node" }, warns: "w-1 is the init node"},

		{name: "replacing beside a low priority", machines: workers, targets: "w-1", change: both(overshooting, preferred), guard: "bystander", waivable: true, says: "would pick w-2"},
		{name: "replacing that machine", machines: workers, targets: "w-2", change: both(overshooting, preferred)},
		{name: "replacing it with another", machines: workers, targets: "w-1 w-2", change: both(overshooting, preferred), guard: "bystander", waivable: true},
		{name: "its own removal may be cancelled", machines: workers, targets: "w-1", change: both(both(overshooting, preferred), inFlight(v1.ActionRemove, "w-2")), guard: "bystander", waivable: true},
		{name: "it is deleting", machines: workers, targets: "w-1", change: both(both(overshooting, preferred), deleting("w-2"))},
		{name: "it is in another pool", machines: workers + " gpu-1", targets: "gpu-1 w-2", change: both(overshooting, preferred)},
		{name: "removing beside it", machines: workers, targets: "w-1", change: both(both(overshooting, preferred), acting(v1.ActionRemove))},
		{name: "a pool that never overshoots", machines: workers + "!", targets: "w-1", change: both(replacing, preferred)},
		{name: "replacing beside an unhealthy machine", machines: workers + "!", targets: "w-1", change: overshooting, guard: "bystander", waivable: true, says: "the unhealthy w-3"},
		{name: "replacing that too", machines: workers + "!", targets: "w-1 w-3", change: overshooting},
		{name: "it has yet to join", machines: workers + "!", targets: "w-1", change: both(overshooting, func(s *fixture) { s.machine("w-3").Provisioning = true })},

		{name: "requested twice", machines: workers, targets: "w-1", change: inFlight(v1.ActionRemove, "w-1"), guard: "in-progress", says: "nodeshed status other"},
		{name: "deleted by someone else", machines: workers, targets: "w-1", change: deleting("w-1"), guard: "in-progress"},
		{name: "the cluster is being deleted", machines: workers, targets: "w-1", change: func(s *fixture) { s.Cluster.Deleting = true }, guard: "in-progress"},
		{name: "the node is another VM's", machines: workers, targets: "w-1", change: func(s *fixture) { s.Workload.Nodes["w-1"].Spec.ProviderID = "vm://new" }, guard: "node-conflict"},
		{name: "two machines on one VM", machines: workers, targets: "w-1", change: func(s *fixture) { s.machine("w-2").ProviderID = "vm://w-1" }, guard: "node-conflict"},
		{name: "adopting a live machine", machines: workers, targets: "w-1", change: acting(v1.ActionAdopt), guard: "unsupported"},
		{name: "adopting passes every other guard", machines: "etcd-1", targets: "etcd-1", change: func(s *fixture) {
			s.Spec.Action, s.machine("etcd-1").Deleting, s.machine("etcd-1").PolicyAnnotations.Hook = v1.ActionAdopt, true, true
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newFixture(c.machines, c.targets, c.objects, c.change)
			p := Make(s.Input)
			expectRefusal(t, p, c.guard, c.says)
			expectWarning(t, p, c.warns)
			if c.guard == "" {
				return
			}
			if p.Refusals[0].Waivable != c.waivable {
				t.Errorf("waivable is %t", p.Refusals[0].Waivable)
			}
			s.Spec.Allow = slices.DeleteFunc(v1.WaivableGuards(), func(g v1.Guard) bool { return g == c.guard })
			expectRefusal(t, Make(s.Input), c.guard, c.says)

			s.Spec.Allow = []v1.Guard{c.guard}
			if waived := Make(s.Input); c.waivable {
				expectRefusal(t, waived, "", "")
				expectWarning(t, waived, string(c.guard)+" is waived")
			} else {
				expectRefusal(t, waived, c.guard, c.says)
			}
		})
	}
}

func TestPoolSizesCountEachRemovalOnce(t *testing.T) {
	other := func(change func(*v1.NodeRemoval)) func(*fixture) {
		return both(inFlight(v1.ActionRemove, "w-4"), func(s *fixture) { change(&s.Removals[0]) })
	}
	committed := func(settled bool) func(*fixture) {
		return other(func(r *v1.NodeRemoval) {
			r.Status.Machines[0].State = v1.StateDeleting
			r.Status.Pools = []v1.PoolStatus{{Name: "w", Commit: &v1.Commit{Settled: settled}}}
			r.Status.Pools[0].Commit.Machines = append(r.Status.Pools[0].Commit.Machines, build.UID("w-4"))
		})
	}
	for name, c := range map[string]struct {
		change func(*fixture)
		gpu, w int32
	}{
		"each pool drops by its share":  {nil, 1, 2},
		"a replacement keeps the sizes": {acting(v1.ActionReplace), 2, 4},
		"another is draining":           {inFlight(v1.ActionRemove, "w-4"), 1, 1},
		"another has yet to subtract":   {committed(false), 1, 1},
		"another has subtracted":        {committed(true), 1, 2},
		"another has ended":             {other(func(r *v1.NodeRemoval) { r.Status.Phase = v1.PhaseCancelled }), 1, 2},
		"another is another cluster's":  {other(func(r *v1.NodeRemoval) { r.Spec.Cluster = "test" }), 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			got := Make(newFixture("db-1 gpu-1 gpu-2 w-1 w-2 w-3 w-4", "gpu-1 w-1 w-2", nil, c.change).Input).Pools
			if want := []v1.PlannedPool{{Name: "gpu", Before: 2, After: c.gpu}, {Name: "w", Before: 4, After: c.w}}; !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestUnsafeNext(t *testing.T) {
	for name, c := range map[string]struct{ machines, next, want string }{
		"all healthy":            {"etcd-1 etcd-2 etcd-3", "etcd-1", ""},
		"the unhealthy one":      {"etcd-1 etcd-2 etcd-3!", "etcd-3", ""},
		"a healthy one too soon": {"etcd-1 etcd-2 etcd-3!", "etcd-1", "etcd has 3 members, 2 healthy; this leaves 1 of 2, and quorum needs 2"},
		"the last one":           {"etcd-1", "etcd-1", "etcd has 1 member, 1 healthy; this leaves 0 of 0, and quorum needs 1"},
		"no member":              {"etcd-1! cp-1 cp-2", "cp-1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(c.machines, "", nil, nil)
			if got := UnsafeNext(s.Cluster, s.Workload, s.machine(c.next).UID); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestGrowingWarnsOfABystander(t *testing.T) {
	for name, c := range map[string]struct {
		machines, overshoots, warns string
		preferred                   bool
	}{
		"a quiet pool":         {machines: "w-1 w-2", overshoots: "it overshoots"},
		"a low priority":       {machines: "w-1 w-2", overshoots: "it overshoots", preferred: true, warns: "would pick w-2"},
		"an unhealthy machine": {machines: "w-1 w-2!", overshoots: "it overshoots", warns: "could pick the unhealthy w-2"},
		"no overshoot":         {machines: "w-1 w-2!", preferred: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(c.machines, "", nil, func(s *fixture) {
				s.Cluster.Caveats.Overshoots, s.machine("w-2").Preferred = c.overshoots, c.preferred
			})
			p := Grow(s.Input, s.Cluster.Pool("w"), 1)
			expectRefusal(t, p, "", "")
			if got := strings.Join(p.Warnings, "\n"); !strings.Contains(got, c.warns) || (got == "") != (c.warns == "") {
				t.Errorf("the warnings are %q, want %q", got, c.warns)
			}
		})
	}
}

func TestTheAutoscalerGrowsIntoARemovalsRoom(t *testing.T) {
	s := newFixture("w-1 w-2", "", nil, both(func(s *fixture) { s.Cluster.Pool("w").Max = new(int32(4)) }, inFlight(v1.ActionRemove, "w-1")))
	expectRefusal(t, GrowForAutoscaler(s.Input, s.Cluster.Pool("w"), 3), "", "")
	expectRefusal(t, GrowForAutoscaler(s.Input, s.Cluster.Pool("w"), 4), "pool-maximum", "")
}

func TestGrow(t *testing.T) {
	maximum := func(s *fixture) { s.Cluster.Pool("w").Max = new(int32(4)) }
	for name, c := range map[string]struct {
		pool      string
		by, after int32
		change    func(*fixture)
		guard     v1.Guard
	}{
		"up to the maximum":       {"w", 2, 4, maximum, ""},
		"above the maximum":       {"w", 3, 5, maximum, "pool-maximum"},
		"beside a removal":        {"w", 1, 3, both(maximum, inFlight(v1.ActionRemove, "w-1")), ""},
		"into a removal's room":   {"w", 3, 5, both(maximum, inFlight(v1.ActionRemove, "w-1")), "pool-maximum"},
		"a pool that is going":    {"w", 1, 3, both(inFlight(v1.ActionDeletePool, "w-1"), func(s *fixture) { s.Removals[0].Spec.Pool = &v1.Target{Name: "w"} }), "in-progress"},
		"kubeadm to an even size": {"kubeadm", 1, 2, nil, "quorum"},
		"kubeadm to an odd size":  {"kubeadm", 2, 3, nil, ""},
		"a fixed pool":            {"w", 1, 3, func(s *fixture) { s.Cluster.Pool("w").Change = fleet.Unsupported("a MachinePool") }, "unsupported"},
		"Flux owns the count":     {"w", 1, 3, func(s *fixture) { s.Cluster.Pool("w").Count = fleet.Count{Manager: "Flux", Restores: true} }, "count-owner"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture("kubeadm-1 w-1 w-2", "", nil, c.change)
			p := Grow(s.Input, s.Cluster.Pool(c.pool), c.by)
			expectRefusal(t, p, c.guard, "")
			if p.Pools[0].After != c.after {
				t.Errorf("the size becomes %d, want %d", p.Pools[0].After, c.after)
			}
		})
	}
}
