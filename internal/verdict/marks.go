package verdict

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The annotations with which pods steer Karpenter and the cluster-autoscaler.
const (
	doNotDisrupt = "karpenter.sh/do-not-disrupt"
	safeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	// DisposableVolumes lists a pod's local volumes that hold nothing of value.
	DisposableVolumes = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	stopDaemon        = "cluster-autoscaler.kubernetes.io/enable-ds-eviction"
)

// DoNotDisrupt returns the mark that asks for a pod to be left alone, if it has one that is in force.
func DoNotDisrupt(pod *corev1.Pod, now time.Time) string {
	if pod.Annotations[safeToEvict] == "false" {
		return "safe-to-evict=false"
	}
	value := pod.Annotations[doNotDisrupt]
	// A duration counts from the pod's start.
	span, err := time.ParseDuration(value)
	inForce := err == nil && span > 0 && (pod.Status.StartTime == nil || now.Before(pod.Status.StartTime.Add(span)))
	if value == "true" || inForce {
		return "do-not-disrupt=" + value
	}
	return ""
}

// disposable reports whether a pod says that one of its local volumes holds nothing of value.
func disposable(pod *corev1.Pod, volume string) bool {
	listed, ok := pod.Annotations[DisposableVolumes]
	return pod.Annotations[safeToEvict] == "true" ||
		(ok && slices.ContainsFunc(strings.Split(listed, ","), func(name string) bool { return strings.TrimSpace(name) == volume }))
}
