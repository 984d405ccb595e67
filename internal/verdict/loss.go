package verdict

import (
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/nodeshed/nodeshed/internal/workload"
)

// Loss says what does not come back when the pod leaves, if anything. leaving are all the nodes that are being emptied.
func (p Pod) Loss(snapshot *workload.Snapshot, leaving sets.Set[string]) string {
	switch {
	case workload.Finished(p.Pod):
		return ""
	case !p.Replaced():
		return "no controller will recreate it"
	case p.FailsJob(snapshot, leaving):
		return "its Job has no retries left, and fails"
	case p.Scratch() != "":
		return "restarts elsewhere without its " + p.Scratch() + " data"
	}
	return ""
}

// Scratch names the kind of volume in which the pod keeps data that is deleted with it, if it has one.
func (p Pod) Scratch() string {
	if vm(p) || p.Labels["cnpg.io/cluster"] != "" {
		return "" // their emptyDirs hold only sockets and temporary files
	}
	for _, v := range p.Spec.Volumes {
		switch {
		case disposable(p.Pod, v.Name):
		case v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault:
			return "emptyDir"
		case v.Ephemeral != nil:
			return "ephemeral volume"
		}
	}
	return ""
}

// HostPaths lists the directories of its node that the pod may write to.
func (p Pod) HostPaths() (paths []string) {
	directories := []corev1.HostPathType{corev1.HostPathUnset, corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate}
	for _, v := range p.Spec.Volumes {
		if v.HostPath != nil && slices.Contains(directories, ptr.Deref(v.HostPath.Type, "")) && !disposable(p.Pod, v.Name) && !p.onlyReads(v.Name) {
			paths = append(paths, v.HostPath.Path)
		}
	}
	return paths
}

func (p Pod) onlyReads(volume string) bool {
	reads := false
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		for _, m := range c.VolumeMounts {
			if m.Name == volume && !m.ReadOnly {
				return false
			}
			reads = reads || m.Name == volume
		}
	}
	return reads
}

// FailsJob counts as the Job controller does: an evicted pod is a failed one, unless a policy says otherwise.
func (p Pod) FailsJob(snapshot *workload.Snapshot, leaving sets.Set[string]) bool {
	job := snapshot.JobOf(p.Pod)
	if job == nil || !workload.Live(p.Pod) {
		return false
	}
	switch onDisruption(job) {
	case batchv1.PodFailurePolicyActionIgnore:
		return false
	case batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionFailIndex:
		return true
	}
	if limit := job.Spec.BackoffLimitPerIndex; limit != nil {
		failures, _ := strconv.Atoi(p.Annotations[batchv1.JobIndexFailureCountAnnotation]) // none so far
		return failures >= int(*limit)
	}
	failed := job.Status.Failed
	for _, pod := range snapshot.PodsOf(snapshot.OwnerOf(p.Pod)) {
		if leaving.Has(pod.Spec.NodeName) && workload.Live(pod) {
			failed++
		}
	}
	return job.Spec.BackoffLimit != nil && failed > *job.Spec.BackoffLimit
}

func onDisruption(job *batchv1.Job) batchv1.PodFailurePolicyAction {
	for _, rule := range ptr.Deref(job.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules {
		if slices.ContainsFunc(rule.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
			return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
		}) {
			return rule.Action
		}
	}
	return batchv1.PodFailurePolicyActionCount
}
