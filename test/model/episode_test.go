package model

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// faultsLast covers most of an episode's removals.
const faultsLast = 12 * time.Second

// episodes are the kinds that a seed picks from, as in the sandbox's campaign.
var episodes = []struct {
	on     platform
	script func(*world)
}{
	{clusterAPI, workers}, {gardener, workers}, {rancher, workers}, {clusterAPI, workers}, {gardener, workers}, {topology, workers},
	{clusterAPI, workers}, {gardener, workers}, {rancher, workers}, {rancher, etcdMembers}, {kubeadm, controlPlane},
	{clusterAPI, rotation}, {gardener, rotation}, {rancher, rotation}, {topology, rotation},
}

func (w *world) shuffled(machines []*resource) []*resource {
	machines = slices.Clone(machines)
	w.dice.Shuffle(len(machines), func(i, j int) { machines[i], machines[j] = machines[j], machines[i] })
	return machines
}

// ask requests a removal in the episode's first seconds, and cancels a quarter of them soon after.
func (w *world) ask(spec v1.NodeRemovalSpec, machines ...*resource) {
	spec.Allow = []v1.Guard{v1.GuardLastWorker, v1.GuardSingleEtcd}
	w.after(w.between(0, 4*time.Second), func() {
		name := w.request(spec, machines...)
		if w.chance(0.25) {
			w.after(w.between(0, w.between(0, 5*time.Second)), func() { w.cancel(name) })
		}
	})
}

func (w *world) action(replaced float64) v1.Action {
	if w.chance(replaced) {
		return v1.ActionReplace
	}
	return v1.ActionRemove
}

// workers asks for all but two of a pool's machines in several requests. With a rival's victim, that leaves one for the pods.
func workers(w *world) {
	machines := w.shuffled(w.addWorkers(5 + w.dice.IntN(3)))
	w.addDeployment("web", 3)
	w.addBudget("web", 2)
	w.addStatefulSet()

	drain := func() (d v1.DrainSettings) { return d }
	marks, rival := w.chance(0.5), func() {}
	grows := func(do func()) {
		// A rival who makes a lagging MCM grow can lose a marked machine, with or without nodeshed.
		rival, marks = do, marks && w.platform != gardener
	}
	switch throw := w.dice.IntN(100); {
	case throw < 12:
		grows(w.scaleUp)
	case throw < 24:
		rival = w.scaleDown
	case throw < 36:
		grows(func() { w.deleteMachine(machines[w.dice.IntN(len(machines))]) })
	case throw < 44:
		grows(func() { w.rollOut("v2") })
	case throw < 64:
		// No rival's drain would get past this budget.
		w.addDeployment("solo", 1)
		w.addBudget("solo", 1)
		drain = w.pastBudget(w.chance(0.25))
	}
	if marks {
		w.mark(machines[0])
	}
	w.begin()
	w.after(w.between(0, 8*time.Second), rival)
	for rest := machines[2:]; len(rest) > 0; {
		n := 1
		if len(rest) > 1 && w.chance(0.1) {
			n = 2
		}
		spec := v1.NodeRemovalSpec{Action: w.action(0.12), Drain: drain()}
		w.ask(spec, rest[:n]...)
		if w.chance(0.05) {
			w.ask(spec, rest[0]) // two people want the same
		}
		rest = rest[n:]
	}
}

// pastBudget gives each request a way to end at a budget that allows nothing. Only some episodes override it.
func (w *world) pastBudget(override bool) func() v1.DrainSettings {
	return func() v1.DrainSettings {
		timeout := &metav1.Duration{Duration: 3 * time.Second}
		switch {
		case override:
			return v1.DrainSettings{Timeout: timeout, OnTimeout: v1.OnTimeoutDeletePods}
		case w.chance(0.7):
			return v1.DrainSettings{Surge: new(true)}
		}
		return v1.DrainSettings{Timeout: timeout, OnTimeout: v1.OnTimeoutCancel}
	}
}

// etcdMembers asks for all but one of five members at once, in half of the episodes with one of them dead.
func etcdMembers(w *world) {
	machines := w.shuffled(w.addPool(poolName, 5, etcdRole))
	if w.chance(0.5) {
		w.setRunning(w.vms[machines[w.dice.IntN(5)].Name], false)
		w.letDeathsShow()
	}
	w.begin()
	for _, m := range machines[1:] {
		w.ask(v1.NodeRemovalSpec{Action: w.action(0.25), Drain: v1.DrainSettings{Enabled: new(w.chance(0.7))}}, m)
	}
}

// controlPlane takes three machines to one, or replaces one.
func controlPlane(w *world) {
	machines := w.shuffled(w.addWorkers(3))
	w.mark(machines[2])
	w.begin()
	if w.chance(0.6) {
		w.ask(v1.NodeRemovalSpec{Action: v1.ActionRemove}, machines[:2]...)
	} else {
		w.ask(v1.NodeRemovalSpec{Action: v1.ActionReplace}, machines[0])
	}
}
