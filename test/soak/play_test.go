package soak

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// play is the random script of one episode.
type play struct {
	*episode
	campaign *campaign
	dice     *rand.Rand
	cues     []cue
	cancels  sync.WaitGroup
	// afterwards readies the pool for the next episode, once this one is judged.
	afterwards []func()
}

type cue struct {
	at time.Duration
	do func()
}

func (p *play) at(at time.Duration, do func()) { p.cues = append(p.cues, cue{at, do}) }

func (p *play) then(do func()) { p.afterwards = append(p.afterwards, do) }

func (p *play) chance(share float64) bool { return p.dice.Float64() < share }

func (p *play) perform() {
	slices.SortStableFunc(p.cues, func(a, b cue) int { return cmp.Compare(a.at, b.at) })
	start := time.Now()
	for _, c := range p.cues {
		time.Sleep(time.Until(start.Add(c.at)))
		c.do()
	}
	p.cancels.Wait()
}

func (p *play) shuffled() []rig.Machine {
	machines := slices.Clone(p.M)
	p.dice.Shuffle(len(machines), func(i, j int) { machines[i], machines[j] = machines[j], machines[i] })
	return machines
}

// ask requests a removal in the episode's first seconds, and cancels some soon after their acceptance.
func (p *play) ask(spec v1.NodeRemovalSpec, cancelled float64, machines ...rig.Machine) {
	cancels, after := p.chance(cancelled), between(p.dice, 0, 8*time.Second)
	p.campaign.begun.Add(1)
	p.at(between(p.dice, 0, 8*time.Second), func() {
		if name := p.request(spec, machines...); cancels {
			p.cancels.Go(func() {
				within(time.Minute, func() bool {
					status := p.get(name).Status
					return status.Phase.Finished() || status.Phase == v1.PhaseRunning
				})
				time.Sleep(after)
				p.cancel(name)
			})
		}
	})
}

func (p *play) action(replaced float64) v1.Action {
	if p.chance(replaced) {
		return v1.ActionReplace
	}
	return v1.ActionRemove
}

// guardWeb waits for a pool's pods, and then follows those that have a budget.
func (p *play) guardWeb() {
	rig.Eventually(p.T, "the pods to be ready", func() error {
		pods := slices.Concat(p.apps.Pods("web"), p.apps.Pods("solo"))
		ready := 0
		for i := range pods {
			if rig.Ready(&pods[i]) {
				ready++
			}
		}
		return rig.Unless(ready == 4 && len(pods) == 4, "%d of %d are", ready, len(pods))
	})
	p.guard("web", 2)
}

// workers asks for all but two of a pool's machines in several requests. With a rival's victim, that leaves one for the pods.
func (p *play) workers() {
	p.guardWeb()
	if p.chance(*rotations) {
		p.rotateSome()
		return
	}
	machines, drain := p.shuffled(), func() (d v1.DrainSettings) { return d }
	marks, at, other := p.chance(0.5), between(p.dice, 0, 20*time.Second), p.M[p.dice.IntN(len(p.M))]
	grows := func(rival func()) {
		p.at(at, rival)
		// A rival who makes a lagging MCM grow can lose a marked machine, with or without nodeshed.
		marks = marks && !p.Gardener()
	}
	switch throw := p.dice.IntN(100); {
	case throw < 12:
		grows(p.scaleUp)
	case throw < 24:
		p.at(at, p.scaleDown)
	case throw < 36:
		grows(func() { p.deleteMachine(other) })
	case throw < 44:
		grows(p.rollOut)
	case throw < 64:
		// No rival's drain would get past this budget.
		p.apps.Budget("solo", "solo", "min 1")
		p.then(func() { p.apps.DropBudget("solo") })
		p.guard("solo", 1)
		drain = p.pastBudget(p.chance(0.25))
	}
	if marks {
		p.layTrap(machines[0])
	}
	for machines = machines[2:]; len(machines) > 0; {
		n := 1
		if len(machines) > 1 && p.chance(0.1) {
			n = 2
		}
		spec := v1.NodeRemovalSpec{Action: p.action(0.12), Drain: drain()}
		p.ask(spec, 0.25, machines[:n]...)
		if p.chance(0.05) {
			p.ask(spec, 0.25, machines[0]) // two people want the same
		}
		machines = machines[n:]
	}
	p.perform()
}

// layTrap marks a bystander, which the usual recipe would lose. On Gardener the mark goes before the pool is filled again.
func (p *play) layTrap(m rig.Machine) {
	if p.Mark(m); !p.Gardener() {
		return
	}
	p.then(func() {
		if slices.ContainsFunc(p.Machines(), func(left rig.Machine) bool { return left.UID == m.UID }) {
			p.Annotate(p.T, rig.MachineKind, m.Name, rig.Priority, "3")
		}
	})
}

// pastBudget gives each request a way to end at a budget that allows nothing. Only some episodes override it.
func (p *play) pastBudget(override bool) func() v1.DrainSettings {
	return func() v1.DrainSettings {
		timeout := &metav1.Duration{Duration: 5 * time.Second}
		switch {
		case override:
			return v1.DrainSettings{Timeout: timeout, OnTimeout: v1.OnTimeoutDeletePods}
		case p.chance(0.7):
			return v1.DrainSettings{Surge: new(true)}
		}
		return v1.DrainSettings{Timeout: timeout, OnTimeout: v1.OnTimeoutCancel}
	}
}

// etcd asks for all but one of a cluster's five members at once, in half of the episodes with one of them dead.
func (p *play) etcd() {
	machines := p.shuffled()
	if p.chance(0.5) {
		dead := machines[0]
		p.Order(p.T, "stop-vm", dead.Name)
		// Nobody could act on a death that the cluster does not show yet.
		time.Sleep(2 * longestLag)
		p.then(func() { p.deleteMachine(dead) })
	}
	for _, m := range machines {
		p.ask(v1.NodeRemovalSpec{Action: p.action(0.25)}, 0.2, m)
	}
	p.perform()
}

// controlPlane takes three machines to one, or replaces one.
func (p *play) controlPlane() {
	if machines := p.shuffled(); p.chance(0.6) {
		p.ask(v1.NodeRemovalSpec{Action: v1.ActionRemove}, 0.25, machines[:2]...)
	} else {
		p.ask(v1.NodeRemovalSpec{Action: v1.ActionReplace}, 0.25, machines[0])
	}
	p.perform()
}
