package model

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// action is a request with the way that it must end, whatever mishap befalls the operator.
type action struct {
	name string
	spec v1.NodeRemovalSpec
	// solo gives the target a pod whose budget allows no eviction.
	solo bool
	// booting removes a machine that has no node.
	booting bool
	// cancels does so at the last moment, when there is the most to undo.
	cancels bool
	phase   v1.Phase
}

var actions = []action{
	{name: "remove", spec: v1.NodeRemovalSpec{Action: v1.ActionRemove}, phase: v1.PhaseSucceeded},
	{name: "replace", spec: v1.NodeRemovalSpec{Action: v1.ActionReplace}, phase: v1.PhaseSucceeded},
	{name: "drain", spec: v1.NodeRemovalSpec{Action: v1.ActionDrain}, phase: v1.PhaseSucceeded},
	{name: "surge", spec: v1.NodeRemovalSpec{Action: v1.ActionRemove, Drain: v1.DrainSettings{Surge: new(true)}}, solo: true, phase: v1.PhaseSucceeded},
	{name: "no node", spec: v1.NodeRemovalSpec{Action: v1.ActionRemove}, booting: true, phase: v1.PhaseSucceeded},
	{name: "cancel", spec: v1.NodeRemovalSpec{Action: v1.ActionRemove}, cancels: true, phase: v1.PhaseCancelled},
}

var mishaps = map[string]func(*world, *request){
	"crash":      func(w *world, _ *request) { w.crash(w.between(0, 3*time.Second)) },
	"lost reply": func(_ *world, r *request) { r.replyLost = true },
}

// sampled leaves out the actions that are the same on another platform.
var sampled = map[platform][]string{
	clusterAPI: {"remove", "replace", "drain", "surge", "no node", "cancel"}, gardener: {"remove", "replace", "cancel"},
	rancher: {"remove"}, topology: {"remove"}, kubeadm: {"remove", "cancel"},
}

// TestAMishapAfterAnyWrite has a trial in which the mishap follows every write. With -full, each write also gets one of its own.
func TestAMishapAfterAnyWrite(t *testing.T) {
	for _, on := range []platform{clusterAPI, topology, rancher, gardener, kubeadm} {
		for _, a := range actions {
			if !*full && !slices.Contains(sampled[on], a.name) || a.booting && on == kubeadm {
				continue
			}
			t.Run(fmt.Sprint(on, "/", a.name), func(t *testing.T) {
				t.Parallel()
				writes := 0
				if *full {
					writes = a.try(t, on, func(*world, *request, int) {})
					t.Log(writes, "writes")
				}
				for name, mishap := range mishaps {
					t.Run(name, func(t *testing.T) {
						a.try(t, on, onceForEachWrite(mishap))
						for nth := 1; nth <= writes && !t.Failed(); nth++ {
							a.try(t, on, func(w *world, r *request, n int) {
								if n == nth {
									mishap(w, r)
								}
							})
						}
					})
				}
			})
		}
	}
}

var numbers = regexp.MustCompile(`\d+`)

// onceForEachWrite spares a write that is repeated. Some come in pairs, which would otherwise start over for ever.
func onceForEachWrite(mishap func(*world, *request)) func(*world, *request, int) {
	seen := map[string]bool{}
	return func(w *world, r *request, _ int) {
		if write := r.URL.Path + numbers.ReplaceAllString(string(r.body), ""); !seen[write] {
			seen[write] = true
			mishap(w, r)
		}
	}
}

// try calls after for each write that lands, with its number, and returns how many there were.
func (a action) try(t *testing.T, on platform, after func(w *world, r *request, n int)) (writes int) {
	simulate(t, on, *seed, func(t *testing.T, w *world) {
		targets := a.setUp(w)
		spec := a.spec
		spec.Allow = []v1.Guard{v1.GuardSingleEtcd}
		name := w.request(spec, targets...)
		w.onSent = func(r *request) {
			if a.cancels && r.dryRun() && slices.ContainsFunc(w.removals.get(name).Status.Pools, func(p v1.PoolStatus) bool { return p.Commit != nil }) {
				w.cancel(name)
			}
		}
		w.onServed = func(r *request) {
			if r.landed {
				writes++
				after(w, r, writes)
			}
		}
		w.uphold(t)

		var gone []string
		for _, m := range targets {
			if spec.Action.Deletes() && !a.cancels {
				gone = append(gone, m.Name)
			} else if pods := w.podsOn(w.vms[m.Name].node); len(pods) > 0 {
				t.Fatalf("%s still has pod %s\n%s", m.Name, pods[0].Name, w.story())
			}
		}
		// MCM can make a replacement too many, and deletes it by itself. The referee has checked that nodeshed did not.
		took := slices.DeleteFunc(w.destroyed(), func(name string) bool {
			return on == gardener && spec.Action == v1.ActionReplace && !slices.Contains(w.record.Machines, name) && !slices.Contains(gone, name)
		})
		if phase := w.removals.get(name).Status.Phase; phase != a.phase || !slices.Equal(took, gone) {
			t.Fatalf("it is %s and took %v; want %s and %v\n%s", phase, took, a.phase, gone, w.story())
		}
	})
	return writes
}

// setUp puts the pods on a target, and marks a bystander for any surplus to take.
func (a action) setUp(w *world) (targets []*resource) {
	if a.booting {
		machines := withABootingMachine(w)
		w.mark(machines[0])
		w.begin()
		return machines[2:]
	}
	machines := w.addWorkers(3)
	targets = machines[2:]
	if w.platform == kubeadm && a.spec.Action.Shrinks() {
		targets = machines[1:]
	}
	if w.platform != gardener || a.spec.Action != v1.ActionReplace {
		w.mark(machines[0])
	}
	w.preferredNode = w.vms[machines[2].Name].node
	if a.solo {
		w.addDeployment("solo", 1)
		w.addBudget("solo", 1)
	} else {
		w.addDeployment("web", 2)
		w.addBudget("web", 1)
		w.addStatefulSet()
	}
	w.begin()
	return targets
}
