package workloads

import (
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kubelet"
)

func template(w fleetfile.Workload) corev1.PodTemplateSpec {
	container := corev1.Container{
		Name: w.Name, Image: "sandbox.invalid/" + w.Name, VolumeMounts: mounts(w),
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse(w.CPU), corev1.ResourceMemory: resource.MustParse(w.Memory),
		}},
	}
	if w.HostPort != 0 {
		container.Ports = []corev1.ContainerPort{{ContainerPort: w.HostPort, HostPort: w.HostPort}}
	}
	t := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: podLabels(w.Name), Annotations: annotations(w)},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container}, Volumes: volumes(w)},
	}
	place(&t.Spec, w)
	if w.GracePeriod != nil {
		t.Spec.TerminationGracePeriodSeconds = new(int64(w.GracePeriod.Seconds()))
	}
	if w.Kind == fleetfile.Job || w.RunTime > 0 {
		t.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	return t
}

func annotations(w fleetfile.Workload) map[string]string {
	all := map[string]string{kubelet.StartAnnotation: seconds(w.StartTime), kubelet.StopAnnotation: seconds(w.StopTime)}
	if w.RunTime > 0 {
		all[kubelet.RunAnnotation] = seconds(w.RunTime)
	}
	maps.Copy(all, w.Annotations)
	return all
}

func seconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) }
