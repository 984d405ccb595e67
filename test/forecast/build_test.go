package forecast

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/test/rig"
)

// build makes the scenario's cluster, and lets the scheduler fill it.
func (l *lane) build(s *scenario) {
	l.prepareNodes(s)
	if s.MaxParallel > 0 {
		l.Run("policy", l.Name, "--max-parallel", fmt.Sprint(s.MaxParallel)).Want(l.T, 0)
	}
	l.provision(s)
	for _, w := range s.Workloads {
		l.create(l.object(w))
	}
	v := l.awaitRest(s, briefly)
	for !s.KeepPending && l.shrinkToFit(s, v) {
		v = l.awaitRest(s, briefly)
	}
	for _, w := range s.Workloads {
		l.complete(w)
	}
	if s.SharedBudget != "" {
		l.create(l.budget(s.prefix()+"shared", s.SharedBudget, &metav1.LabelSelector{MatchLabels: map[string]string{sharedLabel: "yes"}}))
	}
	for i, n := range s.Nodes {
		if !n.Early && (n.Cordoned || n.Tainted) {
			l.setNode(l.nodes[i], n)
		}
	}
}

func (l *lane) prepareNodes(s *scenario) {
	l.nodes = nil
	for i, node := range l.poolNodes() {
		l.nodes = append(l.nodes, node.Name)
		n := s.Nodes[i]
		if !n.Early {
			n.Cordoned, n.Tainted = false, false
		}
		l.setNode(node.Name, n)
		if s.VolumeLimit > 0 {
			l.create(&storagev1.CSINode{
				ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: map[string]string{rig.PoolLabel: l.Name}},
				Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{
					{Name: csiDriver, NodeID: node.Name, Allocatable: &storagev1.VolumeNodeResources{Count: new(s.VolumeLimit)}}}},
			})
		}
	}
	l.awaitCache()
}

// setNode also undoes what an earlier case did to the node.
func (l *lane) setNode(name string, n node) {
	taints := "null"
	if n.Tainted {
		taints = fmt.Sprintf(`[{"key":%q,"effect":"NoSchedule"}]`, taintKey)
	}
	l.patch(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, `{"metadata":{"labels":{%q:%q,%q:%q,%q:%q}},"spec":{"unschedulable":%t,"taints":%s}}`,
		corev1.LabelTopologyZone, n.Zone, l.ownKey(byZone), n.Zone, l.ownKey(byHost), name, n.Cordoned, taints)
}

// provision binds the claims first, since a pod that waits for one looks unschedulable.
func (l *lane) provision(s *scenario) {
	for _, w := range s.Workloads {
		for replica := range int(w.Replicas) {
			for n := range w.Claims {
				at := (w.FirstVolumeAt + replica) % len(s.Nodes)
				claim := &corev1.PersistentVolumeClaim{ObjectMeta: l.meta(claimName(w, replica, n)), Spec: claimSpec()}
				l.create(claim)
				l.create(l.volume(claim, w.Volume, l.nodes[at], s.Nodes[at].Zone))
			}
		}
	}
	l.awaitCache()
	l.await("the claims to be bound", func() error {
		claims := listed(l, &corev1.PersistentVolumeClaimList{}, client.InNamespace(l.NS)).Items
		return rig.Unless(!slices.ContainsFunc(claims, func(c corev1.PersistentVolumeClaim) bool { return c.Status.Phase != corev1.ClaimBound }), "some are not")
	})
}

// shrinkToFit takes away the pods that found no node, as their owners would have, and reports whether there were any.
func (l *lane) shrinkToFit(s *scenario, v *view) (shrunk bool) {
	for _, w := range s.Workloads {
		if w.Kind == daemonSet || v.pending(w) == 0 {
			continue
		}
		pods := v.podsOf(w)
		shrunk, w.Replicas = true, int32(count(pods, scheduled))
		switch w.Kind {
		case barePod:
			rig.Check(l.T, client.IgnoreNotFound(l.api.Delete(l.T.Context(), l.object(w))))
		case job:
			l.patch(l.object(w), `{"spec":{"parallelism":%d}}`, w.Replicas)
		default:
			l.patch(l.object(w), `{"spec":{"replicas":%d}}`, w.Replicas)
		}
	}
	return shrunk
}

// complete adds what depends on the workload's final size.
func (l *lane) complete(w *workload) {
	if w.Replicas == 0 {
		return
	}
	if w.TwoRevisions {
		// The new pods never count as available, so the rollout stops with both revisions ready.
		l.patch(l.object(w), `{"spec":{"minReadySeconds":3600,"progressDeadlineSeconds":7200,"strategy":{"rollingUpdate":{"maxSurge":%d,"maxUnavailable":0}},
			"template":{"metadata":{"annotations":{"revision":"2"}}}}}`, min(2, w.Replicas))
	}
	if w.Budget != "" {
		l.create(l.budget(w.Name, w.Budget, rig.Selector(w.Name)))
	}
	if w.HPA {
		l.create(l.autoscaler(w))
	}
}
