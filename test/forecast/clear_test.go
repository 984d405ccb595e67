package forecast

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// dismiss deletes a removal, which cancels it if it still runs.
func (l *lane) dismiss(removal string) {
	rig.Check(l.T, l.Management.Delete(l.T.Context(), &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: l.Namespace, Name: removal}}))
	l.await("the removal to go", func() error { return rig.Unless(l.removal(removal).Name == "", "it is still there") })
}

// reopen puts the targets of a drain back as they were.
func (l *lane) reopen(tr *trial) {
	l.dismiss(tr.removal.Name)
	for _, i := range tr.Targets {
		l.setNode(l.nodes[i], tr.Nodes[i])
	}
}

// clear readies the lane for its next case. Deleting the namespace would cost more than the case did.
func (l *lane) clear(last *trial) {
	l.dismiss(last.removal.Name)
	if last.MaxParallel > 0 {
		l.Run("policy", l.Name, "--delete").Want(l.T, 0)
	}
	if missing := l.size - l.Size(); missing > 0 {
		l.Resize(missing)
	}

	inLane, ofLane := client.InNamespace(l.NS), client.MatchingLabels{rig.PoolLabel: l.Name}
	l.await("the workloads to go", func() error {
		return cmp.Or(
			l.deleteAll(&autoscalingv2.HorizontalPodAutoscaler{}, &autoscalingv2.HorizontalPodAutoscalerList{}, inLane),
			l.deleteAll(&policyv1.PodDisruptionBudget{}, &policyv1.PodDisruptionBudgetList{}, inLane),
			l.deleteAll(&appsv1.Deployment{}, &appsv1.DeploymentList{}, inLane),
			l.deleteAll(&appsv1.ReplicaSet{}, &appsv1.ReplicaSetList{}, inLane),
			l.deleteAll(&appsv1.StatefulSet{}, &appsv1.StatefulSetList{}, inLane),
			l.deleteAll(&appsv1.DaemonSet{}, &appsv1.DaemonSetList{}, inLane),
			l.deleteAll(&batchv1.Job{}, &batchv1.JobList{}, inLane),
			l.deleteAll(&corev1.Pod{}, &corev1.PodList{}, inLane),
		)
	})
	// An attachment counts against its node's limit.
	l.await("the volumes to detach", func() error {
		nodes := l.poolNodes()
		return rig.Unless(!slices.ContainsFunc(listed(l, &storagev1.VolumeAttachmentList{}).Items, func(a storagev1.VolumeAttachment) bool {
			return slices.ContainsFunc(nodes, func(n corev1.Node) bool { return n.Name == a.Spec.NodeName })
		}), "some are attached")
	})
	l.await("the volumes to go", func() error {
		return cmp.Or(
			l.deleteAll(&corev1.PersistentVolumeClaim{}, &corev1.PersistentVolumeClaimList{}, inLane),
			l.deleteAll(&corev1.PersistentVolume{}, &corev1.PersistentVolumeList{}, ofLane),
			l.deleteAll(&storagev1.CSINode{}, &storagev1.CSINodeList{}, ofLane),
		)
	})
	if last.Action != "drain" {
		l.awaitMachines()
	}
}

type scope interface {
	client.ListOption
	client.DeleteAllOfOption
}

// deleteAll returns nil once there is nothing left to delete.
func (l *lane) deleteAll(kind client.Object, list client.ObjectList, in scope) error {
	left := rig.Must(meta.ExtractList(listed(l, list, in)))(l.T)
	var err error
	if slices.ContainsFunc(left, func(obj runtime.Object) bool { return obj.(client.Object).GetDeletionTimestamp() == nil }) {
		err = l.api.DeleteAllOf(l.T.Context(), kind, in, client.GracePeriodSeconds(0), client.PropagationPolicy(metav1.DeletePropagationBackground))
	}
	return cmp.Or(err, rig.Unless(len(left) == 0, "%d of %T are left", len(left), kind))
}

func (l *lane) awaitMachines() {
	l.await("the pool's nodes", func() error {
		nodes := l.poolNodes()
		return cmp.Or(rig.Unless(len(nodes) == l.size, "there are %d", len(nodes)), nodesUnrest(nodes))
	})
	rig.Eventually(l.T, "the pool's machines", func() error {
		machines := l.Machines()
		joined := count(machines, func(m rig.Machine) bool { return m.Node != "" && !m.Deleting })
		return rig.Unless(joined == l.size && len(machines) == l.size, "it has %+v", machines)
	})
}
