package bench

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/autoscaler/wire"
	"github.com/nodeshed/nodeshed/test/rig"
)

const (
	blockedDrains = 10
	// Every call is timed this often in each phase, so the 99th percentile is the second slowest.
	rounds = 100
	// pace comes before each change. An autoscaler makes one in a loop of 10 s. Back to back,
	// they fill two cores with the sandbox's own reactions, and its queues are what is timed.
	pace = 250 * time.Millisecond

	peer = "peer: GET MachineDeployment"
)

// loop times the calls of an autoscaler, one after another, as that makes them.
type loop struct {
	b     *testing.B
	rpc   *rig.Provider
	pools []*rig.Pool
	took  map[string][]time.Duration
}

func (c large) timeTheAutoscaler(b *testing.B) {
	l := &loop{b: b}
	for _, p := range c.pools {
		l.pools = append(l.pools, c.Pool(b, p.Name))
	}
	l.rpc = c.Serve(b, c.Kubeconfig(), rig.NewAuthority(b))
	for _, p := range l.pools {
		l.rpc.Offer(p, 0, int32(*machines))
	}
	// The first pool makes no machine when it grows, so the cluster keeps its size and there is something to take back.
	first := l.pools[0]
	first.Patch(b, rig.SetKind, first.M[0].Set, fmt.Sprintf(`{"metadata":{"labels":{%q:"true"}}}`, rig.FenceLabel))

	// A budget holds a pod on each of these, so none goes, and a cancelled removal leaves its node for another round.
	var busy []target
	for i := range 2 * blockedDrains {
		p := l.pools[1+i%(pools-1)]
		m := p.M[1+i/(pools-1)]
		busy = append(busy, target{p, p.Named(m)})
	}
	a := first.Apps()
	for i, t := range busy {
		a.Pod(fmt.Sprint("web-", i), rig.Labelled("app", "web"), func(pod *corev1.PodTemplateSpec) {
			pod.Spec.NodeSelector, pod.Spec.NodeName = nil, t.node.GetName()
		})
	}
	a.AwaitRunning("web", len(busy))
	a.Budget("web", "web", fmt.Sprint("min ", len(busy)))

	l.run("with no other removal", busy[blockedDrains:])
	for _, t := range busy[:blockedDrains] {
		rig.Check(b, l.rpc.Delete(b.Context(), t.pool, t.node))
	}
	for _, r := range l.removals() {
		c.Removal(b, r.Name).Blocked(v1.CauseBudget, "")
	}
	l.run(fmt.Sprint("with ", blockedDrains, " blocked drains"), busy[blockedDrains:])

	rig.Equal(b, "drains that are still blocked", len(slices.DeleteFunc(l.removals(), func(r v1.NodeRemoval) bool { return r.Status.Phase != v1.PhaseRunning })), blockedDrains)
	for _, p := range l.pools {
		rig.Equal(b, "VMs created or destroyed", len(p.Events("created"))+len(p.Events("destroyed")), 0)
	}
}

type target struct {
	pool *rig.Pool
	node *wire.Node
}

func (l *loop) removals() []v1.NodeRemoval {
	var all v1.NodeRemovalList
	rig.Check(l.b, l.pools[0].Management.List(l.b.Context(), &all, client.InNamespace(l.pools[0].Namespace)))
	return all.Items
}

func (l *loop) time(name string, call func() (any, error)) {
	began := time.Now()
	_, err := call()
	l.took[name] = append(l.took[name], time.Since(began))
	if err != nil {
		l.b.Fatalf("%s: %v", name, err)
	}
}

func (l *loop) run(phase string, targets []target) {
	b, ctx, rpc, nothing, first := l.b, l.b.Context(), l.rpc, &wire.Nothing{}, l.pools[0]
	l.took = map[string][]time.Duration{}
	for i := range rounds {
		t, standing := targets[i%len(targets)], l.removals()
		group := &wire.GroupQuery{Id: t.pool.Name}
		// The calls after it compete with the start of its removal.
		time.Sleep(pace)
		l.time("NodeGroupDeleteNodes", func() (any, error) { return nil, rpc.Delete(ctx, t.pool, t.node) })
		l.time("Refresh", func() (any, error) { return rpc.Refresh(ctx, nothing) })
		l.time("NodeGroups", func() (any, error) { return rpc.NodeGroups(ctx, nothing) })
		l.time("NodeGroupForNode", func() (any, error) { return rpc.NodeGroupForNode(ctx, &wire.NodeQuery{Node: t.node}) })
		l.time("NodeGroupNodes", func() (any, error) { return rpc.NodeGroupNodes(ctx, group) })
		l.time("NodeGroupTargetSize", func() (any, error) { return rpc.NodeGroupTargetSize(ctx, group) })
		l.time(peer, func() (any, error) { return t.pool.Top(), nil })
		l.time("NodeGroupTemplateNodeInfo", func() (any, error) { return rpc.NodeGroupTemplateNodeInfo(ctx, group) })
		l.time("GPULabel", func() (any, error) { return rpc.GPULabel(ctx, nothing) })
		l.time("GetAvailableGPUTypes", func() (any, error) { return rpc.GetAvailableGPUTypes(ctx, nothing) })
		l.time("Cleanup", func() (any, error) { return rpc.Cleanup(ctx, nothing) })
		l.withdraw(standing)
		time.Sleep(pace)
		l.time("NodeGroupIncreaseSize", func() (any, error) { return nil, rpc.Increase(first, 1) })
		time.Sleep(3 * pace) // MCM answers the increase with several writes; an autoscaler gives one up only after 15 minutes
		l.time("NodeGroupDecreaseTargetSize", func() (any, error) { return nil, rpc.Decrease(first, -1) })
	}

	// A benchmark's log is cut off after ten lines.
	table := fmt.Sprintf("%d machines, %s; the median, 99th percentile and slowest of %d calls, in ms:\n", *machines, phase, rounds)
	var missed []string
	for _, name := range slices.Sorted(maps.Keys(l.took)) {
		took := slices.Sorted(slices.Values(l.took[name]))
		p99 := took[len(took)*99/100-1]
		table += fmt.Sprintf("  %-28s %6.1f %6.1f %6.1f\n", name, median(took).Seconds()*1000, p99.Seconds()*1000, took[len(took)-1].Seconds()*1000)
		if name != peer && p99 > 100*time.Millisecond {
			missed = append(missed, name)
		}
	}
	fmt.Print(table)
	if len(missed) > 0 {
		b.Errorf("%s, these take over 100 ms at the 99th percentile: %s", phase, strings.Join(missed, ", "))
	}
}

// withdraw deletes the removals that the round has added, once they run, and waits until they have given their nodes back.
func (l *loop) withdraw(standing []v1.NodeRemoval) {
	added := slices.DeleteFunc(l.removals(), func(r v1.NodeRemoval) bool {
		return slices.ContainsFunc(standing, func(old v1.NodeRemoval) bool { return old.UID == r.UID })
	})
	rig.Equal(l.b, "removals recorded", len(added), 1)
	c := l.pools[0].Cluster
	for i := range added {
		c.Removal(l.b, added[i].Name).Await("it to run", func(r *v1.NodeRemoval) bool { return r.Status.Phase == v1.PhaseRunning })
		rig.Check(l.b, c.Management.Delete(l.b.Context(), &added[i]))
	}
	rig.Eventually(l.b, "the removals to go", func() error { return rig.Unless(len(l.removals()) == len(standing), "some are left") })
}
