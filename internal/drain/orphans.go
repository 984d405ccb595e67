package drain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeshed/nodeshed/internal/retry"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// ReleaseOrphans deletes the pods and volume attachments of a node whose VM is gone, and returns the volumes that have yet to detach.
// No kubelet is left to confirm a pod's end, and until Kubernetes gives up on one, a StatefulSet does not start the pod again.
func ReleaseOrphans(ctx context.Context, api kubernetes.Interface, snapshot *workload.Snapshot, node string) ([]Volume, error) {
	for _, pod := range snapshot.Pods[node] {
		if !blocksReplacement(pod) {
			continue
		}
		opts := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID}}
		if err := api.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, opts); !settled(err) {
			return nil, fmt.Errorf("deleting pod %s of the destroyed node %s: %w", workload.Key(pod), node, err)
		}
	}
	for _, a := range snapshot.Attachments[node] {
		if a.DeletionTimestamp != nil {
			continue
		}
		if err := api.StorageV1().VolumeAttachments().Delete(ctx, a.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &a.UID}}); !settled(err) {
			return nil, fmt.Errorf("detaching %s from the destroyed node %s: %w", a.Name, node, err)
		}
	}
	return attachedTo(snapshot, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, nil), nil
}

// blocksReplacement leaves out a node's own pods, unless they keep a volume attached.
func blocksReplacement(pod *corev1.Pod) bool {
	if pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0 {
		return false // only its finalizers are left
	}
	perNode := workload.ControlledBy(pod, "DaemonSet") || metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
	return !perNode || slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil })
}

// settled counts a conflict too, as the name is then another object's. What we may not delete is left to Kubernetes.
func settled(err error) bool {
	return err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) || retry.Denied(err)
}
