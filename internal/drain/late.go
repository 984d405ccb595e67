package drain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/retry"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// bumpAnnotation is on a pod between two writes. A label would change the pod's identity for network policies.
const bumpAnnotation = "nodeshed.io/void"

// surgedBy reports whether a removal has raised a pod's Deployment.
func surgedBy(cluster *workload.Snapshot, pod *corev1.Pod, removal fleet.Owner) bool {
	d := cluster.DeploymentOf(pod)
	return d != nil && d.Labels[surgedByLabel] == string(removal.UID) && d.Labels[surgedToLabel] != ""
}

// FenceEvictions bumps the resourceVersion of each pod on a node whose Deployment the removal has surged.
// An eviction that is still on its way then conflicts, instead of landing once the extra replica is gone.
func FenceEvictions(ctx context.Context, api kubernetes.Interface, cluster *workload.Snapshot, node string, removal fleet.Owner) error {
	for _, pod := range cluster.Pods[node] {
		if !workload.Live(pod) || !surgedBy(cluster, pod, removal) {
			continue
		}
		// A cancel must not hang on a permission that the kubeconfig lacks.
		if err := bumpResourceVersion(ctx, api, pod); client.IgnoreNotFound(err) != nil && !retry.Denied(err) {
			return fmt.Errorf("patching pod %s: %w", workload.Key(pod), err)
		}
	}
	return nil
}

func bumpResourceVersion(ctx context.Context, api kubernetes.Interface, cached *corev1.Pod) error {
	pods := api.CoreV1().Pods(cached.Namespace)
	pod, err := pods.Get(ctx, cached.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: fieldManager}
	add := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:"true"}}}`, pod.ResourceVersion, bumpAnnotation)
	if _, err := pods.Patch(ctx, pod.Name, types.MergePatchType, add, options); err != nil {
		return err
	}
	_, err = pods.Patch(ctx, pod.Name, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, bumpAnnotation), options)
	return err
}
