package soak

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/referee"
	"github.com/nodeshed/nodeshed/test/rig"
)

// campaign runs random episodes in many pools at once, under random faults.
type campaign struct {
	seed   uint64
	pairs  []*pair
	report tally
	// begun counts the removals that have been asked for, less those that were refused outright.
	begun atomic.Int64

	plagues sync.WaitGroup
	over    chan struct{}
	// truces counts the episodes that wait for the faults to stop.
	truces atomic.Int32
}

// field is a pool, and the kind of episode that it gets.
type field struct {
	*rig.Pool
	apps *rig.Apps
	size int
	play func(*play)
}

// episodesAtOnce keeps two cores busy. With every pool at work, a request takes seconds, so
// that some episode is nearly always overdue, and the faults stay off for most of the run.
const episodesAtOnce = 20

func TestCampaign(t *testing.T) {
	c := &campaign{seed: cmp.Or(*seed, uint64(time.Now().Unix())), over: make(chan struct{})}
	t.Logf("seed %d", c.seed)
	fields := c.setUp(t)
	if t.Failed() {
		return
	}
	c.plagueControllers(t)
	for _, f := range fields {
		if len(c.pairs) == 0 || c.pairs[len(c.pairs)-1].cluster != f.Cluster {
			p := c.operate(t, f.Cluster)
			c.pairs = append(c.pairs, p)
			p.plagueCluster()
		}
	}
	lanes, turns := crew{T: t}, make(chan struct{}, episodesAtOnce)
	for i, f := range fields {
		lanes.start(fmt.Sprint(f.Kind, "-", i), func(t *testing.T) {
			for n, more := 0, true; more; n++ {
				turns <- struct{}{}
				more = c.begun.Load() < int64(*removals) && t.Run(fmt.Sprint(n), func(t *testing.T) { c.episode(t, &f, c.dice(i, n)) })
				<-turns
			}
		})
	}
	lanes.Wait()
	close(c.over)
	c.plagues.Wait()
	t.Logf("seed %d\n%s", c.seed, &c.report)
	if accepted := c.report.add("removals accepted", 0); accepted < *removals {
		t.Errorf("only %d removals were accepted", accepted)
	}
	// Doing nothing would break no rule.
	if removed := c.report.add("VMs removed by nodeshed", 0) + c.report.add("VMs rotated by nodeshed", 0); removed < *removals/4 {
		t.Errorf("only %d machines were removed", removed)
	}
}

// setUp returns the fields, cluster by cluster.
func (c *campaign) setUp(t *testing.T) (fields []field) {
	type others = []func(*testing.T, rig.Cluster) field
	type site struct {
		kind        string
		pools, size int
		others      others
	}
	sites := []site{{"ClusterAPI", 2, 5, others{adopting, autoscaled}}, {"Rancher", 1, 5, others{doomed}}, {"Gardener", 2, 3, nil}, {"Karpenter", 1, 5, nil}}
	if *full {
		sites = []site{{"ClusterAPI", 3, 7, others{adopting, doomed}}, {"ClusterAPI", 3, 7, others{autoscaled}}, {"Topology", 2, 7, nil},
			{"Rancher", 2, 7, others{adopting}}, {"Rancher", 2, 7, others{autoscaled, doomed}},
			{"Gardener", 6, 5, others{autoscaled}}, {"Gardener", 6, 5, others{doomed}}, {"Gardener", 6, 5, nil},
			{"Karpenter", 4, 6, nil}, {"Karpenter", 4, 6, nil}, {kind: kubeadm}}
	}
	sites = slices.DeleteFunc(sites, func(s site) bool { return !wanted(s.kind) })
	each := make([][]field, len(sites))
	var ready sync.WaitGroup
	for i, s := range sites {
		ready.Go(func() {
			if s.kind == kubeadm {
				each[i] = []field{{Pool: controlPlane(t), size: 3, play: (*play).controlPlane}}
				return
			}
			cluster := newCluster(t, s.kind)
			for range s.pools {
				each[i] = append(each[i], workers(t, cluster, s.size))
			}
			for _, other := range s.others {
				each[i] = append(each[i], other(t, cluster))
			}
			if s.kind == "Rancher" && *full {
				each[i] = append(each[i], field{Pool: cluster.NewPool(t, 4, "roles: [etcd]"), size: 4, play: (*play).etcd})
			}
		})
	}
	ready.Wait()
	for _, some := range each {
		fields = append(fields, some...)
	}
	return fields
}

