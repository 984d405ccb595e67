package install

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// AwaitReady waits until every replica is of the new version and ready. It tells of each new reason to wait.
func (c Cluster) AwaitReady(ctx context.Context, namespace string, waiting func(why string)) error {
	var last string
	return wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		var d appsv1.Deployment
		var pods corev1.PodList
		err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: Name}, &d)
		if err == nil {
			err = c.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels(d.Spec.Selector.MatchLabels))
		}
		if err != nil {
			return false, fmt.Errorf("waiting for the operator: %w", err)
		}
		why := whyNotReady(&d, pods.Items)
		if why != "" && why != last {
			waiting(why)
		}
		last = why
		return why == "", nil
	})
}

func whyNotReady(d *appsv1.Deployment, pods []corev1.Pod) string {
	want, s := ptr.Deref(d.Spec.Replicas, 1), d.Status
	switch {
	case s.ObservedGeneration < d.Generation:
		return "the Deployment has not been taken up yet"
	case s.UpdatedReplicas == want && s.Replicas == want && s.AvailableReplicas == want:
		return ""
	}
	for _, condition := range s.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return condition.Message
		}
	}
	for i := range pods {
		if trouble := troubleOf(&pods[i]); trouble != "" && pods[i].DeletionTimestamp == nil {
			return trouble
		}
	}
	// Old replicas are the ready ones, since none goes before its successor is.
	return fmt.Sprintf("%d of %d new replicas are ready", max(s.AvailableReplicas-(s.Replicas-s.UpdatedReplicas), 0), want)
}

func troubleOf(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return fmt.Sprintf("pod %s has no node: %s", pod.Name, strings.TrimSuffix(condition.Message, "."))
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		switch waiting := container.State.Waiting; {
		case waiting == nil, waiting.Reason == "ContainerCreating":
		case slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName"}, waiting.Reason):
			return fmt.Sprintf("pod %s cannot pull %s; install again with an --image that the nodes can pull", pod.Name, container.Image)
		default:
			return fmt.Sprintf("pod %s is in %s; see `kubectl logs -n %s %[1]s`", pod.Name, waiting.Reason, pod.Namespace)
		}
	}
	return ""
}
