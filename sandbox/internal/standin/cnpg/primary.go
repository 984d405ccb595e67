package cnpg

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
)

// drainTaints count as a cordon, as in upstream's default configuration.
var drainTaints = sets.New(corev1.TaintNodeUnschedulable, "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")

func (r reconciler) drainingNodes(ctx context.Context, pods standin.Pods) (sets.Set[string], error) {
	draining := sets.New[string]()
	for _, pod := range pods {
		if pod.Spec.NodeName == "" {
			continue
		}
		var node corev1.Node
		if err := r.client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return drainTaints.Has(t.Key) }) {
			draining.Insert(node.Name)
		}
	}
	return draining, nil
}

// elect sets the primary in the status, and returns how long a switchover still takes.
func elect(pg *cluster, pods standin.Pods, draining sets.Set[string]) time.Duration {
	s := &pg.Status
	current := pods.Named(s.CurrentPrimary)
	switch {
	case s.CurrentPrimary == "":
		s.promote(instanceName(pg, 1))
	case standin.Gone(current):
		if successor := firstServing(pods, nil); successor != nil {
			s.promote(successor.Name)
			s.Failovers++
		}
	case s.SwitchoverEnd != nil && !standin.Serving(pods.Named(s.TargetPrimary)):
		s.promote(s.CurrentPrimary)
	case s.SwitchoverEnd != nil:
		// An uncordon does not stop a switchover that has begun.
		if wait := standin.Until(s.SwitchoverEnd); wait > 0 {
			return wait
		}
		s.promote(s.TargetPrimary)
	case draining.Has(current.Spec.NodeName) && replicasSettled(pg, pods, current):
		if successor := firstServing(pods, draining); successor != nil {
			s.TargetPrimary, s.SwitchoverEnd = successor.Name, pg.Spec.Sandbox.MoveEnd()
		}
	}
	return 0
}

func (s *status) promote(name string) {
	s.CurrentPrimary, s.TargetPrimary, s.SwitchoverEnd = name, name, nil
}

// replicasSettled is upstream's condition for a switchover: every replica is ready, and off the primary's node.
func replicasSettled(pg *cluster, pods standin.Pods, current *corev1.Pod) bool {
	elsewhere := slices.DeleteFunc(slices.Clone(pods), func(p corev1.Pod) bool { return p.Spec.NodeName == current.Spec.NodeName })
	return elsewhere.Serving() >= pg.Spec.Instances-1
}

func firstServing(pods standin.Pods, exceptOn sets.Set[string]) *corev1.Pod {
	for i := range pods {
		if standin.Serving(&pods[i]) && !exceptOn.Has(pods[i].Spec.NodeName) {
			return &pods[i]
		}
	}
	return nil
}
