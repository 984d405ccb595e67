package maintenance

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

func TestNext(t *testing.T) {
	until := metav1.NewTime(time.Unix(1000, 0))
	before, after := until.Add(-time.Second), until.Time
	open, timed, overdue := v1.Maintenance{}, v1.Maintenance{Until: &until}, v1.Maintenance{Until: &until, Overdue: true}
	node := func(changes ...func(*corev1.Node)) *corev1.Node {
		return build.Node("w-1", append([]func(*corev1.Node){func(n *corev1.Node) { n.Spec.Unschedulable = true }}, changes...)...)
	}
	uncordoned := func(n *corev1.Node) { n.Spec.Unschedulable = false }
	down := func(n *corev1.Node) { n.Status.Conditions = nil }
	inRemoval := func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: verdict.TaintKey}} }

	for name, c := range map[string]struct {
		maintenance v1.Maintenance
		node        *corev1.Node
		now         time.Time
		want        step
	}{
		"with no end":                      {open, node(), after, show},
		"before its end":                   {timed, node(), before, show},
		"down before its end":              {timed, node(down), before, show},
		"at its end":                       {timed, node(), after, uncordon},
		"down at its end":                  {timed, node(down), after, reportOverdue},
		"gone at its end":                  {timed, nil, after, reportOverdue},
		"still down":                       {overdue, node(down), after, show},
		"still gone":                       {overdue, nil, after, nothing},
		"back late":                        {overdue, node(), after, uncordon},
		"uncordoned by someone":            {open, node(uncordoned), before, end},
		"a removal has it at its end":      {timed, node(inRemoval), after, show},
		"a removal is to cordon it again":  {open, node(inRemoval, uncordoned), after, show},
		"uncordoned by someone while down": {overdue, node(uncordoned, down), after, end},
	} {
		if got := next(&c.maintenance, c.node, c.now); got != c.want {
			t.Errorf("%s: got step %d, want %d", name, got, c.want)
		}
	}
}
