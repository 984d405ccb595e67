package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeshed/nodeshed/internal/autoscaler/wire"
	"github.com/nodeshed/nodeshed/test/rig"
)

func marked(p *rig.Pool, m rig.Machine) bool {
	annotations := p.Object(p.T, rig.MachineKind, m.Name).GetAnnotations()
	_, has := annotations["cluster.x-k8s.io/delete-machine"]
	return has || annotations[rig.Priority] == "1"
}

func (s *scaled) refreshUntilCleared(p *rig.Pool, m rig.Machine) {
	t := p.T
	t.Helper()
	rig.Eventually(t, "the mark on "+m.Name+" to be cleared", func() error {
		rig.Must(s.rpc.Refresh(t.Context(), &wire.Nothing{}))(t)
		return rig.Unless(!marked(p, m), "it is still there")
	})
	if p.Gardener() {
		rig.Equal(t, "the priority", p.Object(t, rig.MachineKind, m.Name).GetAnnotations()[rig.Priority], "3")
	}
}

// pick does to a node what the autoscaler does before it asks for its deletion, and unpick what it does when it restarts.
func pick(p *rig.Pool, m rig.Machine)   { setPicked(p, m, true) }
func unpick(p *rig.Pool, m rig.Machine) { setPicked(p, m, false) }

func setPicked(p *rig.Pool, m rig.Machine, picked bool) {
	p.T.Helper()
	rig.Eventually(p.T, "node "+m.Node+" to be written", func() error {
		node := p.Node(m)
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == toBeDeleted })
		if node.Spec.Unschedulable = picked; picked {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: toBeDeleted, Effect: corev1.TaintEffectNoSchedule})
		}
		return errOf(p.API.CoreV1().Nodes().Update(p.T.Context(), node, metav1.UpdateOptions{}))
	})
}

// The marks that are to stay are written first, so a sweep that clears the last has judged them too.
func (s *scaled) staleMarks(t *testing.T) {
	p, tainted, stale := s.pool, s.pool.M[1], s.pool.M[2]
	s.other.Mark(s.other.M[0])
	pick(p, tainted)
	p.Mark(tainted)
	p.Mark(stale)

	mend := s.failPatches("/machines/" + stale.Name)
	rig.Eventually(t, "the failure to be reported", func() error {
		rig.Must(s.rpc.Refresh(t.Context(), &wire.Nothing{}))(t)
		return rig.Unless(strings.Contains(s.rpc.Operator.Log(t), "Could not clear stale deletion marks"), "it is not")
	})
	mend()
	s.refreshUntilCleared(p, stale)

	// The pool has been quiet for long enough, so only its own age keeps this one.
	before := time.Now()
	p.Mark(stale)
	s.refreshUntilCleared(p, stale)
	ours := slices.DeleteFunc(s.Writes(t, "management", stale.Name), func(w rig.Write) bool { return !w.Ours() || w.Time.Before(before) })
	if slices.ContainsFunc(ours, func(w rig.Write) bool { return w.Time.Before(before.Add(staleAfter)) }) {
		t.Errorf("a mark of %s was cleared while it was new: %+v", before, ours)
	}

	rig.Equal(t, "the tainted node's machine is marked", marked(p, tainted), true)
	rig.Equal(t, "the machine of a pool that has not opted in is marked", marked(s.other, s.other.M[0]), true)
	unpick(p, tainted)
	s.rpc.Offer(s.other, 0, 2)
	s.refreshUntilCleared(p, tainted)
	s.refreshUntilCleared(s.other, s.other.M[0])
}
