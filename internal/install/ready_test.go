package install

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhyTheOperatorIsNotReady(t *testing.T) {
	waitingIn := func(reason string) []corev1.Pod {
		return []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "p"}, Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
			{Image: "example.com/n:v2", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}}}}}
	}
	upgrading := appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: 3, UpdatedReplicas: 1, AvailableReplicas: 2}
	for name, c := range map[string]struct {
		status appsv1.DeploymentStatus
		pods   []corev1.Pod
		says   string
	}{
		"ready":                    {status: appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: 2, UpdatedReplicas: 2, AvailableReplicas: 2}},
		"ready before the upgrade": {status: appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: 2, UpdatedReplicas: 2, AvailableReplicas: 2}, says: "not been taken up"},
		"only the old are ready":   {upgrading, waitingIn("ContainerCreating"), "0 of 2 new replicas"},
		"no such image":            {upgrading, waitingIn("ImagePullBackOff"), "cannot pull example.com/n:v2"},
		"crashing":                 {upgrading, waitingIn("CrashLoopBackOff"), "kubectl logs -n ns p"},
	} {
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Generation: 2}, Spec: appsv1.DeploymentSpec{Replicas: new(int32(2))}, Status: c.status}
		if why := whyNotReady(d, c.pods); !strings.Contains(why, c.says) || (why == "") != (c.says == "") {
			t.Errorf("%s: got %q, want %q", name, why, c.says)
		}
	}
}
