package model

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// eachControlPlane runs a story on control planes of many shapes, with up to three machines dead.
func eachControlPlane(t *testing.T, story func(*testing.T, *world)) {
	// With these, a dead member's turn comes while another removal's replacement is joining.
	seeds := []uint64{87, 501, 521, 689, 23393}
	for n := range uint64(max(*removals/100, 10)) {
		seeds = append(seeds, *seed+n)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, []platform{kubeadm, rancher}[seed%2], seed, func(t *testing.T, w *world) {
				oneOf := func(sizes ...int) int { return sizes[w.dice.IntN(len(sizes))] }
				if w.platform == kubeadm {
					w.addWorkers(oneOf(1, 3, 5, 5, 7))
				} else {
					w.addPool(poolName, oneOf(1, 2, 3, 4, 5, 5, 6, 7), etcdRole)
					w.addPool("cp", oneOf(1, 2, 3), controlPlaneRole)
				}
				for range w.dice.IntN(w.dice.IntN(4) + 1) {
					w.setAnyRunning(false)
				}
				w.letDeathsShow()
				w.begin()
				w.onServed = func(r *request) {
					if deletedMachine(r) {
						w.judgeDeletion(w.machines.get(r.name))
					}
				}
				story(t, w)
			})
		})
	}
}

func (w *world) setAnyRunning(running bool) {
	if v := w.vms[w.shuffled(w.machines.all())[0].Name]; v != nil {
		w.setRunning(v, running)
	}
}

func (w *world) startEveryVM() {
	for _, m := range w.machines.all() {
		if v := w.vms[m.Name]; v != nil {
			w.setRunning(v, true)
		}
	}
}

func runsControlPlane(m *resource) bool {
	_, kubeadm := m.Labels[controlPlaneLabel]
	return kubeadm || m.Labels[controlPlaneRole] != ""
}

// judgeDeletion is stricter than the ledger: it holds the point of no return itself to the rules.
func (w *world) judgeDeletion(m *resource) {
	others := w.machines.where(func(o *resource) bool { return o.Name != m.Name && w.vms[o.Name] != nil && !w.vms[o.Name].destroyed })
	if i := slices.IndexFunc(others, func(o *resource) bool { return deleting(o) }); i >= 0 {
		w.problem("%s is deleted while %s is still going", m.Name, others[i].Name)
	}
	if runsControlPlane(m) && !slices.ContainsFunc(others, runsControlPlane) {
		w.problem("%s was the last control-plane machine", m.Name)
	}
	if v := w.vms[m.Name]; v != nil && v.member {
		before := w.etcdAsOf(time.Now())
		after := census{before.all - 1, before.up}
		if v.upAsOf(time.Now()) {
			after.up--
		}
		if !before.quorate() || !after.quorate() {
			w.problem("deleting %s takes etcd from %+v to %+v", m.Name, before, after)
		}
	}
}

func (w *world) anyRequest() (v1.NodeRemovalSpec, []*resource) {
	spec := v1.NodeRemovalSpec{Action: w.action(0.5), Drain: v1.DrainSettings{Enabled: new(w.chance(0.5))}}
	if w.chance(0.5) {
		spec.Allow = []v1.Guard{v1.GuardSingleEtcd}
	}
	machines := w.shuffled(w.machines.all())
	return spec, machines[:min(1+w.dice.IntN(1+w.dice.IntN(4)), len(machines))]
}

func TestNoDeletionLosesQuorumOrOverlapsAnother(t *testing.T) {
	eachControlPlane(t, func(t *testing.T, w *world) {
		request := func() {
			spec, targets := w.anyRequest()
			w.request(spec, targets...)
		}
		cancel := func() { w.cancel(fmt.Sprint("r", w.dice.IntN(len(w.removals.versions)+1))) }
		events := []func(){request, request, cancel, func() { w.setAnyRunning(false) }, func() { w.setAnyRunning(true) }}
		for range 5 + w.dice.IntN(10) {
			events[w.dice.IntN(len(events))]()
			w.run(w.between(0, w.between(0, 2*noticedWithin)))
		}
		// Whatever happened, nothing waits for ever once all are well again.
		w.startEveryVM()
		w.uphold(t)
	})
}

// TestTheGuardsAllowWhatTheRulesDoAndThatSucceeds asks while earlier removals are under way, and nothing disturbs them.
func TestTheGuardsAllowWhatTheRulesDoAndThatSucceeds(t *testing.T) {
	eachControlPlane(t, func(t *testing.T, w *world) {
		// Members and VMs go only when the test says so, so that the operator and the oracle judge the same state.
		var held []func()
		usually := w.slowly
		w.slowly = func(takes time.Duration, do func()) {
			if takes == w.teardown {
				held = append(held, do)
			} else {
				usually(takes, do)
			}
		}
		settle := func() {
			w.run(time.Second)
			w.rest()
		}
		var allowed []string
		for range 3 + w.dice.IntN(8) {
			if len(held) > 0 && w.chance(0.5) {
				held[0]()
				held = held[1:]
				settle()
				continue
			}
			spec, targets := w.anyRequest()
			allows, name := w.allows(spec, targets), w.request(spec, targets...)
			settle()
			if r := w.removals.get(name); allows != (len(r.Status.Machines) > 0) {
				t.Fatalf("the rules allow %s: %t\n%s", name, allows, w.story())
			}
			if allows {
				allowed = append(allowed, name)
			}
		}
		w.slowly = usually
		for _, do := range held {
			do()
		}
		if w.platform == kubeadm && !w.until(time.Minute, w.allEnded) {
			w.startEveryVM() // it creates no replacement beside a dead member
		}
		w.uphold(t)
		for _, name := range allowed {
			if w.removals.get(name).Status.Phase != v1.PhaseSucceeded {
				t.Fatalf("%s has not succeeded:\n%s", name, w.story())
			}
		}
	})
}

// The replacement waits for the machine that never joins, and has an etcd member queued that cannot go now.
func TestAControlPlaneMachineThatNeverJoinsGoesWhateverEtcdsState(t *testing.T) {
	simulate(t, rancher, *seed, func(t *testing.T, w *world) {
		etcd, controlPlane := w.addPool(poolName, 3, etcdRole), w.addPool("cp", 3, controlPlaneRole)
		w.begin()
		w.outOfStock = true
		w.request(v1.NodeRemovalSpec{Action: v1.ActionReplace}, controlPlane[0], etcd[0])
		w.run(3 * time.Minute)
		w.setRunning(w.vms[etcd[1].Name], false)
		w.letDeathsShow()
		name := w.remove(w.machines.where(func(m *resource) bool { return !w.vms[m.Name].joined })...)
		if !w.until(10*time.Minute, func() bool { return w.removals.get(name).Status.Phase == v1.PhaseSucceeded }) {
			t.Errorf("%s has not succeeded:\n%s", name, w.story())
		}
	})
}
