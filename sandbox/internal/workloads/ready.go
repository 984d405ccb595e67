package workloads

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
)

// Ready returns nil once the workload has its replicas ready, and its operator has settled.
func (c Cluster) Ready(ctx context.Context, w fleetfile.Workload) error {
	// The operator is asked first, so that the pods listed below include all that it makes.
	if o := operators[w.Kind]; o != nil && o.Ready != nil {
		if err := o.Ready(ctx, c.Client, w); err != nil {
			return err
		}
	}
	var pods corev1.PodList
	if err := c.Client.List(ctx, &pods, client.InNamespace(w.Namespace), client.MatchingLabels(podLabels(w.Name))); err != nil {
		return err
	}
	var ready int32
	for _, pod := range pods.Items {
		ranToItsEnd := w.RunTime > 0 && pod.Status.Phase == corev1.PodSucceeded
		if ranToItsEnd || podutil.IsPodReady(&pod) {
			ready++
		}
	}
	if w.Kind != fleetfile.DaemonSet && ready < w.Replicas {
		return fmt.Errorf("%d of %d pods are ready", ready, w.Replicas)
	}
	if w.HasOperator() {
		return standin.BudgetsCounted(ctx, c.Client, w.Namespace, pods.Items)
	}
	return nil
}