func workers(t *testing.T, cluster rig.Cluster, size int) field {
	p := cluster.NewPool(t, size)
	a := p.Apps()
	a.Deployment("web", 3, inPool(p), rig.Sandboxed("start-seconds", "1"))
	a.Budget("web", "web", "max 1")
	a.StatefulSet("db", 1, inPool(p), a.Volume("data", slowDetach))
	a.Deployment("solo", 1, inPool(p))
	return field{Pool: p, apps: a, size: size, play: (*play).workers}
}

func (c *campaign) episode(t *testing.T, f *field, dice *rand.Rand) {
	if f.In(t).Size() < 0 {
		f.Pool = f.NewPool(t, f.size)
	}
	fill(f.In(t), f.size)
	p := &play{episode: begin(t, f.Pool, f.apps), campaign: c, dice: dice}
	f.play(p)
	if !p.settles(rig.Patience) {
		// The rule is that a removal ends once the faults stop.
		c.report.add("episodes that outlasted the faults", 1)
		c.truces.Add(1)
		began := time.Now()
		p.settles(rig.Patience)
		c.truces.Add(-1)
		c.report.add("seconds for which those had the faults stopped", int(time.Since(began).Seconds()))
	}
	c.begun.Add(int64(p.followed))
	verdict := p.uphold(fmt.Sprint("seed ", c.seed))
	for _, do := range p.afterwards {
		do()
	}

	t.Logf("%d episodes and %d removals so far", c.report.add("episodes", 1), c.report.add("removals accepted", 0))
	for _, r := range p.record.Removals {
		if len(r.Status.Machines) == 0 {
			c.begun.Add(-1)
			c.report.add("removals that ended before they were accepted", 1)
			if plan := r.Status.Plan; plan != nil && len(plan.Refusals) > 0 {
				c.report.add("removals refused outright by "+string(plan.Refusals[0].Guard), 1)
			}
			continue
		}
		c.report.add("removals accepted", 1)
		c.report.add("removals accepted on "+f.Kind, 1)
		c.report.add("removals accepted with the action "+string(r.Spec.Action), 1)
		if referee.OfAutoscaler(&r) {
			c.report.add("removals accepted for the autoscaler", 1)
		}
		end := endOf(r)
		c.report.add("removals accepted, and "+string(r.Status.Phase)+": "+end.Reason, 1)
		if r.Status.Phase == v1.PhaseFailed {
			t.Logf("%s failed on %s: %s", r.Name, f.Kind, end.Message)
		}
	}
	for _, r := range p.record.Rotations {
		c.report.add("rotations on "+f.Kind, 1)
		c.report.add("rotations that ended as "+string(r.Status.Phase), 1)
	}
	for what, n := range map[string]int{"rotated by nodeshed": verdict.Rotated, "removed by nodeshed": verdict.Removed, "replaced by nodeshed": verdict.Replaced, "deleted by a rival": verdict.RivalDeleted,
		"scaled down by a rival": verdict.ScaledDown, "rolled out": verdict.RolledOut, "of MCM's own surplus": verdict.Surplus} {
		c.report.add("VMs "+what, n)
	}
}

func endOf(r v1.NodeRemoval) metav1.Condition {
	for _, condition := range r.Status.Conditions {
		if condition.Type == v1.ConditionFinished {
			return condition
		}
	}
	return metav1.Condition{}
}

// dice gives each part of the campaign its own throws, so that they do not depend on timing.
func (c *campaign) dice(part ...any) *rand.Rand {
	return rand.New(rand.NewPCG(c.seed, hash(fmt.Sprintln(part...))))
}

func hash(text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return h.Sum64()
}

// pause reports whether the campaign goes on after it.
func (c *campaign) pause(d time.Duration) bool {
	select {
	case <-c.over:
		return false
	case <-time.After(d):
		return true
	}
}
