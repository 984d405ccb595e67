package placement

import "slices"

// ample reports whether each judged pod is sure to find a node in every run, so that none need be played.
// It is so if the other pods are too few to use up all the nodes that could take it now.
func (m *model) ample() bool {
	if len(m.Batches) != 1 || len(m.nodes) != len(m.existing) || len(m.pods) != len(m.Moves) {
		return false // nodes come and go, or a surge adds pods
	}
	r := newRun(m, bestFit, nil)
	for _, t := range m.Batches[0] {
		r.states[m.index[t.Node]] = cordoned
	}
	var moving int64
	largest, movingIn := make([]int64, len(m.resources)), make([]int, len(m.groups))
	for _, p := range m.pods {
		for _, g := range p.groups {
			movingIn[g]++
		}
		if p.Recreated {
			moving++
			for i, amount := range p.needs {
				largest[i] = max(largest[i], amount)
			}
		}
	}
	return !slices.ContainsFunc(r.pods, func(p *progress) bool {
		return p.Recreated && !p.Unjudged && !r.outlasts(p, moving-1, largest, movingIn)
	})
}

// outlasts reports whether a pod still has a node after so many others, each of the largest size, have been placed against it.
func (r *run) outlasts(p *progress, others int64, largest []int64, movingIn []int) bool {
	if slices.ContainsFunc(p.after, func(i int) bool { return r.pods[i].Unjudged }) {
		return false
	}
	rivalled := false
	for _, rule := range p.rules {
		group, oneNode := rule.counts()
		if movingIn[group] == 0 || (movingIn[group] == 1 && slices.Contains(p.groups, group)) {
			continue // no other move changes this rule's answer
		}
		if !oneNode {
			return false
		}
		rivalled = true
	}
	if p.at != none {
		r.shift(p, -1)
		defer r.shift(p, 1)
	}
	refuses := r.filter(p.pod)
	for node := range r.nodes {
		if !r.takesPods(node) || refuses(node) != "" {
			continue
		}
		// It takes this many others to rule the node out.
		closedBy := others + 1
		for i, amount := range p.needs {
			if amount > 0 {
				closedBy = min(closedBy, (r.room(node)[i]-amount)/largest[i]+1)
			}
		}
		if rivalled {
			closedBy = 1
		}
		if others -= closedBy; others < 0 {
			return true
		}
	}
	return false
}
