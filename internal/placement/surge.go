package placement

import (
	"cmp"
	"slices"
)

// draining returns the gates that have a pod on a cordoned node.
func (r *run) draining() map[*Budget]bool {
	gates := map[*Budget]bool{}
	for _, p := range r.pods {
		if p.Budget != nil && p.at != none && r.states[p.at] == cordoned {
			gates[p.Budget] = true
		}
	}
	return gates
}

func (r *run) startSurges() {
	draining := r.draining()
	for _, p := range r.pods[len(r.Moves):] {
		if draining[p.Budget] && p.at == none && !p.pending {
			p.pending, p.triedAt, p.refund = true, 0, p.Budget.Credit
		}
	}
}

// giveUpSurge opens one optional budget whose surge has found no node, and reports whether there was one.
func (r *run) giveUpSurge() bool {
	var failed []*progress
	for _, p := range r.pods[len(r.Moves):] {
		if p.pending && p.Budget.Optional && p.refund > 0 {
			failed = append(failed, p)
		}
	}
	if len(failed) == 0 {
		return false
	}
	// The drain gives up on each as soon as the scheduler turns it away, in no set order.
	for _, p := range failed {
		r.failedSurges[p.Budget] = true
	}
	p := failed[r.random.IntN(len(failed))]
	r.allowed[p.Budget], p.refund, p.pending = r.allowed[p.Budget]+p.refund, 0, false
	r.changes++
	return true
}

// endSurges scales each Deployment back that has no pod left to move. Its ReplicaSet deletes pending pods first, and then the newest.
func (r *run) endSurges() {
	if len(r.pods) == len(r.Moves) {
		return
	}
	draining := r.draining()
	for _, extra := range r.pods[len(r.Moves):] {
		if draining[extra.Budget] || (extra.at == none && !extra.pending) {
			continue
		}
		replicas := slices.DeleteFunc(slices.Clone(r.pods), func(p *progress) bool { return p.Budget != extra.Budget || (p.at == none && !p.pending) })
		surplus := slices.MaxFunc(replicas, func(a, b *progress) int { return cmp.Compare(a.age(r), b.age(r)) })
		if surplus.at != none {
			r.shift(surplus, -1)
		}
		// The extra pod lives on under the surplus one's name, so that each Move keeps a pod.
		surplus.at, surplus.pending, surplus.placed, surplus.refund = extra.at, extra.pending, extra.placed, 0
		extra.at, extra.pending = none, false
		r.allowed[extra.Budget] = extra.Budget.Allowed
		r.changes, r.gains = r.changes+1, r.gains+1
	}
}

// age orders pods from the first to be placed to those that have yet to be.
func (p *progress) age(r *run) int {
	if p.pending {
		return r.changes
	}
	return p.placed
}
